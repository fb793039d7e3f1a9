"""A terminal's bytes as Textual's events. No bytes are an error, and a paste is only ever text.

Textual's own parser raises on some sequences, and types out as keys those inside a paste.
"""

import codecs
import re
from collections.abc import Iterator

from textual import constants, events
from textual._xterm_parser import BRACKETED_PASTE_END, BRACKETED_PASTE_START, XTermParser
from textual.message import Message

from buzz_core.text import printable
from buzz_tui import line_breaks
from buzz_tui.drawing import backlog

_ESCAPE = "\x1b"
_SEQUENCE = re.compile(
    r"\x1b\[(?:M[^\x00-\x1f]{3}|\[[A-E]|\d+\$|[0-?]*[ -/]*[@-~])"  # Mice, Linux, rxvt, the rest.
    r"|\x1bO[ -~]|\x1b\[[0-?]+|\x1b[^\x1b]|\r\n|.",
    re.DOTALL,
)
_UNFINISHED = re.compile(r"\x1b(?:O|\[(?:M[^\x00-\x1f]{0,2}|\[|[0-?]{0,999}|\?[\d;]{1,20}\$))?\Z")
_MAX_SEQUENCE_CHARACTERS = 32
"""Textual types out a longer one."""
_MAX_SIDE_CELLS = 2000
_SLOW_LINK_SECONDS = 1.0
_WAYS_OUT = ("\x03", "\x11")
"""ctrl+c and ctrl+q, for a paste whose end never comes."""
_AS_LATIN = "buzz-as-latin"


def _as_latin(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_LATIN, _as_latin)


class TerminalCaughtUp(events.Event):
    """It has answered the oldest question that `TerminalBacklog` asked."""


class InputParser:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(_AS_LATIN)
        self._sequences = _SequenceParser()
        self._unread = ""
        self._pasted: list[str] | None = None
        self._has_paused = False

    @property
    def patience(self) -> float:
        """How many seconds of silence should pass before `pause` is called."""
        is_key = self._unread in (_ESCAPE, f"{_ESCAPE}[", f"{_ESCAPE}O")
        return constants.ESCAPE_DELAY if is_key else _SLOW_LINK_SECONDS

    def feed(self, data: bytes) -> list[Message]:
        text = self._decoder.decode(data)
        if self._pasted is None and text == "\r\n":  # Some terminals send this for enter.
            text = "\r"
        elif self._pasted is not None and self._has_paused and _is_way_out(text):
            text = BRACKETED_PASTE_END + text
        self._has_paused = False
        return list(self._read(text, is_whole=False))

    def pause(self) -> list[Message]:
        """Nothing more has come, so what looked like a start is all there is."""
        self._has_paused = True
        if self._pasted is not None:
            return []
        return list(self._read(self._decoder.decode(b"", final=True), is_whole=True))

    def _read(self, text: str, is_whole: bool) -> Iterator[Message]:
        self._unread += text
        while self._unread:
            if self._pasted is not None:
                text, end, self._unread = self._unread.partition(BRACKETED_PASTE_END)
                if not end:  # Its last characters may be the start of the end.
                    kept = -len(BRACKETED_PASTE_END)
                    text, self._unread = text[:kept], text[kept:]
                    self._pasted.append(text)
                    return
                yield events.Paste(_cleaned("".join(self._pasted) + text))
                self._pasted = None
            elif _UNFINISHED.match(self._unread) and not is_whole:
                return
            elif match := _SEQUENCE.match(self._unread):
                self._unread = self._unread[match.end() :]
                yield from self._events(match[0])

    def _events(self, sequence: str) -> list[Message]:
        if sequence == BRACKETED_PASTE_START:
            self._pasted = []
            return []
        if sequence == backlog.ANSWER:
            return [TerminalCaughtUp()]
        sequence = line_breaks.as_csi_u(sequence)
        if key := line_breaks.key_of(sequence):
            return [events.Key(key, None)]
        try:
            return self._sequences.events_of(sequence)
        except (ValueError, ArithmeticError):  # A number in it is out of range.
            self._sequences.restart()
            return []


class _SequenceParser(XTermParser):
    """Textual's parser, given one whole sequence at a time."""

    def events_of(self, sequence: str) -> list[Message]:
        if len(sequence) > _MAX_SEQUENCE_CHARACTERS:  # An input method sends a phrase as one key.
            return [*self._sequence_to_key_events(sequence)] if sequence.endswith("u") else []
        found = list(self.feed(sequence))
        if self._timeout_time is not None:
            self._timeout_time = 0
            as_keys = list(self.tick())
            found += as_keys if len(sequence) <= 2 else []  # Escape, or a key with alt.
        return [each for each in found if _is_possible(each)]

    def restart(self) -> None:
        self.mouse_pixels = False
        self._gen = self.parse(self._tokens.append)
        self._awaiting = next(self._gen)


def _is_possible(event: Message) -> bool:
    if not isinstance(event, events.Resize):
        return True
    return min(event.size) > 0 and max(event.size) <= _MAX_SIDE_CELLS


def _is_way_out(text: str) -> bool:
    return line_breaks.as_text(text) in _WAYS_OUT


def _cleaned(pasted: str) -> str:
    text = line_breaks.as_text(pasted.replace(BRACKETED_PASTE_START, ""))
    return printable(text.replace("\0", ""))
