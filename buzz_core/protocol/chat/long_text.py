"""Split Markdown that one message cannot hold, so that each part reads well by itself."""

import re
from collections.abc import Iterator

_FENCE = re.compile(r"(?P<indent>[ \t]{0,16})(?P<marks>`{3,64}|~{3,64})(?P<info>[^`\n]{0,200})\n?")
_FENCE_BYTES = 1000
"""Room for closing a code block in one part, and for opening it again in the next."""


def split(text: str, max_bytes: int) -> list[str]:
    """Break between lines, or else between words. A code block is closed, and opened again."""
    if len(text.encode()) <= max_bytes:
        return [text]
    room = max_bytes - 2 * _FENCE_BYTES
    parts: list[str] = []
    lines: list[str] = []
    used = 0
    fence: re.Match[str] | None = None
    for line in _lines(text, room):
        mark = _FENCE.fullmatch(line)
        closes = (
            fence and mark and mark["marks"].startswith(fence["marks"]) and not mark["info"].strip()
        )
        if used + len(line.encode()) > room and not closes:
            is_just_opened = fence is not None and lines[-1] is fence.string
            body = "".join(lines[:-1] if is_just_opened else lines).removesuffix("\n")
            is_open = fence and not is_just_opened
            parts.append(
                f"{body}\n{fence['indent']}{fence['marks']}" if fence and is_open else body
            )
            lines, used = [fence.string] if fence else [], 0
        lines.append(line)
        used += len(line.encode())
        fence = None if closes else fence or mark
    return [part for part in (*parts, "".join(lines)) if part.strip()]


def _lines(text: str, max_bytes: int) -> Iterator[str]:
    for line in re.findall(r"[^\n]*\n|[^\n]+", text):
        data, start = line.encode(), 0
        while len(data) - start > max_bytes:
            piece = data[start : start + max_bytes].decode(errors="ignore")
            piece = piece[: piece.rfind(" ") + 1] or piece
            start += len(piece.encode())
            yield piece
        yield data[start:].decode()
