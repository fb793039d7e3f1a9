"""A harness and a client that knew the relay's old key carry on under its new one."""

from contextlib import AsyncExitStack

import pytest

from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Message
from relay.folder import DataFolder
from relay.operator.key_replacement import replace_key
from tests.support.acp_steps import says
from tests.support.agent import Scout
from tests.support.programs import unused_port
from tests.support.relay import clients_of, running_relay
from tests.support.waiting import until
from tests.support.workflows import Flow, say

pytestmark = pytest.mark.e2e


async def test_nothing_is_forgotten_and_the_new_keys_workflows_are_answered(tmp_path):
    folder, port = tmp_path / "relay", unused_port()
    async with AsyncExitStack() as relays, AsyncExitStack() as stack:
        first = await relays.enter_async_context(running_relay(folder, port=port))
        clients = await stack.enter_async_context(clients_of(first.address))
        scout = await Scout.enrol(clients, tmp_path / "work")
        ada, channel = scout.owner, scout.channel
        flow = await Flow.save(clients, ada.identity, channel.id, say("@Scout hi"), on="webhook")
        await stack.enter_async_context(scout.running())
        asked = await scout.play({"wait": "go"}, says("Finished"), {"end": {}})
        await until(lambda: scout.prompts)

        await relays.aclose()
        new = replace_key(DataFolder(folder)).key
        await relays.enter_async_context(running_relay(folder, port=port))
        await until(lambda: ada.client.relay_key == new and not ada.state.offline_reason)
        assert ada.state.conversations[channel.id] is channel
        assert ada.state.people[first.key].name == "Buzz (old key)"

        (scout.folder / "go").touch()
        assert await scout.answer_to(asked) == ["Finished"]
        await flow.workflow_api.trigger(flow.id)
        posted = (await flow.reaches("completed")).execution_trace[0].output["event_id"]
        (post,) = await ada.client.http.query(messages.by_id(posted))
        assert post.pubkey == new
        assert "You said" in " ".join(await scout.answer_to(Message.parse(post)))
