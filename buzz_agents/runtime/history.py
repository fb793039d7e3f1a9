"""A conversation with a model, in no provider's form."""

from collections.abc import Iterable
from typing import Any

import msgspec

_BYTES_PER_TOKEN = 4
_TOKENS_PER_PICTURE = 1600
_AFTER = "after"
"""In a thought that did not come first: how many characters and calls came before it."""


class Picture(msgspec.Struct):
    type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.type};base64,{self.base64}"


class Call(msgspec.Struct):
    id: str = ""
    name: str = ""
    arguments: str = ""
    """As the model wrote them, which need not be JSON."""
    extra: Any = None
    """What the provider wants to see again with this call."""

    def parsed(self) -> dict[str, Any] | None:
        try:
            return msgspec.json.decode(self.arguments.strip() or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError):
            return None

    @property
    def valid_json(self) -> str:
        """Providers refuse a history that holds a malformed call, even their own."""
        return self.arguments if self.parsed() else "{}"


class Prompt(msgspec.Struct, tag="prompt"):
    text: str
    pictures: list[Picture] = []


class Reply(msgspec.Struct, tag="reply"):
    text: str = ""
    calls: list[Call] = []
    reasoning: list[dict[str, Any]] = []
    """Signed or encrypted by one model, which needs it back to go on."""
    phase: str = ""
    """Whether an OpenAI model meant its text as commentary or as its answer."""

    def add_thought(self, thought: dict[str, Any]) -> None:
        place = [len(self.text), len(self.calls)]
        self.reasoning.append(thought | {_AFTER: place} if any(place) else thought)

    def parts(self) -> list[dict[str, Any] | str | Call]:
        """Providers refuse a thought that has moved, or that nothing follows."""
        parts: list[dict[str, Any] | str | Call] = []
        said = called = 0
        for thought in map(dict, self.reasoning):
            text_end, calls_end = thought.pop(_AFTER, (0, 0))
            parts += [*_if_any(self.text[said:text_end]), *self.calls[called:calls_end], thought]
            said, called = text_end, calls_end
        parts += [*_if_any(self.text[said:]), *self.calls[called:]]
        while parts and isinstance(parts[-1], dict):
            parts.pop()
        return parts


class Result(msgspec.Struct, tag="result"):
    call_id: str
    text: str
    is_error: bool = False
    pictures: list[Picture] = []


Entry = Prompt | Reply | Result


def _if_any(text: str) -> list[str]:
    return [text] if text.strip() else []


def size_of(entries: Iterable[Entry]) -> int:
    return sum(len(msgspec.json.encode(entry)) for entry in entries)


def tokens_in(entries: Iterable[Entry]) -> int:
    """An estimate, for what the provider has not counted yet."""
    total = 0
    for entry in entries:
        total += len(entry.text.encode()) // _BYTES_PER_TOKEN + 4
        if isinstance(entry, Reply):
            total += sum(len(call.arguments) for call in entry.calls) // _BYTES_PER_TOKEN
        else:
            total += _TOKENS_PER_PICTURE * len(entry.pictures)
    return total


def drop_pictures(entries: Iterable[Entry]) -> bool:
    """Return whether there were any."""
    holders = [x for x in entries if not isinstance(x, Reply) and x.pictures]
    for entry in holders:
        entry.pictures = []
        entry.text += "\n[A picture was here, but the model's provider refused it.]"
    return bool(holders)


def drop_reasoning(entries: Iterable[Entry]) -> bool:
    """Return whether there was any."""
    holders = [entry for entry in entries if isinstance(entry, Reply) and entry.reasoning]
    for entry in holders:
        entry.reasoning = []
    return bool(holders)


def mended(text: str) -> str:
    """Join the halves of a character that came apart in a stream, and replace a lone one."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clipped(text: str, limit: int) -> str:
    """Keep at most about `limit` bytes: the start, and the end, where errors tend to be."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    start, end = (
        part.decode(errors="ignore")
        for part in (data[: limit // 2], data[len(data) - limit // 2 :])
    )
    return f"{start}\n[… {len(data) - limit:,} bytes are left out here …]\n{end}"
