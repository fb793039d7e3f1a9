"""Change a YAML file's data by rewriting only the lines that hold what changed.

Comments, blank lines, quotes and the layout of everything else stay as they were written.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import yaml

from buzz_core import yaml_text


def deep_copy(data: Any) -> Any:
    """Copy loaded data, so that a change to an anchor's value does not reach its aliases."""
    if isinstance(data, dict):
        return {key: deep_copy(value) for key, value in data.items()}
    return [deep_copy(each) for each in data] if isinstance(data, list) else data


def edited(text: str, new: dict[str, Any]) -> str | None:
    """Return the text changed to hold `new`, or `None` if no edit reads back as that."""
    text = text if text.endswith("\n") else f"{text}\n"
    # An indented comment can become part of a new block of text, and a changed anchor changes
    # its aliases. Each remedy touches other lines, so it is used only if it is needed.
    for expand_aliases, unindent_comments in product((False, True), repeat=2):
        result = _Editor(text, expand_aliases, unindent_comments).document(new)
        with suppress(yaml_text.YamlError):
            if yaml_text.load(result) == new:
                return result
    return None


@dataclass(frozen=True)
class _Entry:
    """A key with its value, or an item of a list, in block style."""

    key: str | None
    node: Any
    column: int
    lines: range
    above: range
    """The comments and blank lines between it and the entry before."""


class _Editor:
    def __init__(self, text: str, expand_aliases: bool, unindent_comments: bool) -> None:
        self._text = text
        self._expand_aliases = expand_aliases
        self._lines = _split(text)
        self._syntax = _without_scalars(text)
        self._key_indent, self._dash_indent = _indents(self._syntax)
        if unindent_comments:
            for number in self._comment_lines(range(len(self._lines))):
                self._lines[number] = self._lines[number].lstrip()

    def document(self, new: dict[str, Any]) -> str:
        top: Any = yaml_text.compose(self._text)
        span = self._trimmed(range(top.start_mark.line, len(self._lines)))
        if top.flow_style:
            body = [*self._comments_in(span), *self._written(new, 0)]
        else:
            body = self._block(top, span, yaml_text.load(self._text), new)
        return "".join([*self._lines[: span.start], *body, *self._lines[span.stop :]])

    def _block(self, node: Any, span: range, old: Any, new: Any) -> list[str]:
        """Return the lines that replace `span`, which holds a mapping or a list in block style."""
        entries = self._entries(node, span)
        first = entries[0]
        # The first key of a list's item shares its line with the dash, and it may be removed.
        dash = self._lines[first.lines.start][: first.column]
        if isinstance(new, dict):
            bodies = self._mapping(entries, old, new)
        else:
            bodies = self._sequence(entries, old, new)
        kept = {entry for entry, _ in bodies}
        above: dict[_Entry | None, list[str]] = {}
        pending: list[str] = []
        for entry in entries:
            pending += (self._lines[number] for number in entry.above)
            if entry in kept:
                above[entry], pending = pending, []
            else:
                pending += self._comments_in(entry.lines)
        lines = self._lines[span.start : first.lines.start]
        for place, (source, body) in enumerate(bodies):
            at = next(n for n, line in enumerate(body) if not line.lstrip().startswith("#"))
            body[at] = (dash if place == 0 else " " * first.column) + body[at][first.column :]
            lines += [*above.get(source, ()), *body]
        return lines + pending

    def _mapping(
        self, entries: list[_Entry], old: dict[str, Any], new: dict[str, Any]
    ) -> list[tuple[_Entry | None, list[str]]]:
        bodies: list[tuple[_Entry | None, list[str]]] = []
        for entry in entries:
            if entry.key in new:
                bodies.append((entry, self._entry(entry, old[entry.key], new[entry.key])))
            elif entry.key not in old and not self._expand_aliases:  # Such as the merge key, <<.
                bodies.append((entry, self._lines[entry.lines.start : entry.lines.stop]))
        written = {entry.key for entry in entries}
        for key, value in new.items():
            is_merged_in = key in old and old[key] == value and not self._expand_aliases
            if key not in written and not is_merged_in:
                bodies.append((None, self._written({key: value}, entries[0].column)))
        return bodies

    def _sequence(
        self, entries: list[_Entry], old: list[Any], new: list[Any]
    ) -> list[tuple[_Entry | None, list[str]]]:
        bodies: list[tuple[_Entry | None, list[str]]] = []
        unused = dict(zip(entries, old, strict=True))
        for item in new:
            equal = [entry for entry, was in unused.items() if was == item]
            changed = [entry for entry, was in unused.items() if is_same_entry(was, item)]
            if equal or changed:
                entry = (equal or changed)[0]
                bodies.append((entry, self._entry(entry, unused.pop(entry), item)))
            else:
                bodies.append((None, self._written([item], entries[0].column)))
        return bodies

    def _entry(self, entry: _Entry, old: Any, new: Any) -> list[str]:
        span, node = entry.lines, entry.node
        has_alias = any("*" in self._syntax[number].partition("#")[0] for number in span)
        if old == new and not (has_alias and self._expand_aliases):
            return self._lines[span.start : span.stop]
        is_alias = node.start_mark.line < span.start  # Its marks are its anchor's.
        is_collection = isinstance(new, dict | list) and type(old) is type(new) and old and new
        if is_collection and not is_alias and not node.flow_style:
            if entry.key is not None:
                inner = range(span.start + 1, span.stop)
                return [self._lines[span.start], *self._block(node, inner, old, new)]
            if isinstance(new, dict):
                return self._block(node, span, old, new)
        is_quoted = isinstance(new, str) and getattr(node, "style", None) in ("'", '"')
        if (is_quoted and "\n" not in new) or (is_collection and node.flow_style):
            lead = "- " if entry.key is None else f"{yaml_text.dump_inline(entry.key)}: "
            value = yaml_text.dump_inline(new, node.style if is_quoted else None)
            body = _indented(f"{lead}{value}\n", entry.column)
        else:
            body = self._written([new] if entry.key is None else {entry.key: new}, entry.column)
        if (column := self._syntax[span.start].find("#")) >= 0:
            body[0] = f"{body[0].rstrip():{column - 1}} {self._lines[span.start][column:]}"
        return [*self._comments_in(span), *body]

    def _written(self, data: Any, column: int) -> list[str]:
        """Write a mapping or a list in block style, indented as the rest of the file is."""
        lines: list[str] = []
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            is_nested = isinstance(value, dict | list) and value
            lead = "-" if isinstance(data, list) else f"{yaml_text.dump_inline(key)}:"
            if isinstance(value, str) and value.endswith("\n"):  # A block would take in blanks.
                lines += _indented(f"{lead} {yaml_text.dump_inline(value)}\n", column)
            elif not is_nested:
                alone = [value] if isinstance(data, list) else {key: value}
                lines += _indented(yaml_text.dump(alone), column)
            elif isinstance(data, list):
                first, *rest = self._written(value, column + 2)
                lines += [f"{' ' * column}- {first[column + 2 :]}", *rest]
            else:
                step = self._key_indent if isinstance(value, dict) else self._dash_indent
                lines += [*_indented(f"{lead}\n", column), *self._written(value, column + step)]
        return lines

    def _entries(self, node: Any, span: range) -> list[_Entry]:
        if isinstance(node, yaml.MappingNode):
            mark = node.value[0][0].start_mark
            column = len(self._syntax[mark.line][: mark.column].removesuffix("? "))
            found = [(key.start_mark.line, key.value, value) for key, value in node.value]
        else:
            dashes = [number for number in span if self._syntax[number].lstrip().startswith("-")]
            column = self._syntax[dashes[0]].index("-")
            starts = [number for number in dashes if self._syntax[number].index("-") == column]
            found = [(start, None, item) for start, item in zip(starts, node.value, strict=True)]
        stops = [*(start for start, _, _ in found[1:]), span.stop]
        entries: list[_Entry] = []
        for (start, key, value), stop in zip(found, stops, strict=True):
            above = range(entries[-1].lines.stop if entries else start, start)
            entries.append(_Entry(key, value, column, self._trimmed(range(start, stop)), above))
        return entries

    def _trimmed(self, span: range) -> range:
        """Leave out the comments, blank lines and end-of-document mark that follow the data."""
        while span and re.match(r"\s*(#|$)|\.\.\.", self._syntax[span[-1]]):
            span = span[:-1]
        return span

    def _comment_lines(self, span: range) -> Iterator[int]:
        return (number for number in span if self._syntax[number].lstrip().startswith("#"))

    def _comments_in(self, span: range) -> list[str]:
        return [self._lines[number] for number in self._comment_lines(span)]


