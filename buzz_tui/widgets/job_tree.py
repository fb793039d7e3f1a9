"""A thread's jobs, held in view above its composer."""

from collections.abc import Sequence

from textual.timer import Timer

from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.jobs import Job
from buzz_tui.widgets.job_rows import JobRows, branches
from buzz_tui.widgets.lines import Lines

_MAX_LINES = 16
_TICK_SECONDS = 0.5  # At one second, a late tick would skip a number.


class JobTree(Lines):
    """It asks for the lines that it needs, and fits itself into those that it is given."""

    def __init__(self, model: RelayState) -> None:
        super().__init__()
        self._model = model
        self._roots: Sequence[Job] = ()
        self._rows = JobRows(model, (), 0)
        self._ticker: Timer | None = None

    def show(self, roots: Sequence[Job]) -> None:
        self._roots = roots
        self.display = bool(roots)
        is_running = any(each.job.ending is None for each in branches(roots))
        if is_running and self._ticker is None:
            self._ticker = self.set_interval(_TICK_SECONDS, self._draw)
        elif self._ticker and not is_running:
            self._ticker.stop()
            self._ticker = None
        self._draw()

    def on_resize(self) -> None:
        self._draw()

    def _draw(self) -> None:
        if not (self._roots and self.size.width):
            self.paint([])
            return
        if not self._rows.is_of(self._roots, self.size.width):
            self._rows = JobRows(self._model, self._roots, self.size.width)
        lines = self._rows.fitted(_MAX_LINES)
        self.styles.height = len(lines)
        if len(lines) > self.size.height:
            lines = self._rows.fitted(self.size.height)
        self.paint([self.fill(self.strip_of(line)) for line in lines])
