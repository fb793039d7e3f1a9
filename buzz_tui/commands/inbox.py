"""The inbox and what is done from it, reminders, and notifications while away."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial

from buzz_core import when
from buzz_core.client.state.needs import Need, id_of
from buzz_core.client.state.tasks import Task
from buzz_core.client.storage.outbox import OutboxEntry
from buzz_core.client.workspace import Workspace
from buzz_core.protocol.agents.approvals import Approval
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_core.protocol.chat.links import MessageLink
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.chat.reminders import Reminder, Target
from buzz_core.protocol.workflows import WorkflowApproval
from buzz_tui import clock
from buzz_tui.commands import Room
from buzz_tui.commands.message_links import go_to_link
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.room.inbox import InboxRow, InboxScreen
from buzz_tui.updates import Notifier

_USUAL_TIMES = ("in 20 minutes", "in 1 hour", "in 3 hours", "tomorrow", "Monday")


def inbox(room: Room, _: str) -> None:
    room.app.push_screen(InboxScreen(room.context.workspaces, partial(_act, room)))


async def remind(room: Room, text: str) -> str | None:
    async def set_(text: str) -> str:
        due, note = when.split(text, datetime.now())
        await room.workspace.inbox_actions.remind(due, note)
        return _promise(due)

    if text:
        return await set_(text)
    note = f"A time and then a note, as in: 2h check the deploy\nTimes: {when.EXAMPLES}"
    room.prompt("Set a reminder", "Remind me", "Set", set_, note)
    return None


def notify(room: Room, _: str) -> None:
    from buzz_tui.screens.window.notify import NotifyScreen  # Late: the inbox does not need it.

    room.refuse_in_demo()
    room.app.push_screen(NotifyScreen(room.context.home))


def remind_of(room: Room, message: Message) -> None:
    _ask_when(room, partial(room.workspace.inbox_actions.remind, target=Target.of(message)))


def _act(room: Room, row: InboxRow, name: str) -> None:
    workspace, need = row.joined.workspace, row.need
    if need and need.can_be_dismissed and name == "dismiss":
        Notifier(room.app.screen).run(_dismiss(workspace, need))
    elif need and name == "later":
        _ask_when(room, partial(workspace.inbox_actions.snooze, need))
    elif row.joined is room.context.joined:
        _act_here(room, row, name)
    else:
        room.switch(row.joined, partial(_act_here, row=row, name=name))


def _act_here(room: Room, row: InboxRow, name: str) -> None:
    # Late: they bring the agents' forms and the review, which a list does not need.
    from buzz_tui.commands import drafts
    from buzz_tui.commands.task import TaskActions

    match subject := row.subject:
        case Task() if name == "open":
            room.panes.go_to_task(subject)
        case Task():
            TaskActions(room, subject).start(name)
        case AgentDraft():
            (drafts.review if name == "open" else drafts.discard)(room, subject)
        case Approval() | WorkflowApproval():
            room.panes.go_to_review(subject)
        case OutboxEntry():
            room.panes.recover_unsent(subject)
        case Message():
            room.panes.go_to(subject)
        case Reminder(target=Target() as target):
            go_to_link(room, MessageLink(target.channel_id, target.event_id))


async def _dismiss(workspace: Workspace, need: Need) -> None:
    """If its thread was all that was unread, its channel's count goes too."""
    await workspace.inbox_actions.dismiss(need)
    conversation = workspace.state.conversations.get(need.channel)
    unread = {*map(id_of, conversation.unread())} if conversation else set()
    if conversation and unread and unread <= {*need.parts}:
        workspace.mark_read(conversation)


def _ask_when(room: Room, set_: Callable[[int], Awaitable[None]]) -> None:
    notifier = Notifier(room.app.screen)

    async def at(words: str) -> str:
        await set_(due := when.parse(words, datetime.now()))
        return _promise(due)

    ask = partial(room.prompt, "Remind me", "When", "Set", at, f"Such as {when.EXAMPLES}")
    items = [
        PickerItem(
            words[0].upper() + words[1:],
            partial(notifier.in_background(at), words),
            clock.moment_label(when.parse(words, datetime.now())),
        )
        for words in _USUAL_TIMES
    ]
    room.app.push_screen(
        Picker("Remind me", [*items, PickerItem("Another time…", ask)], filters=False)
    )


def _promise(due: int) -> str:
    return f"You will be reminded: {clock.moment_label(due)}."
