"""Ring the bell, or have the terminal notify, for what needs the user in any workspace."""

import time
from collections.abc import Callable
from typing import Any

from textual.app import App

from buzz_agents.hosting.workspaces import JoinedWorkspace
from buzz_core.client.state import notifications
from buzz_core.client.state.needs import Need
from buzz_core.client.state.tasks import Task
from buzz_core.client.storage.outbox import OutboxEntry
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.chat.reminders import Reminder
from buzz_core.text import one_line
from buzz_tui import terminal
from buzz_tui.context import Context
from buzz_tui.settings import key_of
from buzz_tui.widgets.text import titles
from buzz_tui.widgets.text.markdown import preview_of

_QUIET_SECONDS = 1
_MAY_BRING_A_NEED = (
    notifications.ApprovalsChanged
    | notifications.DraftsChanged
    | notifications.RemindersChanged
    | notifications.TaskChanged
    | notifications.ChannelsChanged
)


class Alerts:
    def __init__(
        self, app: App[Any], context: Context, is_visible: Callable[[Message], bool]
    ) -> None:
        self._app, self._context, self._is_visible = app, context, is_visible
        self._quiet_until = 0.0
        self._to_check: set[JoinedWorkspace] = set()

    def on_notification(
        self, joined: JoinedWorkspace, notification: notifications.Notification
    ) -> None:
        if isinstance(notification, notifications.MessageArrived):
            self._announce_message(joined, notification.message)
        elif isinstance(notification, _MAY_BRING_A_NEED) and joined not in self._to_check:
            self._to_check.add(joined)  # Once for a batch, since a list takes time to make.
            self._app.call_later(self._announce_needs, joined)

    def _announce_needs(self, joined: JoinedWorkspace) -> None:
        self._to_check.discard(joined)
        announced = self._context.announced
        for need in joined.workspace.needs.all():
            if need.id not in announced and _rings(need, joined.workspace.me):
                announced.add(need.id)
                terminal.alert(self._app, need.who, need.what or need.text)
                if isinstance(need.subject, AgentDraft | Reminder):  # Neither shows in the room.
                    self._app.notify(_toast(need), markup=False)

    def _announce_message(self, joined: JoinedWorkspace, message: Message) -> None:
        workspace = joined.workspace
        conversation = workspace.state.conversations.get(message.channel)
        is_visible = joined is self._context.joined and self._is_visible(message)
        if is_visible or workspace.preferences.is_muted(message.channel):
            return
        if conversation is None or conversation.is_aside(message) or conversation.is_huddle_room:
            return
        is_due = time.monotonic() >= self._quiet_until
        is_a_call = (
            message.starts_huddle and conversation.is_direct and message.author != workspace.me
        )
        if is_due and (is_a_call or workspace.inbox.is_for_me(message)):
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            title = workspace.state.people[message.author].name
            if not conversation.is_direct:
                title += f" in {titles.heading(workspace.state, conversation)}"
            terminal.alert(self._app, title, preview_of(message))
        if is_a_call:
            how = (
                f"{key_of('huddle')} joins it."
                if joined is self._context.joined
                else f"It is in {joined.title}."
            )
            caller = workspace.state.people[message.author].name
            self._app.notify(f"{caller} started a huddle with you. {how}", markup=False, timeout=30)


def _rings(need: Need, me: str) -> bool:
    """A message rings as it arrives, and a task of mine ends in a message."""
    if isinstance(need.subject, Task):
        return need.subject.owner != me
    return not isinstance(need.subject, Message | OutboxEntry)


def _toast(need: Need) -> str:
    is_reminder = isinstance(need.subject, Reminder)
    what = (
        f"Reminder: {one_line(need.text, 80)}\n"
        if is_reminder
        else f"{need.who} sent you a draft. "
    )
    return f"{what}{key_of('inbox')} opens your inbox."
