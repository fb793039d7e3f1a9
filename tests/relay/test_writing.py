import json
import time

import pytest
from msgspec.structs import replace

from buzz_core.nostr import Filter, Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat import canvas, channels, messages, reactions
from buzz_core.protocol.chat.channels import Channel, ChannelChanges
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.people import members, profiles
from buzz_core.protocol.people.members import AddPolicy, Role
from tests.support.relay import agent_of, person

MISSING = "0" * 64


async def test_creating_and_adding_emit_buzzs_events_in_its_order(relay):
    ada, bo = await relay.peer(), await relay.peer()
    notices, _ = await bo.subscribe(members.notices_for(bo.key))
    channel = await ada.create("room", private=True)
    subscription, _ = await ada.subscribe({"#h": [channel]})
    await ada.publish(members.add(channel, bo.key, Role.BOT))

    system, metadata, admins, roster, command = await ada.live(subscription)
    assert {event.pubkey for event in (system, metadata, admins, roster)} == {relay.key}
    assert (system.kind, command.kind) == (40099, 9000)
    assert json.loads(system.content) == {
        "type": "member_joined",
        "actor": ada.key,
        "target": bo.key,
    }
    assert (metadata.kind, set(metadata.tags)) == (
        39000,
        {("d", channel), ("name", "room"), ("t", "stream"), ("private",), ("closed",)},
    )
    assert (admins.kind, admins.tags) == (39001, (("d", channel), ("p", ada.key, "owner")))
    assert roster.tags[1:] == (("p", ada.key, "", "owner"), ("p", bo.key, "", "bot"))
    assert await ada.read({"kinds": [39002]}) == [roster]

    await ada.publish(members.remove(channel, bo.key))
    added, removed = await bo.live(notices)
    assert (added.kind, removed.kind) == (44100, 44101)
    assert json.loads(removed.content) == {
        "type": "member_removed",
        "channel_id": channel,
        "actor": ada.key,
    }


async def test_refusals_use_buzzs_words(relay):
    ada, bo = await relay.peer(), await relay.peer()
    room, other, secret = await ada.create(), await ada.create(), await ada.create(private=True)
    root = await ada.publish(messages.post(room, "root"))
    hidden = await ada.publish(messages.post(secret, "hidden"))
    reply = await ada.publish(messages.post(room, "reply", thread=Thread.under(root.id)))
    await bo.publish(reactions.react(root.id, "👍"))
    await ada.publish(canvas.save(room, "one", None))
    post = messages.post(room, "hi")
    expected = [
        (ada.identity.sign(post), "invalid: event pubkey does not match authenticated identity"),
        (replace(bo.identity.sign(post), content="no"), "invalid: invalid schnorr signature"),
        (replace(post, created_at=1), "invalid: event timestamp too far from server time"),
        (Template(4242), "restricted: unknown event kind"),
        (Channel(room, "fake").record(), "restricted: relay-only kind"),
        (Template(9, "hi"), "invalid: channel-scoped events must include an h tag"),
        (messages.post(secret, "hi"), "restricted: not a channel member"),
        (messages.post(channels.new_id(), "hi"), "restricted: not a channel member"),
        (reactions.react(hidden.id, "👍"), "restricted: not a channel member"),
        (members.join(secret), "restricted: channel is private"),
        (
            messages.post(other, "x", thread=Thread.under(root.id)),
            "invalid: reply parent not found",
        ),
        (
            messages.post(room, "x", thread=Thread.under(reply.id)),
            "invalid: root tag does not match thread ancestry",
        ),
        (reactions.react(MISSING, "👍"), "invalid: reaction target event not found"),
        (reactions.react(root.id, "👍"), "duplicate: reaction already exists"),
        (messages.edit(room, "nonsense", "x"), "invalid: edit target event not found"),
        (messages.edit(room, root.id, "x"), "invalid: must be event author"),
        (messages.retract(root.id), "invalid: must be event author"),
        (messages.moderate(room, root.id), "invalid: must be event author"),
        (Channel(room, "again").create(), "duplicate: channel already exists"),
        (tags.in_channel(9007, channels.new_id()), "invalid: channel name is required"),
        (canvas.save(room, "two", None), "conflict: canvas changed since it was loaded"),
    ]
    assert [await bo.refusal(event) for event, _ in expected] == [reason for _, reason in expected]
    assert await ada.refusal(members.leave(room)) == "invalid: cannot remove the last owner"


