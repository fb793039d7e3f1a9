"""Markdown as lines of styled text. A line break that someone typed stays a line break."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode
from rich import box
from rich.console import Console
from rich.style import Style
from rich.table import Table
from rich.text import Text

from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.people import mentions
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import printable
from buzz_tui.theme import palette
from buzz_tui.widgets.text import code_links
from buzz_tui.widgets.text.markdown_parser import MAX_NESTING, PARSER, bare_links
from buzz_tui.widgets.text.markdown_spans import SAFE_SCHEMES, spans

NO_BADGE = str.maketrans("⟦⟧", "[]")
"""Only the client draws these brackets, so that nobody can write a badge."""

# Past any of these a text is shown as it was written, since laying it out would stall the app.
_MAX_MARKS = 6000
_MAX_LINES = 3000
_MAX_CELLS = 3000
_MAX_SPANS = 1500
_MAX_HIGHLIGHTED_CHARACTERS, _MAX_HIGHLIGHTED_BLOCKS = 12_000, 20
_MIN_WIDTH = 8
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")  # Pasted build logs are full of them.
_LINK_LABEL = re.compile(r"!?\[(?:\\.|[^][\\\n])*\Z")
_CONSOLE = Console(color_system="truecolor", legacy_windows=False)


@dataclass(frozen=True)
class Markdown:
    source: str
    members: Sequence[Profile] = ()
    """Whose names are highlighted after an @."""
    names_languages: bool = False
    """Whether a known language after a code block's opening fence is shown, as other words are."""

    def lines(self, width: int) -> list[Text]:
        source = without_colours(self.source)
        if not (tokens := _parse(source)):
            return wrapped(Text(source), width)
        for fence in [x for x in tokens if x.type == "fence" and x.info][:_MAX_HIGHLIGHTED_BLOCKS]:
            fence.meta["language"] = fence.info
        layout = _Layout(self.members, max(width, _MIN_WIDTH), self.names_languages)
        try:
            return layout.blocks(SyntaxTreeNode(tokens).children)
        except _TooNarrow:
            return wrapped(Text(source), width)

    def block_starts(self) -> list[int]:
        """Return the number of each outermost block's first line, from 0."""
        return [token.map[0] for token in _parse(self.source) if token.map and not token.level]

    def summary(self) -> str:
        """Return its start as plain words on one line."""
        lines = replace(self, source=code_links.shortened(self.source[:1000])[:600]).lines(600)
        return " ".join(word for line in lines for word in line.plain.split())

    def links(self) -> list[str]:
        """Return its web and mail addresses. Any other scheme could start a program."""
        source = printable(self.source)
        found: list[str] = []
        for token in _parse(source) or [Token("text", "", 0, content=source)]:
            for part in token.children or [token]:
                found.append(str(part.attrs.get("href") or part.attrs.get("src") or ""))
                found += bare_links(part.content)
        return [url for url in dict.fromkeys(found) if url.lower().startswith(SAFE_SCHEMES)]


def without_colours(text: str) -> str:
    """Return printable text, less the colour codes that a program wrote for a terminal."""
    return printable(_COLOUR_CODE.sub("", text))


def text_without_files(message: Message) -> str:
    """Return a message's text without the links that only stand for its files."""
    text = message.text
    for file in message.files:
        before, link, after = text.partition(f"]({file.url})")
        if link and (label := _LINK_LABEL.search(before[-450:])):
            text = before[: -len(label[0])] + after
    return text.strip() if message.files else text


def preview_of(message: Message) -> str:
    words = Markdown(text_without_files(message)).summary()
    return (words or ", ".join(file.name for file in message.files)).translate(NO_BADGE)


def _parse(source: str) -> list[Token]:
    """Return nothing for a text that is past a limit."""
    # A table runs to the next blank line, and short rows are filled out.
    blocks = (block.split("\n") for block in source.split("\n\n") if "|" in block)
    cells = sum(len(rows) * max(row.count("|") for row in rows) for rows in blocks)
    marks = sum(map(source.count, "*_[<`~&"))
    if source.count("\n") > _MAX_LINES or marks > _MAX_MARKS or cells > _MAX_CELLS:
        return []
    tokens = PARSER.parse(source)
    unchecked = [(tokens, 0)]
    while unchecked:
        siblings, depth = unchecked.pop()
        # The parser drops what is nested deeper than its limit; plain text loses nothing.
        for token in siblings:
            depth += token.nesting
            if depth >= MAX_NESTING - 1 or len(token.children or ()) > _MAX_SPANS:
                return []
            unchecked.append((token.children or [], depth + (token.type == "image")))
    return tokens


class _TooNarrow(Exception):
    """Indents have left so little room that lines would run off the edge."""


