from buzz_core.protocol.chat import messages
from tests.support.waiting import until


async def test_an_owner_edits_and_deletes_an_agents_message_in_her_own_name(with_stand_in, bo):
    async with with_stand_in() as ada:
        said = await ada.dev.client.publish(messages.post(ada.general.id, "Use port 80"))
        await ada.sees("Use port 80")
        await ada.press("up", "e")
        await ada.sees("Edit Dev's message")
        await ada.say("80")
        await ada.sees("(edited by Ada)", "Use port 8080")
        await until(lambda: (post := bo.general.post(said.id)) and post.message.corrected_by)
        assert not bo.general.can_change(bo.general.post(said.id).message)
        await ada.press("d")
        await ada.sees("Delete this message")
        await ada.press("enter")
        await ada.stops_seeing("Use port")
        await ada.sees("Ada deleted a message")
        await until(lambda: bo.general.was_deleted(said.id))
