"""Every key and command, those of the pane that had the focus first."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from buzz_tui import actions, settings
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.widgets.common import vim

WRITING = "Writing"
ON_MESSAGE = "On a message"
IN_A_TASK = "In a task"
MOVING = "In a list"
_ON_STEP = "On an agent's step"
APPROVAL = "On an approval"
_TITLES = {
    "navigation": "Getting around",
    "channels": "Channels",
    "people": "People",
    "agents": "Agents",
    "tasks": "Tasks",
    "task": IN_A_TASK,
    "sessions": "Your agent's session",
    "jobs": "Jobs",
    "code": "Code",
    "workflows": "Workflows",
    "studio": "Studio",
    "workspace": "Workspace and key",
    "window": "This window",
}


class _HelpPage(VerticalScroll):
    BINDINGS: ClassVar[list[BindingType]] = vim.scrolling()


class HelpScreen(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,f1,q,question_mark", "leave")]
    DEFAULT_CLASSES = "centred"

    def __init__(self, first: str, npub: str) -> None:
        super().__init__()
        self._first, self._npub = first, npub

    def compose(self) -> ComposeResult:
        key_of = settings.current().key_of
        sections: dict[str, Iterable[tuple[str, str]]] = {
            WRITING: [*actions.WRITING_KEYS, *_commands("writing")],
            **{title: _commands(group) for group, title in _TITLES.items()},
            ON_MESSAGE: ((key_of(x.name), x.summary) for x in actions.ON_MESSAGE),
            _ON_STEP: actions.STEP_KEYS,
            MOVING: actions.MOVING_KEYS,
            APPROVAL: actions.APPROVAL_KEYS,
            "To your agent": [
                *((f"@Name {text}", words) for text, words in actions.AGENT_COMMANDS),
                ("@Name /command", "Run one of its runtime's own commands"),
            ],
            "Your public key": [(self._npub, "")],
        }
        following = {ON_MESSAGE: [MOVING], IN_A_TASK: [_ON_STEP, ON_MESSAGE, MOVING]}
        first = [self._first, *following.get(self._first, ())]
        with _HelpPage(classes="dialog") as dialog:
            dialog.border_title = "Help"
            dialog.border_subtitle = "↑↓ scroll  esc close"
            for title in dict.fromkeys([*first, *sections]):
                yield _section(title, sections[title])


def _commands(group: str) -> Iterator[tuple[str, str]]:
    for action in actions.GROUPS[group]:
        yield f"{settings.current().key_of(action.name):<7} {action.usage}", action.summary


def _section(title: str, rows: Iterable[tuple[str, str]]) -> Static:
    lines = (Content.assemble((f"{keys:<23} ", "$accent"), summary) for keys, summary in rows)
    return Static(Content("\n").join([Content.styled(title, "bold"), *lines]))
