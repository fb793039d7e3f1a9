import pytest

from buzz_core.nostr import Filter
from buzz_core.protocol import workflows
from buzz_core.protocol.chat import messages
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from buzz_core.workflows.privacy import may_hold_tokens
from tests.support.relay import agent_of, person

CALL = """
name: Deploy
trigger: {on: message_posted}
steps:
  - {id: call, action: call_webhook, url: "%s", headers: {%s}}
"""
WITH_TOKEN = CALL % ("https://ci.example.com/deploy", "authorization: Bearer hunter2")
TELL = "  - {id: tell, action: send_message, text: '@Scout it is out'}\n"


@pytest.mark.parametrize(
    ("url", "headers", "is_private"),
    [
        ("https://hooks.example.com/T0/B0/hunter2", "", True),
        ("https://ci.example.com/{{secrets.PATH}}", "x-key: hunter2", True),
        ("https://ci.example.com/{{secrets.PATH}}", "accept: text/plain", False),
        ("https://ci.example.com/{{ secrets.A }}", "x-key: 'Bearer {{secrets.B}}'", False),
    ],
)
def test_which_definitions_may_hold_a_token(url, headers, is_private):
    assert may_hold_tokens(CALL % (url, headers), "") == is_private


@pytest.mark.parametrize("text", [WITH_TOKEN, WITH_TOKEN + TELL], ids=["plain", "mentions"])
async def test_a_token_reaches_only_the_author_and_admins(relay, text):
    author = person()
    ada, agent = await relay.peer(author), await relay.peer(agent_of(author))
    admin, member, guest, stranger = [await relay.peer() for _ in range(4)]
    room = await ada.create()
    for peer, role in ((admin, "admin"), (member, "member"), (guest, "guest"), (agent, "bot")):
        await ada.publish(members.add(room, peer.key, Role(role)))
    everyone, wanted = [ada, admin, agent, member, guest, stranger], workflows.in_channel(room)
    live = [(await peer.subscribe(wanted))[0] for peer in everyone]
    saved = author.sign(workflows.save(room, workflows.new_id(), text, None))
    assert (await ada.submit(saved))[0]

    expected = [[saved], [saved], [], [], [], []]
    assert [await peer.live(id_) for peer, id_ in zip(everyone, live, strict=True)] == expected
    for query in (wanted, Filter(ids=[saved.id]), Filter(kinds=[saved.kind])):
        assert [await peer.read(query) for peer in everyone] == expected

    await ada.publish(members.add(room, admin.key, Role.MEMBER))
    await ada.publish(members.add(room, member.key, Role.ADMIN))
    assert (await admin.read(wanted), await member.read(wanted)) == ([], [saved])
    await member.publish(messages.moderate(room, saved.id))
    assert await ada.read(wanted) == []


def test_a_token_in_a_body_is_private_too():
    call = CALL.replace("headers: {%s}", "body: '%s'")
    assert may_hold_tokens(call % ("{{secrets.URL}}", '{"routing_key": "hunter2"}'), "")
    assert not may_hold_tokens(call % ("{{secrets.URL}}", '{"key": "{{secrets.KEY}}"}'), "")
