"""Ring the bell or notify for messages, approvals and drafts that need the user."""

import time
from collections.abc import Callable
from typing import Any

from textual.app import App

from buzz_core.client.state import notifications
from buzz_core.protocol.chat.messages import Message
from buzz_tui import terminal
from buzz_tui.context import Context
from buzz_tui.settings import key_of
from buzz_tui.widgets.text import origins, titles
from buzz_tui.widgets.text.markdown import preview_of

_QUIET_SECONDS = 1


class Alerts:
    def __init__(
        self, app: App[Any], context: Context, is_visible: Callable[[Message], bool]
    ) -> None:
        self._app = app
        self._workspace = context.workspace
        self._window_state = context.window_state
        self._is_visible = is_visible
        self._announced: set[str] = set()
        self._quiet_until = 0.0

    def on_notification(self, notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.MessageArrived):
            self._announce_message(notification.message)
        elif isinstance(notification, notifications.DraftsChanged | notifications.ChannelsChanged):
            self._announce_drafts()
        elif isinstance(notification, notifications.ApprovalsChanged):
            state = self._workspace.state
            for approval in state.pending_approvals():
                agent = state.people[approval.agent].name
                self._alert_once(approval.id, agent, origins.wish_of(approval))
            for each in state.workflow_approvals.waiting():
                self._alert_once(each.token, each.workflow_name, "needs your approval")

    def _alert_once(self, key: str, title: str, body: str) -> bool:
        if is_new := key not in self._announced:
            self._announced.add(key)
            terminal.alert(self._app, title, body)
        return is_new

    def _announce_drafts(self) -> None:
        for draft in self._workspace.state.pending_drafts():
            agent = self._workspace.state.people[draft.author].name
            if self._alert_once(draft.key, agent, "sent you a draft"):
                text = f"{agent} sent you a draft. {key_of('inbox')} opens your inbox."
                self._app.notify(text, markup=False)

    def _announce_message(self, message: Message) -> None:
        workspace = self._workspace
        conversation = workspace.state.conversations.get(message.channel)
        if self._is_visible(message) or message.channel in self._window_state.muted:
            return
        is_due = time.monotonic() >= self._quiet_until
        if conversation and is_due and workspace.inbox.is_for_me(message):
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            title = workspace.state.people[message.author].name
            if not conversation.is_direct:
                title += f" in {titles.heading(workspace.state, conversation)}"
            terminal.alert(self._app, title, preview_of(message))
