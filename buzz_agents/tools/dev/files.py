"""Read and edit text files. A model sees and writes LF, whatever the file has."""

import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path

from buzz_core import patch
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.local.files import replacing, writing
from buzz_core.merge import common_length
from buzz_core.text import counted, one_line

MAX_FILE_BYTES = 10 * 2**20
MAX_STRING_BYTES = 2**20
DEFAULT_LINES = 2000
_SHOWN_CHARACTERS = 48_000
_LINE_CHARACTERS = 2000
_BOM = "\ufeff"
_editing = threading.Lock()
"""Calls run in parallel, and two edits of one file must not undo each other."""


def folder(workdir: str | None) -> Path:
    path = resolve(".", workdir)
    if not os.path.isdir(path):  # noqa: PTH112 - `Path.is_dir` raises for a name that is too long
        raise NotFound(f"There is no folder {one_line(workdir or '.')}. Check workdir.")
    return path


def resolve(path: str, workdir: str | None) -> Path:
    if "\0" in path + (workdir or ""):
        raise InvalidInput("A path cannot hold NUL. Check it.")
    return Path(*map(os.path.expanduser, (workdir or ".", path)))


def read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        if path.exists() and not path.is_file():  # A pipe or a device could block for ever.
            raise InvalidInput(f"{path} is not a plain file. List a folder with `ls` or `tree`.")
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise NotFound(
            f"Cannot read {one_line(str(path))}: {error.strerror}. Check the path."
        ) from None
    if len(data) > max_bytes:
        raise InvalidInput(f"{path} is over {max_bytes // 2**20} MB. Work on it in the shell.")
    return data


def read(path: Path, offset: int, limit: int | None) -> str:
    lines = _lines(_read_text(path).removeprefix(_BOM))
    if not lines:
        return f"{path} is empty."
    if offset >= len(lines):
        raise InvalidInput(f"{path} has {counted(len(lines), 'line')}. Give a smaller offset.")
    shown = []
    room = _SHOWN_CHARACTERS
    for number, line in enumerate(lines[offset : offset + (limit or DEFAULT_LINES)], offset + 1):
        if len(line) > _LINE_CHARACTERS:
            line = f"{line[:_LINE_CHARACTERS]}[… the line has {len(line):,} characters]"
        shown.append(f"{number}:{line}")
        room -= len(shown[-1].encode()) + 1
        if room < 0:
            break
    end = offset + len(shown)
    if end < len(lines):
        shown.append(f"[To go on, give offset {end}.]")
    return "\n".join([f"{path} (lines {offset + 1}-{end} of {len(lines)})", *shown])


def edit(path: Path, old: str, new: str, replace_all: bool) -> str:
    if max(len(old.encode()), len(new.encode())) > MAX_STRING_BYTES:
        raise InvalidInput("old_str and new_str may be 1 MB each. Make several smaller edits.")
    if old == new:
        raise InvalidInput("old_str and new_str are the same, so nothing would change.")
    with _editing:
        if old:
            before, after, count = _replaced(path, old, new, replace_all)
            done = f"Replaced {counted(count, 'occurrence')} in"
        else:
            _prepare_new_file(path)
            before, after, done = "", new, "Created"
        with replacing(path) as file:
            file.write(after.encode())
    diff = "\n".join([f"--- {path}", f"+++ {path}", *_hunks(_lines(before), _lines(after))])
    if len(diff) > _SHOWN_CHARACTERS:
        diff = f"{diff[:_SHOWN_CHARACTERS]}\n[The diff is cut here.]"
    return f"{done} {path}.\n{diff}"


def _prepare_new_file(path: Path) -> None:
    if os.path.lexists(path) and _read_text(path):
        raise InvalidInput(f"{path} exists. Give the text to replace in old_str.")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)


def _replaced(path: Path, old: str, new: str, replace_all: bool) -> tuple[str, str, int]:
    text = _read_text(path)
    if not os.access(path, os.W_OK):  # Replacing it would need only its folder's permission.
        raise InvalidInput(f"{path} is read-only. Change its mode first, if you may.")
    old = old.replace("\r\n", "\n")
    new = new.replace("\r\n", "\n")
    plain = text.replace("\r\n", "\n")
    count = plain.count(old)
    if count == 0:
        raise InvalidInput(
            f"old_str is not in {path}. Read the file again, and copy the text exactly, with its "
            "spaces and without the line numbers."
        )
    if not replace_all and plain.find(old, plain.find(old) + 1) >= 0:
        raise InvalidInput(
            f"old_str is in {path} {max(count, 2)} times. Add more lines, or set replace_all."
        )
    if len(plain) + count * (len(new) - len(old)) > MAX_FILE_BYTES:
        raise InvalidInput("The result would be over 10 MB. Work on it in the shell.")
    return text, "".join(_spliced(text, plain.split(old), old, new)), count


def _spliced(text: str, kept: list[str], old: str, new: str) -> Iterator[str]:
    """Keep the unchanged text byte for byte, and give new lines the replaced line's ending."""
    usual = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
    start = 0
    for part in kept[:-1]:
        middle = _end_of(text, start, part)
        end = _end_of(text, middle, old)
        ending = re.search("\r?\n", text[middle : end + _LINE_CHARACTERS])
        yield from (text[start:middle], new.replace("\n", ending[0] if ending else usual))
        start = end
    yield text[start:]


def _end_of(text: str, start: int, plain: str) -> int:
    """Return where a stretch ends in the file, given that stretch with LF for CRLF."""
    *whole, last = plain.split("\n")
    for _ in whole:
        start = text.index("\n", start) + 1
    return start + len(last)


def _hunks(old: list[str], new: list[str]) -> list[str]:
    if (hunks := patch.numbered_hunks(old, new)) is not None:
        return hunks
    first = common_length(old, new) + 1
    return [f"[The changes from line {first} on span too many lines to show.]"]


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _read_text(path: Path) -> str:
    try:
        text = read_bytes(path, MAX_FILE_BYTES).decode()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InvalidInput(
            f"{path} is not UTF-8 text. For a picture use view_image, and for anything else the "
            "shell: file, iconv or xxd."
        )
    return text
