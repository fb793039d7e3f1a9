"""CommonMark with tables, changed wherever it would drop something that was typed."""

import re
from collections.abc import Callable
from functools import lru_cache

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit, getLine
from markdown_it.rules_inline import StateInline

MAX_NESTING = 20
TYPED = "typed"
"""In a link's `meta`: what stood between its round or angle brackets."""

_InlineRule = Callable[[StateInline, bool], bool]

_BARE_LINK = re.compile(r"https?://(?:(?!\*\*|~~)[^\s<>\"`“”、。\uff01-\uff1f])+", re.IGNORECASE)
_SCHEME_AT_END = re.compile(r"https?\Z", re.IGNORECASE)
_CODE = re.compile(r"(?<![`\\])(`{1,9})(?!`)[^\n]*?(?<!`)\1(?!`)")
_PIPE = re.compile(r"(?<!\\)\|")
_HIDDEN_PIPE = "\0"  # The parser has replaced any that were typed.
_PATH_START = re.compile(r"\b[A-Za-z]:\\_|(?<!\S)(?:\.\.?\\_|\\\\\w)|[^\W_]\\_[^\W_]|¯\\")
_ESCAPE = re.compile(r"\\[][\\`*_<>~|&]|^\\[-+#=]|^\d+\\[.)]", re.MULTILINE)


def bare_links(text: str) -> list[str]:
    return [_trimmed(url) for url in _BARE_LINK.findall(text)]


def _trimmed(url: str, marks: str = "") -> str:
    """Leave off the punctuation of the sentence around an address."""
    bare = url.rstrip(f".,;:!?'*)]{marks}")
    is_open = bare.count("(") > bare.count(")") and url.startswith(")", len(bare))
    return f"{bare})" if is_open else bare


def _bare_link(state: StateInline, silent: bool) -> bool:
    """Take an address whole, so that no mark in it is read as emphasis."""
    if silent or state.linkLevel or not state.src.startswith("://", state.pos):
        return False
    scheme = _SCHEME_AT_END.search(state.pending[-5:])
    start = state.pos - len(scheme[0]) if scheme else state.pos
    if not (match := _BARE_LINK.match(state.src, start, state.posMax)):
        return False
    is_emphasised = any(x.open and x.marker == ord("_") for x in state.delimiters[-9:])
    url = _trimmed(match[0], "_" if is_emphasised else "")
    state.pending = state.pending[: start - state.pos]
    state.push("bare_link", "", 0).content = url
    state.pos = start + len(url)
    return True


def _escape(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] != "\\" or _has_only_escapes(state.src):
        return rules_inline.escape(state, silent)
    typed = state.src[state.pos : min(state.pos + 2, state.posMax)].rstrip()
    if not silent:
        state.pending += typed
    state.pos += len(typed)
    return True


@lru_cache(maxsize=1)
def _has_only_escapes(paragraph: str) -> bool:
    """One backslash that escapes no mark means a path or a pattern, and then all of them stay."""
    prose = _CODE.sub("x", paragraph)
    return not _PATH_START.search(prose) and "\\" not in _ESCAPE.sub("", prose)


def _keeping_address(rule: _InlineRule, opener: str) -> _InlineRule:
    def keeping(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        if not silent:
            if opener != "<":
                start = state.md.helpers.parseLinkLabel(state, start + len(opener) - 1) + 1
            link = next(x for x in state.tokens[count:] if x.type != "text")
            link.meta[TYPED] = state.src[start + 1 : state.pos - 1]
        return True

    return keeping


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A pipe in code ends no cell, and cells past the last column join that one."""
    if "|" not in getLine(state, start):
        return False
    source, count = state.src, len(state.tokens)
    state.src = _with_code_pipes_hidden(source)
    is_table = rules_block.table(state, start, end, silent)
    cells = []
    for token in state.tokens[count:]:
        if token.type == "inline":
            cells.append(token)
        elif token.type == "tr_close" and (lines := cells[-1].map):
            typed = escapedSplit(getLine(state, lines[0]).strip().removeprefix("|"))
            if any(each.strip() for each in typed[len(cells) :]):
                cells[-1].content = "|".join(typed[len(cells) - 1 :]).removesuffix("|").strip()
            for cell in cells:
                cell.content = cell.content.replace(_HIDDEN_PIPE, "|")
            cells = []
    state.src = source
    return is_table


@lru_cache(maxsize=1)
def _with_code_pipes_hidden(source: str) -> str:
    return _CODE.sub(lambda code: _PIPE.sub(_HIDDEN_PIPE, code[0]), source)


def _quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    is_comparison = state.src.startswith(">=", state.bMarks[start] + state.tShift[start])
    return not is_comparison and rules_block.blockquote(state, start, end, silent)


PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": MAX_NESTING})
PARSER.enable(["table", "strikethrough"])
PARSER.disable("reference")  # One long address could be repeated thousands of times.
PARSER.disable("entity")
PARSER.block.ruler.at("table", _table, {"alt": ["paragraph"]})
PARSER.block.ruler.at("blockquote", _quote, {"alt": ["paragraph", "blockquote", "list"]})
PARSER.inline.ruler.at("escape", _escape)
PARSER.inline.ruler.at("link", _keeping_address(rules_inline.link, "["))
PARSER.inline.ruler.at("image", _keeping_address(rules_inline.image, "!["))
PARSER.inline.ruler.at("autolink", _keeping_address(rules_inline.autolink, "<"))
PARSER.inline.ruler.after("text", "bare_link", _bare_link)
