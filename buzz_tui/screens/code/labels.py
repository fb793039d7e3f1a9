"""Labels for a ticket's status and for a changed file."""

from rich.cells import cell_len
from rich.text import Text

from buzz_core.client.api.review import ChangedFile
from buzz_core.protocol.git.tickets import TicketStatus
from buzz_tui.widgets.review.file_list import change_size
from buzz_tui.widgets.text.changes import shorten_path

SIGNS = {
    TicketStatus.OPEN: ("●", "$success"),
    TicketStatus.DRAFT: ("○", "$quiet"),
    TicketStatus.DONE: ("✓", "$secondary"),
    TicketStatus.CLOSED: ("✗", "$error"),
}


def file_line(file: ChangedFile, width: int) -> Text:
    right = change_size(file)
    left = shorten_path(file.path, width - right.cell_len - 2)
    return Text.assemble(left, " " * (width - cell_len(left) - right.cell_len), right)
