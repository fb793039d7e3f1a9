"""A changed file's path, and how many lines were added and removed."""

from rich.cells import cell_len
from rich.text import Text

from buzz_core.text import one_line
from buzz_tui.theme import palette


def counts(added: int, removed: int) -> Text:
    return Text.assemble((f"+{added:,}", palette().good), " ", (f"−{removed:,}", palette().bad))


def shorten_path(path: str, width: int) -> str:
    """Shorten a path from its start, since its end says the most."""
    whole = one_line(path[-1000:], 1000)
    if cell_len(whole) <= width:
        return whole
    end = whole[-max(width, 1) :]
    while end and cell_len(end) >= width:
        end = end[1:]
    return f"…{end}"
