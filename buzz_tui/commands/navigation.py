"""Go to another channel, thread or list."""

from enum import IntEnum
from functools import partial

from buzz_core.client.state.conversation import Conversation
from buzz_core.text import counted
from buzz_tui.commands.people import write_to
from buzz_tui.screens.channels.browser import ChannelBrowser
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.room.inbox import InboxScreen
from buzz_tui.screens.room.parts import Room
from buzz_tui.screens.room.search import SearchScreen
from buzz_tui.widgets.text import titles


class _Urgency(IntEnum):
    FOR_ME = 0
    UNREAD = 1
    NONE = 2
    ALREADY_OPEN = 3


def jump(room: Room, _: str) -> None:
    workspace = room.workspace
    listed = sorted(workspace.state.active_conversations(), key=partial(_urgency, room))
    items = [
        PickerItem(
            titles.heading(workspace.state, each), partial(room.panes.open, each), _note(room, each)
        )
        for each in listed
    ]
    in_a_dm = {key for x in listed if len(x.channel.participants) == 2 for key in x.members}
    others = (
        x for x in workspace.state.people.all_profiles() if x.key not in {workspace.me, *in_a_dm}
    )
    items += [
        PickerItem(f"@ {x.name}", partial(write_to, room, x.key), "new message") for x in others
    ]
    room.app.push_screen(Picker("Jump to a channel or a person", items))


def unread(room: Room, _: str) -> str | None:
    first = min(room.workspace.state.joined(), key=partial(_urgency, room), default=None)
    if first is None or _urgency(room, first) > _Urgency.UNREAD:
        return "You have read every other channel."
    room.panes.open(first)
    return None


def inbox(room: Room, _: str) -> None:
    room.app.push_screen(InboxScreen(room))


def thread(room: Room, _: str) -> str | None:
    post = room.panes.channel.timeline.selected
    root = post.message.root if post and not post.outbox_entry else room.panes.current.latest_root()
    if root is None:
        return "There is no message to reply to yet."
    room.panes.show_thread(root)
    return None


def search(room: Room, query: str) -> None:
    room.app.push_screen(SearchScreen(room, query))


def browse(room: Room, _: str) -> None:
    room.app.push_screen(ChannelBrowser(room.workspace, room.panes.open))


def _urgency(room: Room, conversation: Conversation) -> _Urgency:
    if conversation is room.panes.conversation:
        return _Urgency.ALREADY_OPEN
    if not room.workspace.state.is_member(conversation):
        return _Urgency.NONE
    unread_counts = room.workspace.inbox.unread_counts(conversation)
    is_muted = conversation.id in room.context.window_state.muted
    if unread_counts.mentions or (unread_counts.for_me and not is_muted):
        return _Urgency.FOR_ME
    return _Urgency.UNREAD if unread_counts.unread and not is_muted else _Urgency.NONE


def _note(room: Room, conversation: Conversation) -> str:
    if not room.workspace.state.is_member(conversation):
        return "not joined"
    unread_counts = room.workspace.inbox.unread_counts(conversation)
    if unread_counts.mentions:
        return counted(unread_counts.mentions, "mention")
    return f"{unread_counts.unread} unread" if unread_counts.unread else ""
