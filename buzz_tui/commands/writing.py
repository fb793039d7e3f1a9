"""What the composer can do besides taking keys."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from buzz_core.client.api import transfers
from buzz_core.client.storage.outbox import OutboxEntry
from buzz_core.errors import BuzzError
from buzz_core.text import one_line
from buzz_tui import paths
from buzz_tui.screens.common.picker import FilePicker, Picker, PickerItem
from buzz_tui.screens.room.view import RoomView

_BAR_CELLS = 10


async def attach(room: RoomView, path: str) -> None:
    if path:
        await _upload(room, paths.typed(path))
    else:
        picker = FilePicker("Attach a file", lambda chosen: room.attempt(_upload(room, chosen)))
        room.app.push_screen(picker)


def editor(room: RoomView, _: str) -> None:
    room.front.composer.open_editor()


def newline(room: RoomView, _: str) -> None:
    room.front.composer.insert("\n")


def unsent(room: RoomView, _: str) -> None:
    refused = (
        outbox_entry for outbox_entry in room.workspace.state.outbox_entries if outbox_entry.refusal
    )
    items = [
        PickerItem(one_line(outbox_entry.text, 60), partial(recover, room, outbox_entry))
        for outbox_entry in refused
    ]
    title, empty = "Put an unsent message in the composer", "No message has been refused."
    room.app.push_screen(Picker(title, items, filters=False, empty=empty))


def recover(room: RoomView, outbox_entry: OutboxEntry) -> None:
    """Turn a letter back into a draft: where it was written, if that place is still there."""
    conversation = room.workspace.state.conversations.get(outbox_entry.channel)
    if conversation and outbox_entry not in room.workspace.state.orphaned_outbox_entries():
        room.open(conversation)
        room.show_thread(outbox_entry.thread_root)
    pane, memory = room.front, room.context.memory
    text = memory.with_marks(outbox_entry.text, outbox_entry.files)
    pane.give_back(pane.place, text)
    try:
        memory.save()  # The draft is on disk before the letter leaves it.
        room.workspace.withdraw(outbox_entry)
    except BuzzError as error:
        pane.take_out(pane.place, text)
        room.tell(str(error), "warning")


@contextmanager
def showing_progress(room: RoomView, label: str) -> Iterator[transfers.Progress]:
    def show(done: float) -> None:
        bar = ("━" * round(done * _BAR_CELLS)).ljust(_BAR_CELLS, "╌")
        for pane in (room.channel, room.thread):
            pane.transfers[show] = f"{one_line(label, 32)} {bar} {done:.0%}"
        room.redraw_soon()

    show(0)
    try:
        yield show
    finally:
        for pane in (room.channel, room.thread):
            del pane.transfers[show]
        room.redraw_soon()


async def _upload(room: RoomView, path: Path) -> None:
    """The file joins the draft, so that words can go with it."""
    pane, place = room.front, room.front.place
    with showing_progress(room, f"Uploading {path.name}") as progress:
        file = await transfers.upload(room.workspace.client.http, path, progress)
    pane.give_back(place, f"{room.context.memory.mark_for(file)} ", last=True)
