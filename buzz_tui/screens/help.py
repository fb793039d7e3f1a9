"""Every key and command."""

from collections.abc import Iterable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from buzz_tui import actions
from buzz_tui.screens.overlay import Overlay


class HelpScreen(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,f1,q", "leave")]

    def __init__(self, npub: str) -> None:
        super().__init__()
        self._npub = npub

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title = "Help"
            dialog.border_subtitle = "↑↓ scroll  esc close"
            commands = ((f"{each.key:<8}{each.usage}", each.summary) for each in actions.ACTIONS)
            to_agents = ((f"@Name {text}", summary) for text, summary in actions.AGENT_COMMANDS)
            yield _section("Writing", actions.WRITING_KEYS)
            yield _section("On a message", ((a.key, a.summary) for a in actions.ON_MESSAGE))
            yield _section("Commands", commands)
            yield _section("To your agent", to_agents)
            yield _section("Your public key", [(self._npub, "")])


def _section(title: str, rows: Iterable[tuple[str, str]]) -> Static:
    lines = (Content.assemble((f"{keys:<22}", "$accent"), summary) for keys, summary in rows)
    return Static(Content("\n").join([Content.styled(title, "bold"), *lines]))
