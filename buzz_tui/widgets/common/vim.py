"""The movement keys that every list shares."""

from textual.binding import Binding, BindingType


def movement() -> list[BindingType]:
    """The widget has `action_step(lines)`, `action_page(fraction)` and `action_end(last)`."""
    return [
        Binding("up,k", "step(-1)"),
        Binding("down,j", "step(1)"),
        Binding("ctrl+u", "page(-0.5)"),
        Binding("ctrl+d", "page(0.5)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home,g", "end(False)"),
        Binding("end,G", "end(True)"),
    ]


def scrolling() -> list[BindingType]:
    """For a widget that only scrolls."""
    return [
        Binding("k", "scroll_up"),
        Binding("j", "scroll_down"),
        Binding("ctrl+u", "page_up"),
        Binding("ctrl+d,space", "page_down"),
        Binding("g", "scroll_home"),
        Binding("G", "scroll_end"),
    ]
