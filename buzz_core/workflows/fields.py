"""YAML read as keys and text, so that each error can name its line."""

from collections.abc import Callable, Collection
from typing import TypeVar

import yaml

from buzz_core import yaml_text
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.text import one_line

T = TypeVar("T")

_LIMITS = yaml_text.YamlLimits("A workflow", max_bytes=65_536, max_depth=8, allows_aliases=False)


class DefinitionError(InvalidInput):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"Line {line}: {one_line(reason, 500)}")
        self.line = line


class DefinitionFields:
    def __init__(self, node: yaml.Node | None, noun: str) -> None:
        self.line = node.start_mark.line + 1 if node else 1
        if not isinstance(node, yaml.MappingNode):
            raise DefinitionError(
                self.line, f"{noun} must be keys with values, one `key: value` a line."
            )
        self._noun = noun
        self._lines: dict[str, int] = {}
        self._nodes: dict[str, yaml.Node] = {}
        for key, value in node.value:
            self._lines[key.value] = key.start_mark.line + 1
            if value.value not in ("", "~", "null") or value.style:
                self._nodes[key.value] = value

    @classmethod
    def read(cls, text: str) -> "DefinitionFields":
        try:
            return cls(yaml_text.compose(text, _LIMITS), _LIMITS.subject)
        except yaml_text.YamlError as error:
            raise DefinitionError(error.line, error.reason) from None

    @property
    def names(self) -> list[str]:
        return list(self._nodes)

    def span(self, name: str) -> tuple[int, int]:
        """Where a value stands in the text, with its quotes."""
        return self._nodes[name].start_mark.index, self._nodes[name].end_mark.index

    def error_at(self, name: str, reason: str) -> DefinitionError:
        return DefinitionError(self._lines.get(name, self.line), reason)

    def allow(self, names: Collection[str]) -> None:
        for name in self._lines:
            if name not in names:
                raise self.error_at(name, f"“{name}” has no meaning here. Use {', '.join(names)}.")

    def text(self, name: str, default: str | None = None) -> str:
        if name not in self._nodes and default is not None:
            return default
        node = self._required(name)
        if not isinstance(node, yaml.ScalarNode):
            raise self.error_at(name, f"“{name}” must be text. Put quotes round it.")
        if default is None and not node.value.strip():
            raise self.error_at(name, f"“{name}” is empty. Fill it in.")
        if "\0" in node.value:
            raise self.error_at(
                name, f"“{name}” holds an escape that is no character. Take it out."
            )
        return str(node.value)

    def value(self, name: str, read: Callable[[str], T], default: str | None = None) -> T:
        text = self.text(name, default)
        try:
            return read(text)
        except BuzzError as error:
            raise self.error_at(name, str(error)) from None

    def choice(self, name: str, among: Collection[str], default: str | None = None) -> str:
        if (text := self.text(name, default).lower()) not in among:
            reason = f"“{one_line(text, 40)}” is unknown. “{name}” is one of {', '.join(among)}."
            raise self.error_at(name, reason)
        return text

    def part(self, name: str) -> "DefinitionFields":
        return DefinitionFields(self._required(name), f"“{name}”")

    def parts(self, name: str, noun: str, most: int) -> list["DefinitionFields"]:
        node = self._required(name)
        if not isinstance(node, yaml.SequenceNode) or not 0 < len(node.value) <= most:
            raise self.error_at(
                name, f"“{name}” is a list of 1 to {most}, each starting with “- ”."
            )
        return [DefinitionFields(each, noun) for each in node.value]

    def _required(self, name: str) -> yaml.Node:
        if name in self._lines and name not in self._nodes:
            raise self.error_at(
                name, f"“{name}” is empty. Fill it in, and quote what starts with #."
            )
        if name not in self._nodes:
            raise self.error_at(name, f"{self._noun} needs “{name}”. Add it.")
        return self._nodes[name]
