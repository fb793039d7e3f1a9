import pytest

from buzz_core.protocol.agents.gates import Gate
from buzz_core.protocol.chat import messages
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


async def test_an_owner_corrects_and_withdraws_what_her_other_agent_asked(relay, enrolled):
    sibling = await relay.peer((await enrolled.sibling(relay, "Dev", Gate())).identity)
    ada, room = enrolled.owner.client, enrolled.channel.id

    async def ask(text):
        return await sibling.publish(messages.post(room, text, mentions=[enrolled.key]))

    async with enrolled.running("--multiple-event-handling=queue"):
        first = await enrolled.busy()
        withdrawn, corrected = await ask("say never"), await ask("say wrong")
        await ada.publish(messages.retract(withdrawn.id))
        await ada.publish(messages.edit(room, corrected.id, "say right"))
        await ada.publish(messages.retract(first.id))
        await until(lambda: "Content: say right" in enrolled.prompts[-1])
        assert "say never" not in enrolled.prompts[-1]

        await enrolled.answer_to(await enrolled.ask("say more", corrected.id))
        assert "(edited by its owner): say right" in enrolled.prompts[-1]
