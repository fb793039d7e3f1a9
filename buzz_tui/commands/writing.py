"""Composer commands: attachments, the external editor, and unsent messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from buzz_core.client.api import transfers
from buzz_core.text import one_line
from buzz_tui import paths
from buzz_tui.commands import Room
from buzz_tui.screens.common.picker import FilePicker, Picker, PickerItem

_BAR_CELLS = 10


async def attach(room: Room, path: str) -> None:
    if path:
        await _upload(room, paths.parse(path))
    else:
        upload = partial(room.notifier.in_background(_upload), room)
        room.app.push_screen(FilePicker("Attach a file", upload))


def editor(room: Room, _: str) -> None:
    room.panes.active.composer.open_editor()


def newline(room: Room, _: str) -> None:
    room.panes.active.composer.insert("\n")


def unsent(room: Room, _: str) -> None:
    refused = (entry for entry in room.state.outbox_entries if entry.refusal)
    items = [
        PickerItem(one_line(entry.text, 60), partial(room.panes.recover_unsent, entry))
        for entry in refused
    ]
    title, empty = "Put an unsent message in the composer", "No message has been refused."
    room.app.push_screen(Picker(title, items, filters=False, empty=empty))


@contextmanager
def showing_progress(room: Room, label: str) -> Iterator[transfers.Progress]:
    def show(done: float) -> None:
        bar = ("━" * round(done * _BAR_CELLS)).ljust(_BAR_CELLS, "╌")
        for pane in (room.panes.channel, room.panes.thread):
            pane.transfers[show] = f"{one_line(label, 32)} {bar} {done:.0%}"
        room.panes.redraw_soon()

    show(0)
    try:
        yield show
    finally:
        for pane in (room.panes.channel, room.panes.thread):
            del pane.transfers[show]
        room.panes.redraw_soon()


async def _upload(room: Room, path: Path) -> None:
    """Add the file to the draft, so that text can be sent with it."""
    pane, place = room.panes.active, room.panes.active.place
    with showing_progress(room, f"Uploading {path.name}") as progress:
        file = await transfers.upload(room.workspace.client.http, path, progress)
    pane.add_to_draft(place, f"{room.context.window_state.placeholder_for(file)} ", last=True)
