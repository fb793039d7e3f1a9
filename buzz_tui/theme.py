"""Our colours, and their form for the text that we draw line by line."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rich.style import Style
from textual.color import Color
from textual.theme import Theme

HONEY = Theme(
    name="honey",
    primary="#f2b84b",
    secondary="#7fb4ca",
    accent="#f2b84b",
    foreground="#dcd9d2",
    background="#15161a",
    surface="#1c1e24",
    panel="#292c35",
    success="#8fc07a",
    warning="#f0955a",
    error="#ec7a78",
    variables={
        "quiet": "#898c98",
        "line": "#383c48",
        "author-colors": "#7fb4ca #b9a1e3 #8fc07a #ec9fb4 #6fcfc0 #93a8f4",
        "input-selection-background": "#f2b84b 30%",
        "block-cursor-background": "#292c35",
        "block-cursor-foreground": "#f2b84b",
        "block-cursor-text-style": "bold",
    },
)


def stylesheets() -> list[Path]:
    """The wheel carries styles/ inside this package; a checkout has it beside the package."""
    package = Path(__file__).parent
    return sorted(package.glob("styles/*.tcss")) or sorted(package.parent.glob("styles/*.tcss"))


@dataclass(frozen=True)
class Palette:
    accent: Style
    quiet: Style
    line: Style
    good: Style
    warning: Style
    bad: Style
    link: Style
    code: Style
    raised: Style
    authors: tuple[Style, ...]

    def author(self, key: str, me: str) -> Style:
        color = self.accent if key == me else self.authors[int(key[:8], 16) % len(self.authors)]
        return color + Style(bold=True)


@cache
def palette() -> Palette:
    def ink(color: str | None) -> Style:
        return Style(color=Color.parse(color or "").rich_color)

    return Palette(
        accent=ink(HONEY.accent),
        quiet=ink(HONEY.variables["quiet"]),
        line=ink(HONEY.variables["line"]),
        good=ink(HONEY.success),
        warning=ink(HONEY.warning),
        bad=ink(HONEY.error),
        link=ink(HONEY.secondary),
        code=ink(HONEY.secondary) + Style(bgcolor=HONEY.panel),
        raised=Style(bgcolor=HONEY.surface),
        authors=tuple(map(ink, HONEY.variables["author-colors"].split())),
    )
