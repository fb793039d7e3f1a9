"""Read the keys of a YAML, JSON, TOML or Markdown file. Those that nobody takes are unknown."""

import json
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Self, TypeVar

import yaml

from buzz_core import toml_errors, yaml_text
from buzz_core.personas.model import Extras
from buzz_core.personas.parsing import file_tree, values
from buzz_core.personas.parsing.problems import FileProblem, InvalidValue

T = TypeVar("T")

_FRONT_MATTER = re.compile(r"(\s*)---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)", re.S | re.M)
_MAX_FRONT_MATTER_BYTES = 2**20
_MAX_LOOSE_VALUES = 200
_UNCLOSED = re.compile(r"\s*---[ \t]*\n\s*[\w-]+:")
_NEXT_KEY = r"(?!user:|assistant:)(?:[a-z][\w-]*|(?i:name|model|\w*tools)):(?!//)"
_LONG_DESCRIPTION = re.compile(
    rf"^description:[ \t]+([^\s\"'|>].*?)\n(?={_NEXT_KEY}|\Z)", re.S | re.M
)
_ANCHOR_OR_ALIAS = re.compile(r"&[\w-]+( .*)?|\*[\w-]+|\[\*\w.*\]")
_LOOSE_VALUE = re.compile(r"^([\w-]+:[ \t]+)([^\s\"'|>].*)$", re.M)


class FieldReader:
    def __init__(
        self, data: object, file: object, text: str = "", first_line: int = 1, at: str = ""
    ) -> None:
        """`at` is its path within the file, for a part of one."""
        self.file = file
        self._text = text
        self._first_line = first_line
        self._at = at
        if not isinstance(data, dict | None):
            raise self.problem("", "This must be keys with values, like “name: Scout”.")
        self.unread: dict[str, Any] = self._copied(data or {}, 0)

    @classmethod
    def from_yaml(cls, text: str, file: object) -> Self:
        return cls(load_yaml(text, file), file, text)

    @classmethod
    def from_json(cls, text: str, file: object) -> Self:
        try:
            return cls(json.loads(text), file, text)
        except json.JSONDecodeError as error:
            remedy = "Check the commas and quotes, and take out any comment or ``` line."
            reason = f"This is not valid JSON: {error.msg}. {remedy}"
            raise FileProblem(file, reason, error.lineno) from None
        except (RecursionError, ValueError):
            raise FileProblem(
                file, "This JSON nests too deep, or has a huge number. Simplify it."
            ) from None

    @classmethod
    def from_toml(cls, text: str, file: object) -> Self:
        try:
            return cls(tomllib.loads(text), file, text)
        except (ValueError, RecursionError) as error:
            line = re.search(r"line (\d+)", str(error))
            why = toml_errors.explained(error, text)
            reason = f"This is not valid TOML: {why}. Check the quotes."
            raise FileProblem(file, reason, int(line[1]) if line else None) from None

    @classmethod
    def from_markdown(
        cls, text: str, file: object, *, is_required: bool = True, is_strict: bool = False
    ) -> tuple[Self, str]:
        """Return the front matter and the body. Unless `is_strict`, colons need no quotes."""
        found = _FRONT_MATTER.match(text)
        if found is None:
            if is_required or _UNCLOSED.match(text):
                raise FileProblem(
                    file, "It must start with YAML between two lines of ---. Add them.", 1
                )
            return cls({}, file), text.strip()
        head, first_line = found[2], found[1].count("\n") + 2
        body = text[found.end() :].strip()
        file_tree.check_size(head.encode(), _MAX_FRONT_MATTER_BYTES, file)
        for loosen in () if is_strict else (_with_quotes, _with_description_joined):
            with suppress(FileProblem):
                return cls(load_yaml(head, file), file, head, first_line), body
            head = loosen(found[2])
        return cls(load_yaml(head, file, first_line), file, head, first_line), body

    def has(self, path: str) -> bool:
        return find_keys(self.unread, path) is not None

    def peek(self, key: str) -> Any:
        """Return the value of a key at the top, and leave it there."""
        keys = find_keys(self.unread, key)
        return self.unread[keys[0]] if keys else None

    def take(self, path: str, convert: Callable[[Any], T]) -> T | None:
        """Remove a key and return its value. A null is the same as no key."""
        keys = find_keys(self.unread, path)
        value = None if keys is None else pop_keys(self.unread, keys)
        try:
            return None if value is None else convert(value)
        except InvalidValue as wrong:
            raise self.problem(path, str(wrong)) from None

    def text(self, path: str) -> str:
        return self.take(path, values.text) or ""

    def require(self, path: str, example: str, convert: values.Converter = values.text) -> Any:
        value = self.take(path, convert)
        if not value:
            raise self.problem(path, f"It is missing or empty. Add it, like “{example}”.")
        return value

    def take_all(
        self, table: Mapping[str, str], converters: Mapping[str, values.Converter]
    ) -> dict[str, Any]:
        """`table` gives each field's paths. The first that is there wins, and lists are joined."""
        fields: dict[str, Any] = {}
        for name, paths in table.items():
            for path in paths.split():
                value = self.take(path, converters[name])
                if isinstance(value, list) and name in fields:
                    fields[name] += [each for each in value if each not in fields[name]]
                elif value is not None:
                    fields.setdefault(name, value)
        return fields

    def section(self, path: str, data: object = None) -> "FieldReader":
        """Return the keys under `path`, or those of `data`, which was found there."""
        data = self.take(path, lambda value: value) if data is None else data
        return FieldReader(data, self.file, self._text, self._first_line, f"{self._at}{path}.")

    def extras(self, family: str) -> Extras:
        """Return the keys that were not taken, to be written back to this family of formats."""
        return {family: self.unread} if self.unread else {}

    def problem(self, path: str, reason: str) -> FileProblem:
        whole = f"{self._at}{path}".rstrip(".")
        return FileProblem(self.file, reason, self._line_of(whole), whole)

    def _line_of(self, path: str) -> int:
        """A key that is missing gets the line of its parent."""
        if top := _outline(self._text):
            return self._first_line + _line_in(top, path)
        start = 0
        for key in path.split("."):
            spelled = "[-_]?".join(map(re.escape, _plain(key)))
            pattern = re.compile(rf"(?<![\w-])[\"']?{spelled}[\"']?[ \t]*[:=]", re.I)
            places = [found.start() for found in pattern.finditer(self._text, start)][:100]
            if not start:  # A key at the top is the least indented of its name.
                places.sort(key=lambda place: place - self._text.rfind("\n", 0, place))
            if places and key and not key.isdecimal():
                start = places[0]
        return self._first_line + self._text.count("\n", 0, start)

    def _copied(self, value: Any, depth: int) -> Any:
        if depth > yaml_text.MAX_DEPTH:
            raise self.problem("", "It nests too deep. Simplify it.")
        if isinstance(value, dict):
            return {self._copied(k, depth): self._copied(v, depth + 1) for k, v in value.items()}
        if isinstance(value, list | tuple | set):
            return [self._copied(each, depth + 1) for each in value]
        if isinstance(value, str):
            return value if value.isascii() else value.encode(errors="replace").decode()
        return value if isinstance(value, int | float | None) else str(value)


