"""What differs between two snapshots: the files, and the diff."""

import io
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

import msgspec

from buzz_agents.checkouts import git
from buzz_agents.checkouts.snapshots import line_marks, trees
from buzz_core.local.git import GitFailed
from buzz_core.protocol.tasks import diffs
from buzz_core.protocol.tasks.records import MAX_LINE_MARKS, ChangedFile, FileStatus
from buzz_core.review.digest import DIFF_COMMAND

_COMPARE = ("diff-tree", "-r", "-M", "--full-index")
_EDITED_TEXT = re.compile(
    rb"^index ([0-9a-f]+)\.\.[0-9a-f]+( 100\d+)?\n--- (?!/dev/null).*\n\+\+\+ (?!/dev/null)",
    re.MULTILINE,
)
_ORIGINALS_BYTES = 4 * 2**20
_STATUSES = {b"A": FileStatus.ADDED, b"D": FileStatus.DELETED, b"R": FileStatus.RENAMED}


class Changes(msgspec.Struct, frozen=True):
    files: tuple[ChangedFile, ...]
    diff: bytes | None
    """`None` if it is over `diffs.MAX_BYTES`."""
    undo: str
    """The label of the step that undo would take back, if there is one."""
    redo: str
    branch: str
    tree: str


class _ComparedFile(NamedTuple):
    file: ChangedFile
    ids: tuple[bytes, bytes]


def between(reading: git.Git, old: str, new: str) -> tuple[tuple[ChangedFile, ...], bytes | None]:
    if old == new:
        return (), b""
    with _explaining_losses(reading, old, new):
        compared = list(_compared(reading.run(*_COMPARE, "--raw", "--numstat", "-z", old, new)))
        diff = reading.first_bytes(diffs.MAX_BYTES, *DIFF_COMMAND, old, new)
        if is_too_large := len(diff) > diffs.MAX_BYTES:
            only_edits = (*_COMPARE, "--patch", "--diff-filter=MR", old, new)
            diff = reading.first_bytes(diffs.MAX_BYTES, *only_edits)
        if len(diff) > diffs.MAX_BYTES:
            diff = diff.rpartition(b"\ndiff --git ")[0]
        marks = _marks(reading, compared, diff)
    files = (
        msgspec.structs.replace(x.file, line_marks=marks.get(n, "")) for n, x in enumerate(compared)
    )
    return tuple(files), None if is_too_large else diff


def diff_of(reading: git.Git, old: str, new: str) -> Iterator[bytes]:
    trees.check_contents(reading, old, new)  # Or half a diff would be written.
    return reading.chunks(*DIFF_COMMAND, old, new)


def edited_in(diff: bytes) -> list[bytes]:
    """Return the ids that the text files which it edits had before."""
    return sorted({match[1] for match in _EDITED_TEXT.finditer(diff)})


def originals(reading: git.Git, ids: list[bytes]) -> dict[str, str]:
    """For a reviewer to read around the changes. The smallest are taken first."""
    listing = reading.run("cat-file", "--batch-check", given=b"\n".join([*ids, b""]))
    found = (line.split() for line in listing.splitlines())
    by_size = sorted((int(words[2]), words[0]) for words in found if words[1] == b"blob")
    totals = accumulate(size for size, _ in by_size)
    taken = [x for x, total in zip(by_size, totals, strict=True) if total <= _ORIGINALS_BYTES]
    wanted = b"".join(id_ + b"\n" for _, id_ in taken)
    batch, texts = io.BytesIO(reading.run("cat-file", "--batch", given=wanted)), {}
    for size, id_ in taken:
        batch.readline()
        texts[id_.decode()] = batch.read(size + 1)[:size].decode(errors="replace")
    return texts


@contextmanager
def _explaining_losses(reading: git.Git, old: str, new: str) -> Iterator[None]:
    try:
        yield
    except GitFailed:
        trees.check_contents(reading, old, new)
        raise


def _compared(listing: bytes) -> Iterator[_ComparedFile]:
    """It lists each file with its ids, and then each again with its counts of lines."""
    words = iter(git.names_in(listing))
    raw: deque[tuple[bytes, bytes, bytes, tuple[bytes, bytes]]] = deque()
    for word in words:
        if word.startswith(b":"):
            *_, old, new, letter = word.split()
            old_name = next(words) if letter.startswith(b"R") else b""
            raw.append((letter[:1], old_name, next(words), (old, new)))
            continue
        (letter, old_name, name, ids), (added, removed, _) = raw.popleft(), word.split(b"\t", 2)
        if old_name:
            next(words), next(words)
        is_binary = added == b"-"
        counts = (0, 0) if is_binary else (int(added), int(removed))
        status = _STATUSES.get(letter, FileStatus.MODIFIED)
        file = ChangedFile(git.shown(name), status, *counts, git.shown(old_name), is_binary)
        yield _ComparedFile(file, ids)


def _marks(reading: git.Git, compared: list[_ComparedFile], diff: bytes) -> dict[int, str]:
    sections, left = line_marks.sections(diff), MAX_LINE_MARKS
    touched = {}
    for number, (file, ids) in enumerate(compared):
        if file.status in (FileStatus.MODIFIED, FileStatus.RENAMED) and file.removed <= left:
            found = line_marks.touches(sections.get(ids, b""))
            if 0 < len(found) <= left:
                touched[number] = found
                left -= len(found)
    if not touched:
        return {}
    wanted = b"".join(compared[number].ids[0] + b"\n" for number in touched)
    batch = io.BytesIO(reading.first_bytes(diffs.MAX_BYTES, "cat-file", "--batch", given=wanted))
    marks = {}
    for number, found in touched.items():
        if not (header := batch.readline()).endswith(b"\n"):
            break
        size = int(header.split()[2])
        if len(original := batch.read(size + 1)) > size:
            marks[number] = line_marks.marks(original, found)
    return marks
