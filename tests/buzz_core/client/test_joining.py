"""Joining a workspace that has terms, and being banned from one."""

import asyncio
import re
import time

import pytest

from buzz_core.bot import Bot
from buzz_core.client import joining
from buzz_core.client.joining import HasTerms
from buzz_core.client.transport.http import HttpClient
from buzz_core.client.workspace import Workspace
from buzz_core.errors import Banned, BuzzError, Refused, TermsNotAccepted
from buzz_core.protocol.chat.messages import written_by
from buzz_core.protocol.people import moderation, profiles, roster
from buzz_core.protocol.people.members import Role
from buzz_tui import key_backup
from tests.support.buzz_imitation import imitated_buzz
from tests.support.programs import program, run, variables_for
from tests.support.relay import person
from tests.support.terminal import on_terminal
from tests.support.waiting import until
from tests.support.window import window

OWNER = person()
POLICY = {
    "version": "v1",
    "terms_markdown": "Be **kind**. [red]\x1b]0;title\x07\n\n" + "A rule.\n\n" * 30 + "```\nopen",
    "privacy_markdown": "We keep **little**.",
    "age_attestation_required": True,
}


@pytest.fixture
async def buzz(tmp_path):
    async with imitated_buzz(tmp_path / "relay", OWNER.key) as buzz:
        buzz.policy, buzz.events.count, buzz.requests.count = POLICY, 1000, 1000
        buzz.owner = await buzz.relay.workspace("Olga", OWNER)
        await buzz.owner.send(await buzz.owner.client.create_or_join("general"), "welcome aboard")
        code = roster.invite_code(await buzz.owner.client.http.invite(roster.InviteTerms()))
        buzz.link = roster.invite_link(buzz.address, code)
        yield buzz


async def terms_for(buzz, identity, home):
    with pytest.raises(HasTerms) as raised:
        await joining.join(buzz.link, identity, home)
    return raised.value


async def test_terms_are_read_and_answered_before_a_workspace_is_added(buzz, home):
    async with window(home, (80, 24), name="Ada") as ada:
        await ada.sees("Message #general")
        await ada.say(f"/relays {buzz.link}")
        await ada.sees("Before you join", "Terms of service", "Be kind. [red]")
        assert "\x1b" not in ada.text
        await ada.press("escape")
        await ada.sees("Message #general")

        await ada.say("/relays")
        await ada.pick("Switch from", "Join another")
        await ada.sees("Join a relay")
        await ada.say(buzz.link)
        await ada.sees("Before you join")
        await ada.press("G")
        await ada.sees("Privacy policy", "We keep little.")
        await ada.press("enter")
        await ada.sees("Do you accept its terms of service and privacy policy?")
        await ada.press("enter", "enter")
        await ada.sees("You can join only if you accept")
        await ada.press("right", "enter")
        await ada.sees("You can join only if you confirm that you are 18 or older.")
        assert buzz.acceptances == []
        await ada.press("right", "enter")
        await ada.sees("welcome aboard")
    assert [each["age_confirmed"] for each in buzz.acceptances] == [True]


async def test_a_first_start_asks_once(buzz, home):
    command = (program("buzz-tui"), f"--relay={buzz.link}", "--name=Ada")
    async with on_terminal(*command) as terminal:
        await terminal.shows("Be kind")
        terminal.write("\x1b")
        await terminal.shows("You have not joined")
    assert buzz.acceptances == []
    async with on_terminal(*command) as terminal:
        await terminal.shows("Be kind")
        terminal.write("\r")
        await terminal.shows("18 or older?")
        terminal.write("\x1b[C\r\x1b[C\r")
        await terminal.shows("welcome aboard")
    async with on_terminal(*command) as terminal:
        await terminal.shows("welcome aboard")
    assert len(buzz.acceptances) == 1


async def test_with_no_terminal_it_says_where_the_terms_are_and_what_to_do(buzz, home):
    complaint = (await run("buzz-tui", f"--relay={buzz.link}", "--name=Ada")).complaint
    assert f"{buzz.address.http}/api/join-policy/privacy" in complaint
    assert "18 or older" in complaint and "run this command in a terminal" in complaint
    assert buzz.acceptances == []


async def test_a_bot_joins_only_with_the_present_version(buzz, tmp_path):
    for given in (None, "v0"):
        with pytest.raises(TermsNotAccepted, match=r"join-policy/terms.*accept_terms='v1'"):
            await Bot.connect(
                buzz.link, tmp_path / "key", name="E", accept_terms=given
            ).__aenter__()
    assert buzz.acceptances == []
    async with Bot.connect(buzz.link, tmp_path / "key", name="E", accept_terms="v1") as bot:
        await bot.join("general")


