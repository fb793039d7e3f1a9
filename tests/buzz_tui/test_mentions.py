import pytest

from buzz_core.protocol.people.members import Role
from tests.support.waiting import until


async def last_heard(conversation, text):
    found = await until(lambda: [each for each in conversation.unread() if each.text == text])
    return set(found[0].mentions)


@pytest.mark.parametrize("text", ["**@bo** look", "(@Bo) look", "[@Bo] look", "@**Bo** look"])
async def test_a_name_typed_by_hand_notifies(in_general, bo, text):
    async with in_general() as ada:
        await ada.paste(text)
        await ada.sees(f"│ {text}")
        await ada.press("enter")
        assert await last_heard(bo.general, text) == {bo.me}


async def test_a_shared_name_asks_which(relay, in_general, bo):
    other = await relay.workspace("Bo")
    await other.client.set_name("Bo", "the designer")
    await other.client.create_or_join("general")
    async with in_general() as ada:
        await ada.say("@Bo which of you?")
        await ada.sees("Which Bo do you mean?", "the designer")
        await ada.press("escape")
        await ada.sees("│ @Bo which of you?")
        await ada.press("enter")
        await ada.click("the designer")
        assert await last_heard(bo.general, "@Bo which of you?") == {other.me}
        await ada.sees("│ Message #general")


async def test_a_non_member_can_be_added_or_left_out(relay, in_general, bo):
    cy = await relay.workspace("Cy")
    async with in_general() as ada:
        await ada.say("ask @Cy later")
        await ada.sees("Cy is not in #general")
        await ada.press("down", "enter")
        assert await last_heard(bo.general, "ask @Cy later") == set()
        await ada.say("@Cy join us")
        await ada.pick("Add Cy, and send")
        assert await last_heard(bo.general, "@Cy join us") == {cy.me}
        assert bo.general.members[cy.me] is Role.MEMBER


async def test_two_enters_do_not_let_anyone_into_a_private_channel(in_general, bo):
    async with in_general() as ada:
        secret = await ada.workspace.client.create_channel("secret", private=True)
        await ada.press("ctrl+k")
        await ada.pick("Jump to", "secret")
        await ada.say("a gift for @Bo soon")
        await ada.pick("Bo is not in #secret")
        await until(lambda: secret.timeline().has_posts and not ada.workspace.state.outbox_entries)
        assert list(secret.members) == [ada.workspace.me]


async def test_channels_complete_and_typing_shows(in_general, bo):
    await bo.client.create_channel("release-notes", "What shipped", private=False)
    async with in_general() as ada:
        await ada.type("see #rel")
        await ada.sees("#release-notes  What shipped")
        await ada.press("tab")
        await ada.sees("│ see #release-notes ")
        await until(lambda: ada.workspace.me in bo.general.typing())
        await bo.send_typing(bo.general, None)
        await ada.sees("Bo is typing…")


async def test_my_secret_key_is_not_sent(in_general):
    async with in_general() as ada:
        await ada.say(f"is {ada.workspace.identity.keys.nsec} right")
        await ada.sees("holds your secret key", "No messages yet")
        assert ada.workspace.state.outbox_entries == []
        await ada.clear()
        await ada.say(f"/topic {ada.workspace.identity.keys.nsec.upper()}")
        await ada.sees("holds your secret key", "│ /topic")


async def test_a_click_takes_a_suggestion_in_a_dialog_as_in_the_channel(in_general, bo):
    async with in_general() as ada:
        await ada.type("ship it :rocke")
        await ada.click("rocket")
        await ada.press("enter")
        await ada.sees("ship it 🚀")
        await until(lambda: not ada.workspace.state.outbox_entries)
        await ada.press("up", "e")
        await ada.sees("Edit message")
        await ada.type(" :thinki")
        await ada.click("thinking")
        await ada.sees("ship it 🚀 🤔")
