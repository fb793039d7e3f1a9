"""A conversation with a model, in a form that is the same for every provider.

Sessions are stored in this form, so field names and tags must not change.
"""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

# Ids, numbers and other scripts take several times the tokens that English does for its length.
_TOKEN = re.compile(r" ?(?:[A-Z]?[a-z]{1,8}|[A-Z]{1,3}|[!-/:-@\[-`{-~]{1,3})|\s{1,16}|.")
_TOKENS_PER_PICTURE = 1600
_AFTER = "after"
"""A thought's key for how many characters and calls came before it, if any did."""


class InlineImage(msgspec.Struct):
    type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.type};base64,{self.base64}"


class FunctionCall(msgspec.Struct):
    id: str = ""
    name: str = ""
    arguments: str = ""
    """As the model wrote them, which need not be JSON."""
    extra: Any = None
    """Opaque data that the provider needs back with this call."""

    def parsed(self) -> dict[str, Any] | None:
        try:
            return msgspec.json.decode(self.arguments.strip() or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError):
            return None

    @property
    def valid_json(self) -> str:
        """Providers refuse a history that holds a malformed call, even their own."""
        return self.arguments if self.parsed() else "{}"


class UserMessage(msgspec.Struct, tag="prompt"):
    text: str
    pictures: list[InlineImage] = []


class AssistantMessage(msgspec.Struct, tag="reply"):
    text: str = ""
    calls: list[FunctionCall] = []
    reasoning: list[dict[str, Any]] = []
    """Signed or encrypted by one model, which needs it back to go on."""
    phase: str = ""
    """Whether an OpenAI model meant its text as commentary or as its answer."""
    reasoning_content: str = ""
    """Plain thoughts, from a server that sent them under this name."""

    def add_thought(self, thought: dict[str, Any]) -> None:
        place = [len(self.text), len(self.calls)]
        self.reasoning.append(thought | {_AFTER: place} if any(place) else thought)

    def parts(self) -> list[dict[str, Any] | str | FunctionCall]:
        """Return thoughts, text and calls in their original order, with no thought at the end.

        Providers refuse a thought that has moved, or that nothing follows.
        """
        parts: list[dict[str, Any] | str | FunctionCall] = []
        text_start = calls_start = 0
        for thought in map(dict, self.reasoning):
            text_end, calls_end = thought.pop(_AFTER, (0, 0))
            parts += _unless_blank(self.text[text_start:text_end])
            parts += [*self.calls[calls_start:calls_end], thought]
            text_start, calls_start = text_end, calls_end
        parts += [*_unless_blank(self.text[text_start:]), *self.calls[calls_start:]]
        while parts and isinstance(parts[-1], dict):
            parts.pop()
        return parts


class ToolResult(msgspec.Struct, tag="result"):
    call_id: str
    text: str
    is_error: bool = False
    pictures: list[InlineImage] = []


HistoryEntry = UserMessage | AssistantMessage | ToolResult


def _unless_blank(text: str) -> list[str]:
    return [text] if text.strip() else []


def size_of(entries: Iterable[HistoryEntry]) -> int:
    return sum(len(msgspec.json.encode(entry)) for entry in entries)


def tokens_in(text: str) -> int:
    return _TOKEN.subn("", text)[1]


def estimate_tokens(entries: Iterable[HistoryEntry]) -> int:
    """An estimate, for what the provider has not counted yet."""
    total = 0
    for entry in entries:
        total += tokens_in(entry.text) + 4
        if isinstance(entry, AssistantMessage):
            total += tokens_in(entry.reasoning_content)
            total += sum(tokens_in(call.name + call.arguments) for call in entry.calls)
        else:
            total += _TOKENS_PER_PICTURE * len(entry.pictures)
    return total


def drop_pictures(entries: Iterable[HistoryEntry]) -> bool:
    """Return whether there were any."""
    holders = [x for x in entries if not isinstance(x, AssistantMessage) and x.pictures]
    for entry in holders:
        entry.pictures = []
        entry.text += "\n[A picture was here, but the model's provider refused it.]"
    return bool(holders)


def drop_reasoning(entries: Iterable[HistoryEntry]) -> bool:
    """Return whether there was any."""
    replies = (x for x in entries if isinstance(x, AssistantMessage))
    holders = [x for x in replies if x.reasoning or x.reasoning_content]
    for entry in holders:
        entry.reasoning, entry.reasoning_content = [], ""
    return bool(holders)


def repair_surrogates(text: str) -> str:
    """Join the halves of a character that came apart in a stream, and replace a lone one."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def truncate_middle(text: str, limit: int) -> str:
    """Keep at most about `limit` bytes: the start, and the end, where errors tend to be."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    start = data[: limit // 2].decode(errors="ignore")
    end = data[len(data) - limit // 2 :].decode(errors="ignore")
    return f"{start}\n[… {len(data) - limit:,} bytes are left out here …]\n{end}"