def load_yaml(text: str, file: object, first_line: int = 1) -> Any:
    try:
        return yaml_text.load(text)
    except yaml_text.YamlError as error:
        raise FileProblem(file, error.reason, first_line + error.line - 1) from None


def find_keys(data: Any, path: str) -> list[str] | None:
    """Return a dotted path as it is spelled there: in any case, with or without - and _."""
    keys = []
    for wanted in path.split("."):
        if not isinstance(data, Mapping):
            return None
        plain = _plain(wanted)
        key = wanted if wanted in data else next((x for x in data if _plain(x) == plain), None)
        if key is None:
            return None
        keys.append(key)
        data = data[key]
    return keys


def pop_keys(data: Any, keys: list[str]) -> Any:
    """Remove a value, and what held it if that is then empty."""
    if len(keys) == 1:
        return data.pop(keys[0])
    value = pop_keys(data[keys[0]], keys[1:])
    if not data[keys[0]]:
        del data[keys[0]]
    return value


def place_for(data: dict[str, Any], path: str) -> tuple[dict[str, Any], str]:
    """Return the mapping and key at which to set a path. A key keeps its spelling."""
    first, _, rest = path.partition(".")
    key = (find_keys(data, first) or [first])[0]
    if not rest:
        return data, key
    if not isinstance(data.get(key), dict):
        data[key] = {}
    return place_for(data[key], rest)


def set_path(data: dict[str, Any], path: str, value: object) -> None:
    parent, key = place_for(data, path)
    parent[key] = value


def without_empty(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def add_extras(known: dict[str, Any], extras: Mapping[str, Any]) -> dict[str, Any]:
    """Add the keys that were kept from a file, wherever they do not clash."""
    for key, value in extras.items():
        if isinstance(value, dict) and isinstance(known.get(key), dict):
            add_extras(known[key], value)
        else:
            known.setdefault(key, value)
    return known


def markdown(head: Mapping[str, Any], body: str, comment: str = "") -> bytes:
    note = f"# {comment}\n" if comment else ""
    return f"---\n{note}{yaml_text.dump(head)}---\n\n{body}\n".encode()


def _plain(key: object) -> str:
    return str(key).replace("_", "").replace("-", "").lower()


@lru_cache(maxsize=1)
def _outline(text: str) -> yaml.MappingNode | None:
    """Return where each key and value stands, if the text is keys with values in YAML or JSON."""
    try:
        top = yaml_text.compose(text)
    except yaml_text.YamlError:
        return None
    return top if isinstance(top, yaml.MappingNode) else None


def _line_in(node: Any, path: str) -> int:
    line = 0
    for wanted in path.split("."):
        if isinstance(node, yaml.MappingNode):
            pairs = [pair for pair in node.value if _plain(pair[0].value) == _plain(wanted)]
        elif isinstance(node, yaml.SequenceNode):
            pairs = [(each, each) for n, each in enumerate(node.value) if str(n) == wanted]
        else:
            break
        if pairs:
            line, node = pairs[0][0].start_mark.line, pairs[0][1]
    return line


def _with_quotes(head: str) -> str:
    return _LOOSE_VALUE.sub(_quoted_if_need_be, head, count=_MAX_LOOSE_VALUES)


def _with_description_joined(head: str) -> str:
    return _with_quotes(_LONG_DESCRIPTION.sub(_on_one_line, head, count=1))


def _on_one_line(found: re.Match[str]) -> str:
    """A description may run on through examples. Blank lines keep the later line numbers right."""
    if "\n" not in found[1].strip():
        return found[0]
    return f"description: {json.dumps(found[1], ensure_ascii=False)}" + "\n" * found[0].count("\n")


def _quoted_if_need_be(line: re.Match[str]) -> str:
    value = line[2].rstrip()
    if value[0] in "[{" and value.count(value[0]) > value.count("]" if value[0] == "[" else "}"):
        return line[0]  # It goes on in the next line, or else is a mistake to report.
    if _ANCHOR_OR_ALIAS.fullmatch(value):
        return line[0]
    try:
        yaml_text.load(line[0])
    except yaml_text.YamlError:
        return line[1] + json.dumps(value, ensure_ascii=False)
    return line[0]
