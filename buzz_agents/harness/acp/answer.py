"""Put a runtime's answer together from its chunks, however it splits, labels and orders them."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

_MAX_CHARACTERS = 1_000_000
_MAX_PICTURES = 10
_FEW_MESSAGES = 3
_REPEAT_CHARACTERS = 100
"""Claude Code sends a command's output twice. A short repeat may be meant."""
_THINK = r"(?:think|thinking|thought)"
_CUT = "\n\n(Cut short: my answer was over a million characters.)"
_LEADING_THOUGHT = re.compile(
    rf"\A\s*<({_THINK})>(?:.*?</\1>|(?![ ]).*)"
    # Some providers' templates open the block themselves, so that only its end reaches us.
    rf"""|\A(?:(?!<{_THINK}>)[^`~])*?(?:(?<=[^\s"'(])</{_THINK}>|</{_THINK}>\n)""",
    re.DOTALL,
)
_FENCE = re.compile(r"[ \t]*(?:```|~~~)")
_THOUGHT_LINE = re.compile(rf"[ \t]*<({_THINK})>")


class InlinePicture(NamedTuple):
    base64: str
    type: str


@dataclass
class AnswerChunks:
    pictures: list[InlinePicture] = field(default_factory=list)
    _chunks: list[tuple[int, str | None, str]] = field(default_factory=list)
    """Each with the number of the passage and of the message that it belongs to."""
    _passage: int = 0
    _characters: int = 0
    _cut_passage: int | None = None

    def add(self, content: object, message_id: str | None) -> None:
        match content:
            case list(blocks):
                for block in blocks[:1000]:
                    self.add(block if isinstance(block, dict) else None, message_id)
            case {"type": "image", "data": str(data), "mimeType": str(type_)} if data:
                self.pictures = [*self.pictures, InlinePicture(data, type_)][-_MAX_PICTURES:]
            case str(text) | {"text": str(text)} | {"resource": {"text": str(text)}}:
                self._add_text(text, message_id)
            case {"uri": str(uri)}:
                self._add_text(f"<{uri}>", message_id)

    def extend(self, later: "AnswerChunks") -> None:
        """Take the chunks that came after the turn had ended."""
        for _, message_id, text in later._chunks:
            self._add_text(text, message_id)
        self.pictures += later.pictures

    def break_passage(self) -> None:
        """What came before a tool call is narration, unless nothing comes after it."""
        self._passage += 1

    def end_paragraph(self) -> None:
        if self._chunks and self._chunks[-1][0] == self._passage:
            _, message_id, last = self._chunks[-1]
            if not last.endswith("\n\n"):
                self._add_text("\n\n", message_id)

    def discard_passage(self) -> None:
        self._chunks = [each for each in self._chunks if each[0] != self._passage]

    @property
    def passage(self) -> int:
        return self._passage

    @property
    def text(self) -> str:
        passages = self._passages()
        last = self._passage if self.pictures else max(passages, default=0)
        return passages.get(last, "") + (_CUT if last == self._cut_passage else "")

    @property
    def is_one_piece(self) -> bool:
        """A model's words come in several, and a runtime's own in one."""
        return sum(each[0] == self._passage for each in self._chunks) == 1

    @property
    def is_narration(self) -> bool:
        return self._passage not in self._passages()

    def _add_text(self, text: str, message_id: str | None) -> None:
        is_over = self._characters + len(text) > _MAX_CHARACTERS
        if is_over and self._chunks and self._chunks[0][0] != self._passage:  # Narration gives way.
            self._chunks = [each for each in self._chunks if each[0] == self._passage]
            self._characters = sum(len(each[2]) for each in self._chunks)
        kept = text[: _MAX_CHARACTERS - self._characters]
        if kept != text:
            self._cut_passage = self._passage
        if kept:
            self._chunks.append((self._passage, message_id, kept))
            self._characters += len(kept)

    def _passages(self) -> dict[int, str]:
        grouped: defaultdict[int, dict[str | None, list[str]]] = defaultdict(dict)
        for passage, message_id, text in self._chunks:
            messages = grouped[passage]
            message_id = message_id or next(reversed(messages), None)
            messages.setdefault(message_id, []).append(text)
        joined = {number: _cleaned(_joined([*x.values()])) for number, x in grouped.items()}
        return {number: text for number, text in joined.items() if text}


def _joined(messages: list[list[str]]) -> str:
    """A blank line parts two messages. Some runtimes give every chunk an id, even within a word."""
    if len(messages) > _FEW_MESSAGES and all(len(chunks) == 1 for chunks in messages):
        return "".join(chunks[0] for chunks in messages)
    parts: list[str] = []
    previous, fences = "", 0
    for message in map("".join, messages):
        if message == previous and len(message) >= _REPEAT_CHARACTERS:
            continue
        is_whole = previous.rstrip(" ").endswith((".", "!", "?", ":", "```", "|"))
        is_new = is_whole and message[:1].isupper() and fences % 2 == 0
        parts.append(f"\n\n{message}" if is_new else message)
        previous, fences = message, fences + message.count("```")
    return "".join(parts)


def _cleaned(text: str) -> str:
    # JavaScript's runtimes may split a character between two chunks.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _without_thoughts(_LEADING_THOUGHT.sub("", text, 1)).replace("\0", "\ufffd").strip()


def _without_thoughts(text: str) -> str:
    """Leave out each block that starts a line outside code, and is closed."""
    kept: list[str] = []
    at, is_in_code = 0, False
    last_end = text.rfind("</t")
    while at < len(text):
        opening = None if is_in_code or at > last_end else _THOUGHT_LINE.match(text, at)
        if opening:
            closing = f"</{opening[1]}>"
            if (end := text.find(closing, at)) >= 0:
                at = end + len(closing)
                continue
            last_end = -1
        is_in_code ^= _FENCE.match(text, at) is not None
        end = text.find("\n", at) + 1 or len(text)
        kept.append(text[at:end])
        at = end
    return "".join(kept)
