"""The themes, and their colours as Rich styles for the widgets that draw their own lines."""

from functools import cache
from pathlib import Path

import msgspec
from rich.style import Style
from textual.color import Color
from textual.theme import BUILTIN_THEMES, Theme

from buzz_tui import settings


def _theme(name: str, *, dark: bool, quiet: str, line: str, authors: str, **colors: str) -> Theme:
    accent = colors["accent"]
    panel = colors["panel"]
    is_ansi = accent.startswith("ansi")
    variables = {
        "quiet": quiet,
        "line": line,
        "author-colors": authors,
        "input-selection-background": f"{accent} 30%",
        "block-cursor-background": panel,
        "block-cursor-foreground": accent,
        "block-cursor-text-style": "bold",
        # With no second background colour, only this shows which row is chosen.
        "chosen-row": "reverse" if is_ansi else "none",
        "chosen-option": "reverse" if is_ansi else "bold",
    }
    if is_ansi:
        variables |= BUILTIN_THEMES["ansi-dark"].variables | {"input-cursor-text-style": "reverse"}
        variables |= dict.fromkeys(("input-cursor-background", "input-cursor-foreground"), panel)
    return Theme(name, accent, dark=dark, ansi=is_ansi, variables=variables, **colors)  # type: ignore[arg-type]


THEMES = {
    "dark": _theme(
        "dark",
        dark=True,
        accent="#f2b84b",
        secondary="#7fb4ca",
        foreground="#dcd9d2",
        background="#15161a",
        surface="#1c1e24",
        panel="#292c35",
        success="#8fc07a",
        warning="#f0955a",
        error="#ec7a78",
        quiet="#898c98",
        line="#383c48",
        authors="#7fb4ca #b9a1e3 #8fc07a #ec9fb4 #6fcfc0 #93a8f4",
    ),
    "light": _theme(
        "light",
        dark=False,
        accent="#9a5b00",
        secondary="#1c6689",
        foreground="#26262b",
        background="#fcfbf7",
        surface="#f2f0e9",
        panel="#e5e2d7",
        success="#34712a",
        warning="#b0490f",
        error="#b92d2d",
        quiet="#686a73",
        line="#cfccc0",
        authors="#1c6689 #6c44b3 #34712a #ad3566 #0c7068 #3a52c4",
    ),
    "terminal": _theme(
        "terminal",
        dark=True,
        accent="ansi_yellow",
        secondary="ansi_cyan",
        foreground="ansi_default",
        background="ansi_default",
        surface="ansi_default",
        panel="ansi_default",
        boost="ansi_default",
        success="ansi_green",
        warning="ansi_magenta",
        error="ansi_red",
        quiet="ansi_bright_black",
        line="ansi_bright_black",
        authors="ansi_cyan ansi_magenta ansi_green ansi_blue",
    ),
}


@cache
def stylesheets(*, at_start: bool) -> list[Path]:
    """The first frame needs only the room's. The rest are read with the first screen over it."""
    # The wheel carries styles/ inside this package; a checkout has it beside the package.
    package = Path(__file__).parent
    every = sorted(package.glob("styles/*.tcss")) or sorted(package.parent.glob("styles/*.tcss"))
    return [path for path in every if (path.stem in ("app", "room")) == at_start]


class Palette(msgspec.Struct, frozen=True):
    accent: Style
    quiet: Style
    line: Style
    good: Style
    warning: Style
    bad: Style
    link: Style
    code: Style
    raised: Style
    added: Style
    removed: Style
    added_word: Style
    removed_word: Style
    authors: tuple[Style, ...]

    def of_variable(self, name: str) -> Style:
        """Return the style for a colour as Textual's markup names it."""
        styles = {"$success": self.good, "$warning": self.warning, "$error": self.bad}
        return (styles | {"$secondary": self.link, "$quiet": self.quiet})[name]

    def author(self, key: str, me: str) -> Style:
        color = self.accent if key == me else self.authors[int(key[:8], 16) % len(self.authors)]
        return color + Style(bold=True)


def palette() -> Palette:
    return _palette(settings.current().theme)


@cache
def _palette(name: str) -> Palette:
    theme = THEMES[name]

    def style_of(color: str | None) -> Style:
        return Style(color=Color.parse(color or "").rich_color)

    def tint(color: str | None, *, is_strong: bool = False) -> Style:
        if theme.ansi:  # The terminal's own colours cannot be mixed.
            return style_of(color) + Style(reverse=is_strong or None)
        ground = Color.parse(theme.background or "")
        mixed = ground.blend(Color.parse(color or ""), 0.36 if is_strong else 0.14)
        # The colours of code are hard to read on the stronger tint.
        return Style(bgcolor=mixed.rich_color) + (style_of(theme.foreground) if is_strong else None)

    return Palette(
        accent=style_of(theme.accent),
        quiet=style_of(theme.variables["quiet"]),
        line=style_of(theme.variables["line"]),
        good=style_of(theme.success),
        warning=style_of(theme.warning),
        bad=style_of(theme.error),
        link=style_of(theme.secondary),
        code=style_of(theme.secondary) + Style(bgcolor=style_of(theme.panel).color),
        raised=Style(bgcolor=style_of(theme.surface).color),
        added=tint(theme.success),
        removed=tint(theme.error),
        added_word=tint(theme.success, is_strong=True),
        removed_word=tint(theme.error, is_strong=True),
        authors=tuple(map(style_of, theme.variables["author-colors"].split())),
    )
