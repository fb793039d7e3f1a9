"""Go to another channel, thread or list."""

from enum import IntEnum
from functools import partial

from buzz_core.client.state import task_progress
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import InvalidInput
from buzz_core.protocol.chat.links import MessageLink
from buzz_core.text import counted, one_line
from buzz_tui.commands import Room
from buzz_tui.commands.message_links import go_to_link
from buzz_tui.commands.people import write_to
from buzz_tui.screens.channels.browser import ChannelBrowser
from buzz_tui.screens.channels.canvas import CanvasScreen
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.room.search import SearchScreen
from buzz_tui.settings import key_of
from buzz_tui.widgets.text import origins, task_words, titles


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
    items += [
        PickerItem(
            one_line(
                f"{task_words.sign_of(state, task)[0]} {task_words.title_of(state, task)}", 48
            ),
            partial(room.panes.go_to_task, task),
            f"{task_words.state_of(state, task)} · {origins.place(state, task.channel)}",
        )
        for task in task_progress.by_need(state)
        if task.is_open and not task.latest.is_job
    ]
    pairs = (x.channel.participants for x in listed if len(x.channel.participants) == 2)
    in_a_dm = {key for pair in pairs for key in pair}
    others = (x for x in state.people.all_profiles() if x.key not in {state.me, *in_a_dm})
    items += [
        PickerItem(f"@ {x.name}", partial(write_to, room, x.key), "new message") for x in others
    ]
    room.app.push_screen(Picker("Jump to a channel, a person or a task", items))


def unread(room: Room, _: str) -> str | None:
    first = min(room.state.joined(), key=partial(_urgency, room), default=None)
    if first is None or _urgency(room, first) > _Urgency.UNREAD:
        return "You have read every other channel."
    room.panes.open(first)
    return None


def thread(room: Room, _: str) -> str | None:
    post = room.panes.channel.timeline.selected
    if not post and (parent := room.state.parent_of(room.panes.current.id)):
        room.panes.open(parent)  # What is asked in a huddle is answered there.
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
    panes = room.panes
    room.app.push_screen(
        SearchScreen(room.workspace, panes.go_to, panes.go_to_step, open_canvas, query)
    )


def browse(room: Room, _: str) -> None:
    room.app.push_screen(ChannelBrowser(room.state, room.panes.open))


def goto(room: Room, text: str) -> None:
    if not (links := MessageLink.all_in(text)):
        how = f"{key_of('link')} on a message copies one"
        raise InvalidInput(f"Give a link that starts buzz://message. {how}.")
    go_to_link(room, links[0])


def _urgency(room: Room, conversation: Conversation) -> _Urgency:
    if conversation is room.panes.conversation:
        return _Urgency.ALREADY_OPEN
    if not room.state.is_member(conversation):
        return _Urgency.NONE
    unread_counts = room.workspace.inbox.unread_counts(conversation)
    is_muted = room.workspace.preferences.is_muted(conversation.id)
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
