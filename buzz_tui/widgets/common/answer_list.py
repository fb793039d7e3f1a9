"""The answers to a question, each whole with its note. None is chosen until the user chooses."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from rich.style import Style
from rich.table import Table
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.widgets import OptionList

from buzz_core.protocol.agents.sessions import OptionValue
from buzz_core.text import one_line
from buzz_tui.theme import palette
from buzz_tui.widgets.common.choice import Choice


class AnswerList(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "select"),
        Binding("enter", "confirm"),
        Binding("j", "cursor_down"),
        Binding("k", "cursor_up"),
    ]

    def __init__(
        self, values: Sequence[OptionValue], chosen: Iterable[str], *, is_single: bool
    ) -> None:
        self._values, self._is_single = values, is_single
        self._chosen = set(chosen)
        super().__init__(*map(self._row, values), compact=True)
        self.highlighted = next((n for n, x in enumerate(values) if x.value in self._chosen), 0)

    @property
    def chosen(self) -> list[str]:
        return [each.value for each in self._values if each.value in self._chosen]

    def action_confirm(self) -> None:
        if self._is_single:
            self._choose({self._values[self.highlighted or 0].value})
        self.post_message(Choice.Confirmed())

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        one = {self._values[event.option_index].value}
        self._choose(one - self._chosen if self._is_single else one ^ self._chosen)

    def _choose(self, chosen: set[str]) -> None:
        self._chosen = chosen
        for index, value in enumerate(self._values):
            self.replace_option_prompt_at_index(index, self._row(value))

    def _row(self, value: OptionValue) -> Table:
        is_on, colors = value.value in self._chosen, palette()
        mark = ("○●" if self._is_single else "□■")[is_on]
        words = Text.assemble(
            (one_line(value.name, 500), Style(bold=is_on)),
            (f"  {one_line(value.note, 1000)}", colors.quiet + Style(bold=False)),
        )
        row = Table.grid(padding=(0, 1))
        row.add_column(width=1)
        row.add_column(overflow="fold")
        row.add_row(Text(mark, colors.accent if is_on else colors.quiet), words)
        return row
