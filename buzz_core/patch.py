"""Make and apply unified diffs. A hunk applies where it says, or not at all."""

import difflib
import re
from dataclasses import dataclass, field

from buzz_core.errors import InvalidInput
from buzz_core.merge import MAX_COMPARED_LINES, common_length

_CONTEXT_LINES = 3
_HEADER = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_REMEDY = "Read the text again, and make the patch with `diff -u`."


@dataclass
class _Hunk:
    start: int
    """The index of its first line in the old text."""
    sizes: tuple[int, int]
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    kept: list[tuple[int, int]] = field(default_factory=list)
    """Where each line of context is in `old` and in `new`. It keeps the line end that it has."""

    @property
    def is_whole(self) -> bool:
        return (len(self.old), len(self.new)) == self.sizes

    def add(self, mark: str, line: str) -> None:
        if mark == " ":
            self.kept.append((len(self.old), len(self.new)))
        for side in self._sides(mark):
            side.append(line)

    def drop_line_end(self, mark: str) -> None:
        for side in self._sides(mark):
            side[-1] = side[-1].removesuffix("\n")

    def _sides(self, mark: str) -> list[list[str]]:
        sides = {" ": [self.old, self.new], "-": [self.old], "+": [self.new]}
        return sides.get(mark, [])


def changes(old: str, new: str) -> str:
    """Return the hunks that turn one text into the other, for a person to read."""
    before, after = old.splitlines(), new.splitlines()
    if max(len(before), len(after)) > MAX_COMPARED_LINES:
        return "\n".join([*(f"-{line}" for line in before), *(f"+{line}" for line in after)])
    return "\n".join(list(difflib.unified_diff(before, after, lineterm=""))[2:])


def numbered_hunks(old: list[str], new: list[str]) -> list[str] | None:
    """Compare only the changed stretch, which takes quadratic time. `None` if it is too long."""
    same = common_length(old, new)
    same_at_end = common_length(old[same:][::-1], new[same:][::-1])
    skipped = max(same - _CONTEXT_LINES, 0)
    skipped_at_end = max(same_at_end - _CONTEXT_LINES, 0)
    old = old[skipped : len(old) - skipped_at_end]
    new = new[skipped : len(new) - skipped_at_end]
    if old and max(len(old), len(new)) > MAX_COMPARED_LINES:
        return None

    def renumbered(line: str) -> str:
        if not line.startswith("@@"):
            return line
        return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skipped), line)

    return list(map(renumbered, difflib.unified_diff(old, new, lineterm="")))[2:]


def apply(patch: str, text: str) -> str:
    lines = _LINE.findall(text)
    done = 0
    result: list[str] = []
    hunks = _hunks(patch)
    if not hunks:
        raise InvalidInput(f"The patch has no hunk that starts like “@@ -1,3 +1,4 @@”. {_REMEDY}")
    for hunk in hunks:
        end = hunk.start + len(hunk.old)
        if hunk.start < done or end > len(lines):
            raise InvalidInput(
                f"The hunk at line {hunk.start + 1} is out of order, or reaches past the text's "
                f"{len(lines)} lines. {_REMEDY}"
            )
        for number, wanted in enumerate(hunk.old, hunk.start):
            if wanted.rstrip("\r\n") != lines[number].rstrip("\r\n"):
                raise _mismatch(number + 1, wanted.rstrip("\r\n"), lines[number].rstrip("\r\n"))
        for old, new in hunk.kept:
            if lines[hunk.start + old].endswith("\r\n"):
                hunk.new[new] = lines[hunk.start + old]
        result += [*lines[done : hunk.start], *hunk.new]
        done = end
    result += lines[done:]
    # What was the last line may have had no end.
    return "".join([*(line.removesuffix("\n") + "\n" for line in result[:-1]), *result[-1:]])


def _hunks(patch: str) -> list[_Hunk]:
    hunks = []
    hunk, mark = None, "?"
    for line in patch.removesuffix("\n").split("\n"):
        if hunk and line.startswith("\\"):
            hunk.drop_line_end(mark)
        elif hunk and not hunk.is_whole:
            mark = line[:1] or " "  # Editors strip the space of an empty line.
            if mark not in " -+":
                raise _miscounted(hunk)
            hunk.add(mark, line[1:] + "\n")
        elif header := _HEADER.match(line):
            first, old_size, new_size = (int(number or 1) for number in header.groups())
            start = max(first - 1, 0) if old_size else first
            hunk = _Hunk(start, (old_size, new_size))
            hunks.append(hunk)
            mark = "?"
        elif hunk and line.startswith(("--- ", "diff ")):
            raise InvalidInput("The patch changes more than one file. Send one at a time.")
        elif hunk and line.strip():
            raise _miscounted(hunk)
    if hunk and not hunk.is_whole:
        raise _miscounted(hunk)
    return hunks


def _mismatch(number: int, wanted: str, found: str) -> InvalidInput:
    """Quote both around their first difference, with nothing in them left invisible."""
    pairs = enumerate(zip(wanted, found, strict=False))
    at = next((n for n, (x, y) in pairs if x != y), min(len(wanted), len(found)))
    start, end = max(at - 40, 0), at + 40

    def quoted(line: str) -> str:
        text = "".join(x if x.isprintable() else ascii(x)[1:-1] for x in line[start:end])
        text = re.sub(r"^ +| +$| {2,}", lambda spaces: "·" * len(spaces[0]), text)
        before = "…" if start > 0 else ""
        after = "…" if len(line) > end else ""
        return f"“{before}{text}{after}”"

    return InvalidInput(
        f"The patch has line {number} as {quoted(wanted)}, but it is {quoted(found)}. They differ "
        f"at column {at + 1}. Spaces count, and · is one. {_REMEDY}"
    )


def _miscounted(hunk: _Hunk) -> InvalidInput:
    return InvalidInput(
        f"The hunk at line {hunk.start + 1} does not have the {hunk.sizes[0]} old and "
        f"{hunk.sizes[1]} new lines that its header counts. {_REMEDY}"
    )
