"""Lines that are drawn only when they are asked for."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import overload

from rich.text import Text


class LazyLines(Sequence[Text]):
    @abstractmethod
    def line_at(self, y: int) -> Text: ...

    @overload
    def __getitem__(self, y: int) -> Text: ...
    @overload
    def __getitem__(self, y: slice) -> list[Text]: ...
    def __getitem__(self, y: int | slice) -> Text | list[Text]:
        if isinstance(y, slice):
            return [self.line_at(each) for each in range(len(self))[y]]
        return self.line_at(y)
