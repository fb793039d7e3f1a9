"""Whatever program sends it, a message reaches the agent that it is meant for."""

import pytest

from buzz_core.protocol.agents.directory import CommandVerb
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Message
from tests.support.agent import Scout
from tests.support.programs import run, variables_for

pytestmark = pytest.mark.e2e


@pytest.fixture
async def scout(relay, tmp_path):
    return await Scout.enrol(relay, tmp_path / "scout")


async def test_buzz_wakes_an_agent_in_a_group_dm_as_the_client_does(relay, scout):
    ada, bo = scout.owner, await relay.workspace("Bo")
    scout.channel = await ada.client.open_dm([scout.key, bo.me])
    await ada.load(scout.channel)
    arguments = ("messages", "send", "--channel", scout.channel.id, "--content", "say hello")
    async with scout.running():
        sent = await run("buzz", *arguments, **variables_for(ada.identity, relay.address))
        question = Message.parse(await ada.client.queries.event(sent.json["event_id"]))
        assert await scout.answer_to(question) == ["hello"]
    assert question.mentions == (await ada.send(scout.channel, "again")).mentions


async def test_a_command_for_a_deleted_thread_goes_to_the_top_level(scout):
    ada, lab = scout.owner, scout.channel
    root = await scout.ask("run something")
    await ada.delete(lab, root)

    await ada.command(lab.id, scout.key, CommandVerb.CANCEL, root.id)
    await ada.send(lab, "@Scout !rotate", root.id)

    events = await ada.client.http.query_all(messages.written_by(ada.me, lab.id, 0))
    assert {(x.text, x.thread, x.mentions) for x in map(Message.parse, events)} == {
        (text, None, (scout.key,)) for text in ("!cancel", "!rotate")
    }