def is_same_entry(old: Any, new: Any) -> bool:
    """In a list of mappings, an entry's first key and value identify it."""
    if not (isinstance(old, dict) and isinstance(new, dict) and new):
        return False
    return next(iter(new.items())) in old.items()


def _split(text: str) -> list[str]:
    """Split at each of YAML's line breaks, and keep them."""
    return re.findall(r".*?[\n\x85\u2028\u2029]", text)


def _indented(text: str, column: int) -> list[str]:
    return [line if line == "\n" else " " * column + line for line in _split(text)]


def _without_scalars(text: str) -> list[str]:
    """Return the lines with x for each character of a scalar, so that any # starts a comment."""
    lines = _split(text)
    for scalar in yaml_text.scalars(text):
        start, end = scalar.start_mark, scalar.end_mark
        is_block = scalar.style in ("|", ">")
        for number in range(start.line + 1 if is_block else start.line, end.line + 1):
            if number == end.line and end.column == 0:
                break
            line = lines[number]
            left = start.column if number == start.line else 0
            right = end.column if number == end.line else len(line)
            # Blank lines after a block are part of its value only if the value keeps them.
            pattern = r"(?s)." if scalar.value.endswith("\n\n") else r"[^ \n]"
            lines[number] = line[:left] + re.sub(pattern, "x", line[left:right]) + line[right:]
    return lines


def _indents(syntax: list[str]) -> tuple[int, int]:
    """Return how far the file indents a key under a key, and a dash under a key."""
    keys, dashes = [], []
    lines = filter(None, (line.partition("#")[0].rstrip() for line in syntax))
    for parent, child in pairwise(lines):
        step = (len(child) - len(child.lstrip())) - (len(parent) - len(parent.lstrip(" -")))
        if parent.endswith(":") and child.lstrip().startswith("-") and step >= 0:
            dashes.append(step)
        elif parent.endswith(":") and step > 0:
            keys.append(step)
    return next(iter(keys), 2), next(iter(dashes), 0)
