"""Follow a link to a message or a channel, in whichever workspace has it."""

from functools import partial

from buzz_core.errors import NotFound
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.links import MessageLink
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import MESSAGE_KINDS
from buzz_tui.commands import Room
from buzz_tui.widgets.text import origins


def label_of(room: Room, link: MessageLink) -> str:
    joined = room.context.workspaces.with_channel(link.channel) or room.context.joined
    where = origins.place(joined.workspace.state, link.channel)
    return f"Go to a message in {where}" if link.id else f"Go to {where}"


def go_to_link(room: Room, link: MessageLink) -> None:
    if link.channel in room.state.conversations:
        room.notifier.run(_go_to(room, link))
    elif joined := room.context.workspaces.with_channel(link.channel):
        room.switch(joined, partial(go_to_link, link=link))
    else:
        room.notifier.show(
            "That channel is gone, or closed to you, or in a workspace that you have not joined.",
            "warning",
        )


async def _go_to(room: Room, link: MessageLink) -> None:
    conversation = room.state.conversations[link.channel]
    if link.id is None:
        room.panes.open(conversation)
        return
    room.workspace.load_cached(conversation)
    if post := conversation.post(link.id):
        room.panes.go_to(post.message)
        return
    found = await room.workspace.client.http.query(messages.by_id(link.id))
    if not found or found[0].kind not in MESSAGE_KINDS:
        raise NotFound("That message has been deleted.")
    room.panes.go_to(Message.parse(found[0]))
