"""Labels for a ticket's status and for a changed file."""

from rich.cells import cell_len
from rich.text import Text

from buzz_core.client.api.review import ChangedFile
from buzz_core.protocol.git.tickets import TicketStatus
from buzz_core.text import one_line
from buzz_tui.theme import palette

SIGNS = {
    TicketStatus.OPEN: ("●", "$success"),
    TicketStatus.DRAFT: ("○", "$quiet"),
    TicketStatus.DONE: ("✓", "$secondary"),
    TicketStatus.CLOSED: ("✗", "$error"),
}


def counts(added: int, removed: int) -> Text:
    return Text.assemble((f"+{added:,}", palette().good), " ", (f"-{removed:,}", palette().bad))


def change_size(file: ChangedFile) -> Text:
    if file.is_binary:
        return Text.assemble(("binary", palette().quiet))
    if file.renamed_from and not (file.added or file.removed):
        return Text.assemble(("renamed", palette().quiet))
    return counts(file.added, file.removed)


def shorten_path(path: str, width: int) -> str:
    """Shorten a path from its start, since its end says the most."""
    whole = one_line(path[-1000:], 1000)
    if cell_len(whole) <= width:
        return whole
    end = whole[-max(width, 1) :]
    while end and cell_len(end) >= width:
        end = end[1:]
    return f"…{end}"


def file_line(file: ChangedFile, width: int) -> Text:
    right = change_size(file)
    left = shorten_path(file.path, width - right.cell_len - 2)
    return Text.assemble(left, " " * (width - cell_len(left) - right.cell_len), right)