@dataclass(frozen=True)
class _Layout:
    members: Sequence[Profile]
    width: int
    names_languages: bool

    def blocks(self, nodes: Sequence[SyntaxTreeNode]) -> list[Text]:
        lines: list[Text] = []
        for previous, node in zip([None, *nodes], nodes, strict=False):
            if previous and _is_spaced(previous, node):
                lines.append(Text())
            lines += self._block(node)
        return lines

    def _block(self, node: SyntaxTreeNode) -> list[Text]:
        match node.type:
            case "heading" if not node.children[0].content:
                return [Text(node.markup)]
            case "heading":
                color = palette().accent if node.tag in ("h1", "h2") else Style()
                return wrapped(self._inline(node, color + Style(bold=True)), self.width)
            case "fence" | "code_block":
                return self._code(node)
            case "blockquote":
                bar = Text("▎ ", palette().quiet)
                return self._indented(node, bar, bar)
            case "bullet_list" | "ordered_list":
                return list(self._items(node))
            case "table":
                return self._table(node)
            case "hr":
                return [Text("─" * self.width, palette().line)]
        return wrapped(self._inline(node, Style()), self.width)

    def _code(self, node: SyntaxTreeNode) -> list[Text]:
        if self.width < _MIN_WIDTH + 2:
            raise _TooNarrow
        words = node.info.strip()
        is_shown = words and (self.names_languages or words.lower() not in _languages())
        name = wrapped(Text(words, palette().quiet), self.width) if is_shown else []
        return name + code_lines(node.content, node.meta.get("language", ""), self.width)

    def _items(self, node: SyntaxTreeNode) -> Iterator[Text]:
        beside = (node.previous_sibling, node, node.next_sibling)
        has_signs = any(each and each.markup == "+" for each in beside)  # As for pros and cons.
        for item in node.children:
            is_bullet = node.type == "bullet_list" and item.children and not has_signs
            marker = "• " if is_bullet else f"{item.info}{item.markup} "
            yield from self._indented(item, Text(marker, palette().quiet), Text(" " * len(marker)))

    def _indented(self, node: SyntaxTreeNode, first: Text, rest: Text) -> list[Text]:
        if (width := self.width - len(first)) < _MIN_WIDTH:
            raise _TooNarrow
        inner = replace(self, width=width).blocks(node.children)
        return [
            Text.assemble(rest if n else first, line) for n, line in enumerate(inner or [Text()])
        ]

    def _table(self, node: SyntaxTreeNode) -> list[Text]:
        nodes = (row.children for part in node.children for row in part.children)
        header, *rows = cells = [[self._inline(cell, Style()) for cell in row] for row in nodes]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        table.border_style = palette().line
        for cell in header:
            table.add_column(cell, overflow="fold")
        for row in rows:
            table.add_row(*row)
        drawn = _CONSOLE.render_lines(table, _CONSOLE.options.update_width(self.width), pad=False)
        lines = [Text.assemble(*((part.text, part.style or "") for part in line)) for line in drawn]
        if _characters([cell for row in cells for cell in row]) <= _characters(lines):
            return lines
        bar = Text.assemble((" │ ", palette().line))  # Rich has cut columns that had no room.
        return [line for row in cells for line in wrapped(bar.join(row), self.width)]

    def _inline(self, node: SyntaxTreeNode, style: Style) -> Text:
        text = Text()
        for words, span_style in spans(node.children[0], style) if node.children else ():
            start = len(text)
            text.append(words, span_style)
            if "@" in words and not span_style.bgcolor:
                highlight = palette().accent + Style(bold=True)
                for mention in mentions.find(words, self.members):
                    text.stylize(highlight, start + mention.start, start + mention.end)
        return text


def _characters(texts: Sequence[Text]) -> Counter[str]:
    return Counter("".join(word for text in texts for word in text.plain.split()))


@cache
def _languages() -> frozenset[str]:
    from pygments.lexers import get_all_lexers  # Late: a first screen may hold no code.

    known = (name for _, names, *_ in get_all_lexers(plugins=False) for name in names)
    return frozenset((*known, "txt", "plain", "plaintext", "yml"))


def wrapped(text: Text, width: int) -> list[Text]:
    width = max(width, _MIN_WIDTH)
    plain = (Text(line.expandtabs(4), text.style) for line in text.plain.split("\n"))
    lines: list[Text] = []
    for line in [text] if text.spans else plain:  # Rich takes 70 µs over even a short line.
        fits = not text.spans and line.cell_len <= width
        lines += [line] if fits else line.wrap(_CONSOLE, width, overflow="fold", tab_size=4)
    return lines


def rule(label: str, width: int, *, is_accented: bool = False) -> Text:
    if is_accented:
        return Text(f" {label} ".center(width, "─"), palette().accent)
    line = Text(f" {label} ".center(width, "─"), palette().line)
    line.highlight_words([label], palette().quiet)
    return line


def code_lines(code: str, language: str, width: int) -> list[Text]:
    code = printable(code).removesuffix("\n")
    text = Text(code)
    if language.strip() and len(code) <= _MAX_HIGHLIGHTED_CHARACTERS:
        text = highlighted(code, language.split()[0])
    lines = [Text.assemble(" ", line) for line in wrapped(text, width - 2)]
    for line in lines:
        line.pad_right(max(width - line.cell_len, 0))
        line.stylize(palette().raised)
    return lines


def highlighted(code: str, language: str) -> Text:
    from pygments import token  # Late: a first screen may hold no code.
    from rich.syntax import ANSISyntaxTheme, Syntax

    colors = palette()
    theme = ANSISyntaxTheme(
        {
            token.Comment: colors.quiet,
            token.Keyword: colors.authors[1],
            token.Name.Builtin: colors.link,
            token.Name.Class: colors.accent,
            token.Name.Function: colors.accent,
            token.Name.Tag: colors.link,
            token.Literal.String: colors.good,
            token.Literal.Number: colors.warning,
            token.Generic.Inserted: colors.good,
            token.Generic.Deleted: colors.bad,
            token.Generic.Subheading: colors.link,
        }
    )
    text = Syntax(code, language, theme=theme).highlight(code)
    text.remove_suffix("\n")
    text.no_wrap = False
    return text if text.plain.split() == code.split() else Text(code)  # Some lexers drop text.


def _is_spaced(previous: SyntaxTreeNode, node: SyntaxTreeNode) -> bool:
    """Whether the author left a blank line between two blocks."""
    if previous.type.endswith("_list"):  # A list takes in the blank line that follows it.
        return True
    is_link = node.type == "paragraph" and node.children[0].content.startswith(code_links.SCHEME)
    if previous.type == "blockquote" and is_link:  # That blank line only ends the quotation.
        return False
    return bool(previous.map and node.map and node.map[0] > previous.map[1])
