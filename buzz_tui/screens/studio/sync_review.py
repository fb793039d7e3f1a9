"""What a sync would write, file by file, before it does."""

import asyncio
from functools import partial
from typing import ClassVar

from textual import on, work
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList

from buzz_core.errors import BuzzError
from buzz_core.personas.sync.planner import FileChange, SyncAction, SyncPlan
from buzz_core.text import counted, one_line
from buzz_tui import paths
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.widgets.common.reader import Reader
from buzz_tui.widgets.text.markdown import code_lines

_COLORS = {
    SyncAction.CREATE: "$success",
    SyncAction.UPDATE: "$warning",
    SyncAction.DELETE: "$error",
    SyncAction.KEEP: "$error",
    SyncAction.SKIP: "$quiet",
}


def change_counts(plan: SyncPlan) -> Content:
    counts = [(x, count) for x in SyncAction if (count := plan.count(x))]
    parts = (
        Content.styled(f"{count if at else counted(count, 'file')} to {x}", _COLORS[x])
        for at, (x, count) in enumerate(counts)
    )
    return Content.styled(" · ", "$quiet").join(parts)


class SyncReview(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+s,s", "apply")]

    def __init__(self, plan: SyncPlan) -> None:
        self._count = sum(change.writes for change in plan.changes)
        self._reader = Reader()
        hints = [("↑↓", "move"), ("tab", "scroll")]
        if self._count:
            hints.append(("^s", "write them"))
        super().__init__(hints, bottom=self._reader)
        self._plan = plan
        self.list.add_class("few")

    def on_mount(self) -> None:
        note = "nothing is written yet" if self._count else ""
        self.header.show("Sync", paths.display(self._plan.project.root), note)
        self.set_status(change_counts(self._plan))
        notes = (Content.styled(f"{'note':<8}{one_line(x)}", "$warning") for x in self._plan.notes)
        lines = [*map(_line, self._plan.changes), *notes]
        self.show(ListRow(line, self._reader.focus, closes=False) for line in lines)

    @work(exclusive=True)
    async def action_apply(self) -> None:
        count, self._count = self._count, 0
        try:
            if count:
                await asyncio.to_thread(self._plan.apply)
                self.notify(f"Synced {counted(count, 'file')}.")
                self.leave()
        except BuzzError as error:
            self.set_status(str(error), is_problem=True)

    @on(OptionList.OptionHighlighted)
    def _show_change(self) -> None:
        changes = self._plan.changes
        index = self.list.highlighted or 0
        if index >= len(changes):
            text = self._plan.notes[index - len(changes)]
        else:
            parts = (changes[index].reason, changes[index].diff())
            text = "\n".join(filter(None, parts)) or "It is up to date."
        self._reader.show(partial(code_lines, text, "diff"))
        self._reader.scroll_home(animate=False)


def _line(change: FileChange) -> Content:
    return Content.assemble((f"{change.action:<8}", _COLORS[change.action]), one_line(change.path))
