"""An owner may change their agent's messages, records and channels, and nobody else gains."""

import pytest

from buzz_core.nostr import Template
from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.chat.system import SystemLine
from buzz_core.protocol.people import members
from tests.support.relay import agent_of


def changes(room, id_):
    return [messages.edit(room, id_, "mine"), messages.retract(id_), messages.moderate(room, id_)]


@pytest.fixture
async def cast(relay):
    ada = await relay.peer()
    return ada, await relay.peer(agent_of(ada.identity)), await relay.peer()


@pytest.mark.parametrize("kind", [5, 9005])
async def test_even_in_a_private_channel_that_the_owner_has_not_joined(cast, kind):
    ada, agent, bo = cast
    room = await bo.create(private=True)
    await bo.publish(members.add(room, agent.key))
    said = await agent.publish(messages.post(room, "wrong"))
    await ada.publish(messages.edit(room, said.id, "right"))
    assert await bo.read({"kinds": [9], "search": "right"}) == [said]
    assert await bo.read({"kinds": [9], "search": "wrong"}) == []
    await ada.publish(next(x for x in changes(room, said.id) if x.kind == kind))
    assert await bo.read({"kinds": [9, 40003], "#h": [room]}) == []
    lines = [SystemLine.parse(x).report for x in await bo.read({"kinds": [40099], "#h": [room]})]
    assert [x.actor for x in lines if x.target_event_id == said.id] == [ada.key]


async def test_nobody_else_may_and_nothing_else_is_opened(relay, cast):
    ada, agent, bo = cast
    sibling, room = await relay.peer(agent_of(ada.identity)), await (await relay.peer()).create()
    agents, adas = [await each.publish(messages.post(room, "hello")) for each in (agent, ada)]
    for who, target in ((bo, agents), (sibling, agents), (agent, adas)):
        for change in changes(room, target.id):
            assert await who.refusal(change) == "invalid: must be event author"
    record = await agent.publish(Template(30078, "", (("d", "x"),)))
    assert await ada.refusal(messages.retract(record.id)) == "invalid: must be event author"


async def test_not_once_the_agent_has_lost_the_channel(cast):
    ada, agent, bo = cast
    room = await bo.create(private=True)
    await bo.publish(members.add(room, agent.key))
    said = await agent.publish(messages.post(room, "hello"))
    await bo.publish(members.remove(room, agent.key))
    for change in changes(room, said.id):
        assert await ada.refusal(change) == "restricted: not a channel member"


async def test_a_private_channel_that_the_agent_owns(cast):
    ada, agent, bo = cast
    room, bos = await agent.create(private=True), await bo.create(private=True)
    await agent.publish(members.add(room, bo.key))
    await bo.publish(members.add(bos, agent.key))
    commands = [ChannelChanges(name="new"), *(ChannelChanges(archived=x) for x in (True, False))]
    for command in (*(each.command for each in commands), channels.delete):
        await bo.refusal(command(room))
        await ada.refusal(command(bos))
        await ada.publish(command(room))
    assert await agent.read({"kinds": [9], "#h": [room]}) == "restricted: not a channel member"


@pytest.mark.parametrize("kind", [30023, 30175])
async def test_a_record_of_the_agents_by_its_address(cast, kind):
    ada, agent, bo = cast
    await agent.publish(Template(kind, "{}", (("d", "notes"),)))
    deletion = Template(5, "", (("a", f"{kind}:{agent.key}:notes"),))
    await bo.refusal(deletion)
    assert await agent.read({"kinds": [kind]})
    await ada.publish(deletion)
    assert await agent.read({"kinds": [kind]}) == []
