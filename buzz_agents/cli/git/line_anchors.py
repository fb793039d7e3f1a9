"""Turn --file, --line and --old into the lines of a change that a comment is on."""

import re

from buzz_core.client.api.file_diffs import FileDiff
from buzz_core.client.api.review import ChangeSet
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.protocol.reviews import Anchor
from buzz_core.text import one_line

_LINES = re.compile(r"\s*([1-9][0-9]{0,8})(?:\s*-\s*([1-9][0-9]{0,8}))?\s*")
_DIFF_BYTES = 8 * 2**20


async def anchor_in(changes: ChangeSet, path: str, lines: str, *, is_old: bool) -> Anchor:
    if not (match := _LINES.fullmatch(lines)) or int(match[2] or match[1]) < int(match[1]):
        raise InvalidInput("--line is a number, or a range such as 7-9.")
    first, last = int(match[1]), int(match[2] or match[1])
    path = path.removeprefix("./")
    if (file := next((each for each in changes.files if each.path == path), None)) is None:
        raise NotFound(
            f"It does not change {one_line(path, 80)}. Give the path from the repository's root."
        )
    shown = await FileDiff.read(changes, file, _DIFF_BYTES)
    whole = await shown.whole_file()
    rows = whole or shown.rows
    texts = [x.text for x in rows if first <= (x.old if is_old else x.new) <= last]
    if len(texts) != last - first + 1:
        where = one_line(path, 80) if whole else f"The diff of {one_line(path, 80)}"
        raise InvalidInput(f"{where} has no line {lines.strip()}. Check the number.")
    return shown.lines.anchor(first, texts, is_old=is_old)
