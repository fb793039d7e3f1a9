"""The words of a paragraph or a cell, each with its style."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from markdown_it.tree import SyntaxTreeNode
from rich.style import Style

from buzz_tui.theme import palette
from buzz_tui.widgets.text import code_links
from buzz_tui.widgets.text.markdown_parser import TYPED

SAFE_SCHEMES = ("http://", "https://", "mailto:")

_EMPHASIS = {"strong": Style(bold=True), "em": Style(italic=True), "s": Style(strike=True)}
_ENDS_A_TERM = re.compile(r"[A-Za-z0-9)\]]")
_GOES_ON = re.compile(r"[./]\w|\(")

Span = tuple[str, Style]


def spans(node: SyntaxTreeNode, style: Style) -> Iterator[Span]:
    if node.type in ("softbreak", "hardbreak"):
        yield "\n", style
    elif node.type in ("text", "text_special"):
        yield from code_links.spans(node.content, style)
    elif node.type == "code_inline":
        yield node.content, style + palette().code
    elif node.type == "bare_link":
        yield node.content, _as_link(style)
    elif node.markup == "autolink":
        yield from _autolink(node.meta[TYPED], style)
    elif node.type in ("link", "image"):
        yield from _link(node, style)
    elif node.type in _EMPHASIS and _is_technical(node):
        yield from ((node.markup, style), *_inside(node, style), (node.markup, style))
    else:
        yield from _inside(node, style + _EMPHASIS.get(node.type))


def _inside(node: SyntaxTreeNode, style: Style) -> Iterator[Span]:
    for child in node.children:
        yield from spans(child, style)


def _as_link(style: Style) -> Style:
    return style + palette().link + Style(underline=True)


def _autolink(typed: str, style: Style) -> Iterator[Span]:
    if "://" in typed:
        yield from code_links.spans(typed, _as_link(style))
    else:  # As in <std::vector>, or after a name.
        yield from (("<", style), (typed, _as_link(style) if "@" in typed else style), (">", style))


def _link(node: SyntaxTreeNode, style: Style) -> Iterator[Span]:
    typed, url = node.meta[TYPED], str(node.attrs.get("href") or node.attrs.get("src") or "")
    is_web = url.lower().startswith(SAFE_SCHEMES)
    if not url or (not is_web and _ENDS_A_TERM.match(_before(node))):  # As in calls[name](x).
        opener = "![" if node.type == "image" else "["
        yield from ((opener, style), *_inside(node, style), (f"]({typed})", style))
        return
    yield from _inside(node, _as_link(style))
    # The real address is always on show, also where letters of another script disguise it.
    real = f" → {url}" if is_web and unquote(url) not in unquote(typed) else ""
    yield from code_links.spans(f" ({typed.strip()}{real})", palette().quiet)


def _is_technical(node: SyntaxTreeNode) -> bool:
    """Whether emphasis is likelier `__init__`, `2*3*4` or `*/lib/*.py`, whose marks must stay."""
    before, following = _before(node), node.next_sibling
    words = "".join(child.content for child in node.children)
    if _ENDS_A_TERM.match(before) or (words.startswith("/") and words.endswith("/")):
        return True
    if node.markup in ("**", "~~"):
        return False
    goes_on = following and following.type == "text" and _GOES_ON.match(following.content)
    is_name = node.markup == "__" and words.isidentifier()
    return bool(goes_on) or is_name or before in ("/", ".", "\\", "=")


def _before(node: SyntaxTreeNode) -> str:
    return node.previous_sibling.content[-1:] if node.previous_sibling else ""
