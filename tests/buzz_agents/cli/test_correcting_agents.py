import json

from buzz_core.protocol.chat import messages
from buzz_core.protocol.people import profiles
from tests.support.relay import agent_of


async def test_an_owner_edits_and_deletes_an_agents_message(relay, ada, buzz):
    agent, bo = await relay.peer(agent_of(ada.identity)), await relay.peer()
    await agent.publish(profiles.describe("Dev"))
    said = await agent.publish(messages.post(await bo.create(), "port 80"))

    async def found():
        return [x["content"] for x in json.loads((await buzz("messages search --query port")).out)]

    await buzz(f"messages edit --event {said.id} --content 'port 443'")
    refused = await buzz(f"messages edit --event {said.id} --content 'port 1'", who=bo.identity)
    assert refused.err and await found() == ["port 443"]
    await buzz(f"messages delete --event {said.id}")
    assert await found() == []
