"""Markdown as lines of styled text. A line break that someone typed stays a line break."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt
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

NO_BADGE = str.maketrans("⟦⟧", "[]")
"""Only the client draws these brackets, so that nobody can write a badge."""

_MAX_NESTING = 20
# Past any of these a text is shown as it was written, since laying it out would stall the app.
_MAX_MARKS = 6000
_MAX_LINES = 3000
_MAX_CELLS = 3000
_MAX_SPANS = 1500
_MAX_HIGHLIGHTED_CHARACTERS, _MAX_HIGHLIGHTED_BLOCKS = 12_000, 20
_MIN_WIDTH = 8
_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": _MAX_NESTING}).enable(
    ["table", "strikethrough"]
)
_PARSER.disable("reference")  # One long address could be repeated thousands of times.
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")  # Pasted build logs are full of them.
_BARE_LINK = re.compile(r"https?://[^\s<>\"`]+", re.IGNORECASE)
_LINK_LABEL = re.compile(r"!?\[(?:\\.|[^][\\\n])*\Z")
_SAFE_SCHEMES = ("http://", "https://", "mailto:")
_CONSOLE = Console(color_system="truecolor", legacy_windows=False)
_EMPHASIS = {"strong": Style(bold=True), "em": Style(italic=True), "s": Style(strike=True)}


@dataclass(frozen=True)
class Markdown:
    source: str
    members: Sequence[Profile] = ()
    """Whose names are highlighted after an @."""
    names_languages: bool = False
    """Whether the words after a code block's opening fence are shown."""

    def lines(self, width: int) -> list[Text]:
        source = printable(_COLOUR_CODE.sub("", self.source))
        if not (tokens := _parse(source)):
            return wrapped(Text(source), width)
        for fence in [token for token in tokens if token.info][_MAX_HIGHLIGHTED_BLOCKS:]:
            fence.info = ""
        layout = _Layout(self.members, width, self.names_languages)
        return layout.blocks(SyntaxTreeNode(tokens).children)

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
                found += map(_trimmed, _BARE_LINK.findall(printable(part.content)))
        return [url for url in dict.fromkeys(found) if url.lower().startswith(_SAFE_SCHEMES)]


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
    tokens = _PARSER.parse(source)
    unchecked = [(tokens, 0)]
    while unchecked:
        siblings, depth = unchecked.pop()
        # The parser drops what is nested deeper than its limit; plain text loses nothing.
        for token in siblings:
            depth += token.nesting
            if depth >= _MAX_NESTING - 1 or len(token.children or ()) > _MAX_SPANS:
                return []
            unchecked.append((token.children or [], depth + (token.type == "image")))
    return tokens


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
            case "heading":
                color = palette().accent if node.tag in ("h1", "h2") else Style()
                return wrapped(self._inline(node, color + Style(bold=True)), self.width)
            case "fence" | "code_block":
                is_named = self.names_languages and node.info
                name = wrapped(Text(node.info, palette().quiet), self.width) if is_named else []
                return name + code_lines(node.content, node.info, self.width)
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

    def _items(self, node: SyntaxTreeNode) -> Iterator[Text]:
        for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
            marker = f"{number}. " if node.type == "ordered_list" else "• "
            yield from self._indented(item, Text(marker, palette().quiet), Text(" " * len(marker)))

    def _indented(self, node: SyntaxTreeNode, first: Text, rest: Text) -> list[Text]:
        inner = replace(self, width=max(self.width - len(first), _MIN_WIDTH)).blocks(node.children)
        return [
            Text.assemble(rest if n else first, line) for n, line in enumerate(inner or [Text()])
        ]

    def _table(self, node: SyntaxTreeNode) -> list[Text]:
        header, *rows = (row.children for part in node.children for row in part.children)
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        table.border_style = palette().line
        for cell in header:
            table.add_column(self._inline(cell, Style()), overflow="fold")
        for row in rows:
            table.add_row(*(self._inline(cell, Style()) for cell in row))
        drawn = _CONSOLE.render_lines(table, _CONSOLE.options.update_width(self.width), pad=False)
        return [Text.assemble(*((part.text, part.style or "") for part in line)) for line in drawn]

    def _inline(self, node: SyntaxTreeNode, style: Style) -> Text:
        text = Text()
        for words, span_style in _spans(node.children[0], style) if node.children else ():
            # Again, because an entity such as &#x202e; has just become a character.
            start = len(text)
            text.append(printable(words), span_style)
            if "@" in words and not span_style.bgcolor:
                highlight = palette().accent + _EMPHASIS["strong"]
                for mention in mentions.find(words, self.members):
                    text.stylize(highlight, start + mention.start, start + mention.end)
        return text


def _trimmed(url: str) -> str:
    """Leave off the punctuation of the sentence around an address."""
    bare = url.rstrip(".,;:!?'*)]")
    is_open = bare.count("(") > bare.count(")") and url.startswith(")", len(bare))
    return f"{bare})" if is_open else bare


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
        line.truncate(width, pad=True)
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
    return text


def _spans(node: SyntaxTreeNode, style: Style) -> Iterator[tuple[str, Style]]:
    colors = palette()
    if node.type in ("softbreak", "hardbreak"):
        yield "\n", style
    elif node.type == "text":
        yield from code_links.spans(node.content, style)
    elif node.type == "code_inline":
        yield node.content, style + colors.code
    elif _is_technical(node):
        yield f"{node.markup}{node.children[0].content}{node.markup}", style
    else:
        url = node.attrs.get("href") or node.attrs.get("src")
        style += colors.link + Style(underline=True) if url else _EMPHASIS.get(node.type)
        for child in node.children:
            yield from _spans(child, style)
        if url and node.markup != "autolink":  # The real address is always on show.
            yield from code_links.spans(f" ({url})", colors.quiet)


def _is_technical(node: SyntaxTreeNode) -> bool:
    """Whether emphasis is likelier `__init__` or `2*3*4`, whose marks must stay."""
    if node.type not in ("em", "strong") or [child.type for child in node.children] != ["text"]:
        return False
    if node.markup == "__":
        return node.children[0].content.isidentifier()
    before = node.previous_sibling.content[-1:] if node.previous_sibling else ""
    return before.isascii() and before.isalnum()


def _is_spaced(previous: SyntaxTreeNode, node: SyntaxTreeNode) -> bool:
    """Whether the author left a blank line between two blocks."""
    if previous.type.endswith("_list"):  # A list takes in the blank line that follows it.
        return True
    is_link = node.type == "paragraph" and node.children[0].content.startswith(code_links.SCHEME)
    if previous.type == "blockquote" and is_link:  # That blank line only ends the quotation.
        return False
    return bool(previous.map and node.map and node.map[0] > previous.map[1])