ACTIONS = {
    "post": lambda room, _: messages.post(room, "hi"),
    "add": lambda room, _: members.add(room, person().key, Role.BOT),
    "topic": lambda room, _: ChannelChanges(topic="new").command(room),
    "leave": lambda room, _: members.leave(room),
    "rename": lambda room, _: ChannelChanges(name="new").command(room),
    "promote": lambda room, other: members.add(room, other.pubkey, Role.ADMIN),
    "remove": lambda room, other: members.remove(room, other.pubkey),
    "moderate": lambda room, other: messages.moderate(room, other.id),
    "crown": lambda room, other: members.add(room, other.pubkey, Role.OWNER),
    "delete": lambda room, _: channels.delete(room),
}


@pytest.mark.parametrize(
    ("role", "private", "allowed"),
    [
        (None, True, ""),
        (None, False, "post add"),
        (Role.GUEST, True, "leave"),
        (Role.BOT, True, "post add topic leave"),
        (Role.MEMBER, True, "post add topic leave"),
        (Role.ADMIN, True, "post add topic leave rename promote remove moderate"),
        (Role.OWNER, True, " ".join(ACTIONS)),
    ],
)
async def test_the_role_matrix(relay, role, private, allowed):
    founder, actor, other = await relay.peer(), await relay.peer(), await relay.peer()
    accepted = []
    for name, action in ACTIONS.items():
        room = await founder.create(private=private)
        await founder.publish(members.add(room, other.key))
        if role:
            await founder.publish(members.add(room, actor.key, role))
        theirs = await other.publish(messages.post(room, "mine"))
        if (await actor.submit(action(room, theirs)))[0]:
            accepted.append(name)
    assert accepted == allowed.split()


async def test_an_agent_is_added_by_its_policy_and_removed_by_its_owner(relay):
    founder, ada = await relay.peer(), await relay.peer()
    agent = await relay.peer(agent_of(ada.identity))
    await agent.publish(members.set_add_policy(AddPolicy.OWNER_ONLY))
    room = await founder.create()
    await ada.publish(members.join(room))
    assert "add policy" in await founder.refusal(members.add(room, agent.key))
    await ada.publish(members.add(room, agent.key))
    await ada.publish(members.remove(room, agent.key))


async def test_an_archived_channel_takes_only_unarchive(relay):
    ada = await relay.peer()
    room = await ada.create()
    await ada.publish(ChannelChanges(archived=True).command(room))
    for write in (messages.post(room, "hi"), ChannelChanges(topic="x").command(room)):
        assert await ada.refusal(write) == "invalid: channel is archived"
    await ada.publish(ChannelChanges(archived=False).command(room))
    await ada.publish(messages.post(room, "hi"))


async def test_resends_and_stale_versions_change_nothing(relay):
    ada, now = await relay.peer(), int(time.time())
    room = await ada.create()
    message = await ada.publish(messages.post(room, "once"))
    await ada.publish(messages.retract(message.id))
    assert await ada.submit(message) == (True, "duplicate:")
    assert await ada.read(Filter(ids=[message.id])) == []

    await ada.publish(replace(profiles.describe("old"), created_at=now - 2))
    newest = await ada.publish(replace(profiles.describe("new"), created_at=now))
    stale = replace(profiles.describe("stale"), created_at=now - 1)
    assert await ada.submit(stale) == (True, "duplicate:")
    assert await ada.read(profiles.of()) == [newest]
