"""What the studio needs from the screen that opens it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from textual.app import App

from buzz_agents.hosting.agents import AgentHost
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.workspace import Workspace
from buzz_tui.storage.window_state import WindowState
from buzz_tui.updates import Notifier


@dataclass(frozen=True, kw_only=True)
class StudioContext:
    app: App[Any]
    workspace: Workspace
    agents: AgentHost
    window_state: WindowState
    notifier: Notifier
    channel_id: str | None
    """The open channel, which a new agent is offered for."""
    open_dm: Callable[[list[str]], Awaitable[None]]
    open_task: Callable[[Conversation, str], Awaitable[None]]
    """Send a request there, and go to its thread."""
