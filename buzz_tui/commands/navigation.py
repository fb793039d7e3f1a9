"""Go to another channel, thread or list."""

from enum import IntEnum
from functools import partial

from buzz_core.client.state.conversation import Conversation
from buzz_core.protocol.agents.approvals import Approval
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.workflows import WorkflowApproval
from buzz_core.text import counted
from buzz_tui.commands import Room
from buzz_tui.commands.people import write_to
from buzz_tui.screens.channels.browser import ChannelBrowser
from buzz_tui.screens.channels.canvas import CanvasScreen
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.room.inbox import InboxScreen, Waiting
from buzz_tui.screens.room.search import SearchScreen
from buzz_tui.widgets.text import titles


class _Urgency(IntEnum):
    FOR_ME = 0
    UNREAD = 1
    NONE = 2
    ALREADY_OPEN = 3


def jump(room: Room, _: str) -> None:
    state = room.state
    listed = sorted(state.active_conversations(), key=partial(_urgency, room))
    items = [
        PickerItem(titles.heading(state, each), partial(room.panes.open, each), _note(room, each))
        for each in listed
    ]
    in_a_dm = {key for x in listed if len(x.channel.participants) == 2 for key in x.members}
    others = (x for x in state.people.all_profiles() if x.key not in {state.me, *in_a_dm})
    items += [
        PickerItem(f"@ {x.name}", partial(write_to, room, x.key), "new message") for x in others
    ]
    room.app.push_screen(Picker("Jump to a channel or a person", items))


def unread(room: Room, _: str) -> str | None:
    first = min(room.state.joined(), key=partial(_urgency, room), default=None)
    if first is None or _urgency(room, first) > _Urgency.UNREAD:
        return "You have read every other channel."
    room.panes.open(first)
    return None


def inbox(room: Room, _: str) -> None:
    # Late: they bring the agents' forms, which a jump does not need.
    from buzz_tui.commands import agents, drafts

    def open_item(item: Waiting | Message) -> None:
        match item:
            case Message():
                room.panes.go_to(item)
            case AgentDraft():
                drafts.review(room, item)
            case Approval():
                room.panes.go_to_review(item)
            case WorkflowApproval():
                agents.review_workflow(room, item)
            case _:
                room.panes.recover_unsent(item)

    room.app.push_screen(InboxScreen(room.workspace, open_item, partial(drafts.discard, room)))


def thread(room: Room, _: str) -> str | None:
    post = room.panes.channel.timeline.selected
    root = post.message.root if post and not post.outbox_entry else room.panes.current.latest_root()
    if root is None:
        return "There is no message to reply to yet."
    room.panes.show_thread(root)
    return None


def search(room: Room, query: str) -> None:
    async def read(conversation: Conversation, words: list[str]) -> None:
        await room.workspace.load(conversation)
        room.panes.open(conversation)
        room.app.push_screen(CanvasScreen(room.context, conversation, words))

    open_canvas = room.notifier.in_background(read)
    room.app.push_screen(SearchScreen(room.workspace, room.panes.go_to, open_canvas, query))


def browse(room: Room, _: str) -> None:
    room.app.push_screen(ChannelBrowser(room.state, room.panes.open))


def _urgency(room: Room, conversation: Conversation) -> _Urgency:
    if conversation is room.panes.conversation:
        return _Urgency.ALREADY_OPEN
    if not room.state.is_member(conversation):
        return _Urgency.NONE
    unread_counts = room.workspace.inbox.unread_counts(conversation)
    is_muted = conversation.id in room.context.window_state.muted
    if unread_counts.mentions or (unread_counts.for_me and not is_muted):
        return _Urgency.FOR_ME
    return _Urgency.UNREAD if unread_counts.unread and not is_muted else _Urgency.NONE


def _note(room: Room, conversation: Conversation) -> str:
    if not room.state.is_member(conversation):
        return "not joined"
    unread_counts = room.workspace.inbox.unread_counts(conversation)
    if unread_counts.mentions:
        return counted(unread_counts.mentions, "mention")
    return f"{unread_counts.unread} unread" if unread_counts.unread else ""
