"""A tool's output as plain text of a bounded size: its start and its end."""

import re
from collections import deque

from buzz_agents.harness.activity.secrets import SecretFilter
from buzz_core import json_text
from buzz_core.text import printable

USUAL_BYTES = 3000
FAILURE_BYTES = 16_000

_HEAD_CHARACTERS, _TAIL_CHARACTERS = 16_000, 32_000
"""Well over what is shown, since colours and progress bars go."""
_LONGEST_SECRET = 4000
_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*(?:[@-~]|\Z)|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~]?)"
    r"|[\x07\x0e\x0f]"
)
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_OVERSTRUCK = re.compile("[^\x08\n]?\x08")
_WORD = re.compile(rf"\S{{0,{_LONGEST_SECRET}}}")
_GAP = "… left out …"


class BoundedOutput:
    def __init__(self, text: str = "") -> None:
        self._head = ""
        self._tail: deque[str] = deque()
        self._tail_characters = 0
        self._has_gap = False
        self.add(text)

    def __bool__(self) -> bool:
        return bool(self._head)

    def add(self, text: str) -> None:
        room = _HEAD_CHARACTERS - len(self._head)
        self._head += text[:room]
        if len(text) <= room:
            return
        self._has_gap |= len(text) - room > _TAIL_CHARACTERS
        self._tail.append(text[max(room, len(text) - _TAIL_CHARACTERS) :])
        self._tail_characters += len(self._tail[-1])
        while self._tail_characters - len(self._tail[0]) >= _TAIL_CHARACTERS:
            self._tail_characters -= len(self._tail.popleft())
            self._has_gap = True

    @property
    def text(self) -> str:
        """Without what a terminal would not show."""
        head, tail = self._head, "".join(self._tail)
        if not self._has_gap:
            return _plain(head + tail)
        head, tail = _without_cut_words(head, tail)
        return f"{_plain(head)}\n{_GAP}\n{_plain(tail)}"


def shown(text: str, secrets: SecretFilter, most_bytes: int) -> str:
    return shortened(BoundedOutput(text).text, secrets, most_bytes)


def line(text: str, secrets: SecretFilter, most_bytes: int) -> str:
    whole = " ".join(secrets.removed_from(BoundedOutput(text).text).split())
    start = start_of(whole, most_bytes)
    return whole if start == whole else f"{start}…"


def shortened(text: str, secrets: SecretFilter, most_bytes: int) -> str:
    """Leave out its middle. Most is kept of the end, which is where a failure is explained."""
    if len(text) > 2 * (reach := most_bytes + _LONGEST_SECRET):  # The search for them is slow.
        text = f"\n{_GAP}\n".join(_without_cut_words(text[:reach], text[-reach:]))
    text = secrets.removed_from(text)
    if len(text) <= most_bytes and size_of(text) <= most_bytes:
        return text
    room = most_bytes - size_of(f"\n{_GAP}\n")
    if room <= 0:
        return ""
    head = start_of(text, room // 4)
    tail = start_of(text[-room:][::-1], room - size_of(head))[::-1]
    return f"{head}\n{_GAP}\n{tail}"


def start_of(text: str, most_bytes: int) -> str:
    """It ends with a whole line, unless that would lose half of it."""
    start = text[:most_bytes]
    while start and (size := size_of(start)) > most_bytes:
        start = start[: len(start) * most_bytes // size]
    end = start.rfind("\n")
    return start[:end] if start != text and end > len(start) // 2 else start


def size_of(value: object) -> int:
    """In a page, where a quote takes two bytes and an emoji four."""
    return len(json_text.encode(value).encode())


def whole_characters(text: str) -> str:
    """JavaScript's runtimes may split one between two chunks, or cut one in half."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _without_cut_words(head: str, tail: str) -> tuple[str, str]:
    """A word at a gap may be half a secret."""
    return _WORD.sub("", head[::-1], 1)[::-1], _WORD.sub("", tail, 1)


def _plain(text: str) -> str:
    text = whole_characters(text)
    if "\x1b" in text or "\x07" in text:
        text = _ESCAPE.sub("", _TO_FIRST_COLUMN.sub("\r", text))
    if "\x08" in text:
        text = _OVERSTRUCK.sub("", text)
    # Gemini CLI fills each line with spaces.
    text = "\n".join(x.rstrip("\r").rpartition("\r")[2].rstrip(" ") for x in text.split("\n"))
    return printable(text).rstrip().lstrip("\n")
