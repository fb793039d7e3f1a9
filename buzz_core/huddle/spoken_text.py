"""What of a message is read aloud, and in which pieces."""

import re
from typing import NamedTuple

from markdown_it import MarkdownIt

from buzz_core.text import one_line

TYPED_CHARACTERS, ANSWER_CHARACTERS = 2000, 400

_LOOKED_AT = 10_000
_UNSPEAKABLE = re.compile(r"(?:\w+://|nostr:)\S*[^\s.,;:!?)]")
_LONG_WORD = re.compile(r"\S{41,}")
_ID = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{7,}\b")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_CLAUSE_END = re.compile(r"[,;:]$")
_FIRST_WORDS, _PHRASE_WORDS, _MIN_WORDS = 9, 24, 3
"""The first phrase is short, since nothing is heard until it is synthesized."""


class SpokenExcerpt(NamedTuple):
    text: str
    is_all: bool


def prose_of(markdown: str) -> str:
    """Return it without its code blocks, its links' addresses and its marks."""
    paragraphs = filter(None, _blocks(markdown))
    sentences = (x if x[-1] in ".!?:,;" else f"{x}." for x in paragraphs)
    return _cut(" ".join(sentences), TYPED_CHARACTERS)


def opening_of(markdown: str) -> SpokenExcerpt:
    """Return what an agent says of its answer: the start of the first paragraph."""
    blocks = _blocks(markdown)
    text = _cut(next(filter(None, blocks), ""), ANSWER_CHARACTERS)
    return SpokenExcerpt(text, bool(text) and blocks == [text])


def phrases_of(text: str) -> list[str]:
    phrases: list[str] = []
    for sentence in _SENTENCE_END.split(text):
        words = sentence.split()
        while words:
            count = _PHRASE_WORDS if phrases else _FIRST_WORDS
            if len(words) > count:
                clauses = (n for n in range(count, 1, -1) if _CLAUSE_END.search(words[n - 1]))
                count = next(clauses, min(count, len(words) - _MIN_WORDS))
            phrases.append(" ".join(words[:count]))
            words = words[count:]
    return phrases


def _blocks(markdown: str) -> list[str]:
    """Return each paragraph's words. A code block, a table or a heading gives an empty text."""
    blocks, kind = [], ""
    for token in MarkdownIt("commonmark").enable("table").parse(markdown[:_LOOKED_AT]):
        if token.type == "inline" and kind == "paragraph_open":
            parts = (
                x.content if x.type in ("text", "code_inline") else " " * x.type.endswith("break")
                for x in token.children or ()
            )
            text = _LONG_WORD.sub("something", _UNSPEAKABLE.sub("a link", "".join(parts)))
            blocks.append(one_line(_ID.sub("a number", text).replace("@", ""), _LOOKED_AT))
        elif token.content:
            blocks.append("")
        kind = token.type
    return blocks


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    ends = [each.start() for each in _SENTENCE_END.finditer(text, 0, limit + 1)]
    return text[: ends[-1]] if ends else text[:limit].rpartition(" ")[0]