async def test_terms_that_change_while_they_are_read_are_not_accepted(buzz, home):
    terms = await terms_for(buzz, person(), home)
    buzz.policy = POLICY | {"version": "v2"}
    with pytest.raises(BuzzError, match=r"terms have changed\. Open the invite link again"):
        await terms.accept()


async def test_an_age_is_confirmed_only_where_it_is_asked(buzz, home):
    buzz.policy = POLICY | {"age_attestation_required": False, "privacy_markdown": None}
    terms = await terms_for(buzz, person(), home)
    assert not re.search("older|privacy", str(terms))
    await terms.accept()
    assert [each["age_confirmed"] for each in buzz.acceptances] == [False]


async def test_a_ban_is_the_only_reason_given_until_it_is_lifted(buzz, home):
    await (await terms_for(buzz, me := person(), home)).accept()
    async with Workspace.open(buzz.address, me) as ada:
        reasons = set()
        ada.state.listen(lambda _: reasons.add(ada.state.offline_reason))
        await buzz.owner.client.publish(moderation.ban(me.key))
        await until(lambda: ada.state.offline_reason)
        for attempt in (ada.client.set_name("Ada"), ada.send(ada.state.named("general"), "Hi")):
            with pytest.raises(Banned):
                await attempt
        (reason,) = reasons - {None}
        assert "banned" in reason and buzz.sockets == 1

        await buzz.owner.client.publish(moderation.unban(me.key))
        ada.client.sync.reconnect_now()
        await until(lambda: not ada.state.offline_reason)
        await ada.client.set_name("Ada")


@pytest.mark.parametrize(
    ("command", "words"), [(moderation.ban, "is banned"), (roster.remove, "you are not a member")]
)
async def test_a_bot_that_is_shut_out_is_told_and_does_not_wait(buzz, tmp_path, command, words):
    async with Bot.connect(buzz.link, tmp_path / "key", name="E", accept_terms="v1") as bot:
        await bot.join("general")
        waiting = asyncio.ensure_future(anext(bot.mentions()))
        await buzz.owner.client.publish(command(bot.key))
        with pytest.raises(Refused, match=words):
            await waiting
        with pytest.raises(Refused, match=words):
            await bot.send("general", "Hi")


async def test_a_message_refused_for_a_timeout_is_kept_and_can_be_sent_later(buzz, home):
    key_backup.restore(home, (me := person()).keys)
    await (await terms_for(buzz, me, home)).accept()
    async with HttpClient(buzz.address, me) as http:
        await http.publish(profiles.describe("Ada"))
    await buzz.owner.client.publish(moderation.timeout(me.key, int(time.time()) + 3600))
    general = buzz.owner.state.named("general")
    await buzz.owner.client.add_member(general, me.key, Role.MEMBER)
    await buzz.owner.load(general)
    async with window(home, relay=buzz.address.websocket, name="Ada") as ada:
        await ada.sees("welcome aboard")
        await ada.say("worth keeping")
        await ada.sees("worth keeping", "Not sent. A moderator has timed you out until")
        assert "Offline" not in ada.text
    as_ada = variables_for(me, buzz.address)
    sending = await run("buzz", "messages", "send", "--channel=general", "--content=x", **as_ada)
    assert "timed you out" in sending.complaint

    await buzz.owner.client.publish(moderation.end_timeout(me.key))
    async with window(home, relay=buzz.address.websocket, name="Ada") as ada:
        await ada.sees("welcome aboard")
        await ada.say("/unsent")
        await ada.sees("Put an unsent message")
        await ada.press("enter")
        await ada.stops_seeing("Not sent")
        await ada.press("enter")
        await until(lambda: buzz.owner.client.http.query(written_by(me.key, general.id, 0)))


async def test_our_relay_too_says_why_it_closes_a_banned_keys_socket(buzz, home):
    await (await terms_for(buzz, me := person(), home)).accept()
    ada, reasons = await buzz.relay.workspace("Ada", me), []
    ada.state.listen(lambda _: reasons.append(ada.state.offline_reason))
    await buzz.owner.client.publish(moderation.ban(me.key))
    assert "is banned" in await until(lambda: next(filter(None, reasons), None))


async def test_a_script_joins_with_the_command(buzz, tmp_path):
    def command(*words, **more):
        return run("buzz", f"--private-key-file={tmp_path / 'new.key'}", "users", *words, **more)

    assert "not a member" in (await command("join", buzz.address.http)).complaint
    assert "give --accept-terms 'v1'" in (await command("join", buzz.link)).complaint
    assert buzz.acceptances == []
    joined = (await command("join", "-", "--accept-terms=v1", stdin=buzz.link.encode())).json
    (olga,) = (await command("get", "--name=Olga", BUZZ_RELAY_URL=joined["relay"])).json
    assert olga["pubkey"] == OWNER.key
