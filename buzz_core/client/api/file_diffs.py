"""One changed file's diff as rows, and the lines around it."""

import asyncio
import re
from functools import cached_property
from typing import Self

from buzz_core.client.api.review import ChangedFile, ChangeSet
from buzz_core.diff_rows import DiffRow, lines_of, rows_of
from buzz_core.review import versions
from buzz_core.review.anchors import FileLines

_OLD_ID = re.compile(r"^index ([0-9a-f]{40,64})\.\.", re.MULTILINE)
_AT_ONCE_CHARACTERS = 20_000


class FileDiff:
    def __init__(self, changes: ChangeSet, file: ChangedFile, text: str, *, is_cut: bool) -> None:
        self.file, self.is_cut, self._changes = file, is_cut and not file.is_binary, changes
        self.rows = list(rows_of(text))
        found = _OLD_ID.search(text.partition("\n@@")[0])
        self.old_id = found[1] if found else ""
        self._original: list[str] | None = None

    @classmethod
    async def read(cls, changes: ChangeSet, file: ChangedFile, max_bytes: int) -> Self:
        text, is_cut = await file.diff(max_bytes)
        if len(text) < _AT_ONCE_CHARACTERS:
            return cls(changes, file, text, is_cut=is_cut)
        return await asyncio.to_thread(cls, changes, file, text, is_cut=is_cut)

    @cached_property
    def lines(self) -> FileLines:
        return FileLines(self.file.path, self.rows)

    async def original(self) -> list[str] | None:
        """Return `None` if the diff is all that there is of it."""
        fetch, has_one = self._changes.original, self.old_id.strip("0") and not self.is_cut
        if self._original is None and fetch and has_one:
            text = await fetch(self.old_id)
            self._original = None if text is None else lines_of(text)
        return self._original

    async def whole_file(self) -> list[DiffRow] | None:
        original = await self.original()
        return None if original is None else list(versions.whole_file(self.rows, original))
