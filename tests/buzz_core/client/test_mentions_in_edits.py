"""A mention that an edit adds reaches a person."""

from buzz_core.client.state.notifications import MessageArrived
from buzz_core.protocol.chat import messages
from tests.support.reading import Readers
from tests.support.waiting import until


async def test_it_is_announced_once_counted_and_in_the_inbox(relay, tmp_path):
    scene, heard = await Readers.on(relay, tmp_path), []
    async with scene.ada() as ada:
        said, edits = await scene.says("look", to=ada), []
        ada.state.listen(heard.append)
        for text in ("look, @Ada", "look here, @Ada"):
            edit = messages.edit(scene.room, said.id, text, earlier=edits)
            edits.append(await scene.bo.publish(edit.with_tags(("p", ada.me))))
            await until(lambda: ada.room.has_seen(edits[-1].id))
        [arrived] = [x.message for x in heard if isinstance(x, MessageArrived)]
        assert arrived.text == "look, @Ada" and ada.inbox.is_for_me(arrived)
        assert ada.inbox.unread_counts(ada.room).mentions == 1
        await until(lambda: [x.message.text for x in ada.inbox.items()] == ["look here, @Ada"])
