"""YAML as the tools that share these files read it: version 1.2, in which `no` is a word."""

import re
from functools import lru_cache
from typing import Any

import yaml

from buzz_core import yaml_errors
from buzz_core.personas.parsing.problems import FileProblem

MAX_DEPTH = 40
MAX_NODES = 100_000
"""With every alias expanded. A node also counts once for each 100 characters."""
_RESOLVERS = {
    "null": (r"~|null|Null|NULL|", "~nN"),
    "bool": (r"true|True|TRUE|false|False|FALSE", "tTfF"),
    "int": (r"-?(?:0|[1-9][0-9]{0,17})", "-0123456789"),
    "float": (r"-?[0-9]{1,17}\.[0-9]{1,17}", "-0123456789"),
    "merge": (r"<<", "<"),
}


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 - the library's own way

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(None, None, "a key must be plain text", key.start_mark)
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"“{key.value}” is there twice", key.start_mark
                )
            seen.add(key.value)
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


for _tag, (_pattern, _starts) in _RESOLVERS.items():
    _Loader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), [*_starts, ""]
    )


def _construct_fraction(_: _Loader, node: yaml.ScalarNode) -> float | str:
    """As a number, version 1.10 would become 1.1."""
    number = float(node.value)
    return number if str(number) == node.value else str(node.value)


_Loader.add_constructor("tag:yaml.org,2002:float", _construct_fraction)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # The dumper quotes what YAML 1.1 would take for a number, but not all that 1.2 would.
    style = (
        "|"
        if "\n" in text
        else "'"
        if re.fullmatch(r"0o\d+|[-+.\d]+[eE][-+\d]+|\d+", text)
        else None
    )
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def load(text: str, file: object, first_line: int = 1) -> Any:
    try:
        _check_size(text)
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        line, words = yaml_errors.explain(error, text)
        raise FileProblem(file, words, first_line + line) from None


@lru_cache(maxsize=1)
def outline(text: str) -> yaml.MappingNode | None:
    """Return where each key and value stands, if the text is keys with values in YAML or JSON."""
    try:
        _check_size(text)
        top = yaml.compose(text, _Loader)
    except (yaml.YAMLError, ValueError):
        return None
    return top if isinstance(top, yaml.MappingNode) else None


def continued_lines(text: str) -> set[int]:
    """Return the lines, from 0, on which a value goes on. There, a # starts no comment."""
    lines: set[int] = set()
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            start: Any = event.start_mark
            end: Any = event.end_mark
            lines.update(range(start.line + 1, end.line + bool(end.column)))
    return lines


def dump(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


def _check_size(text: str) -> None:
    """Before anything is built, since a few lines of aliases can stand for gigabytes."""
    total, sizes = 0, {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            total += (size := 1 + len(event.value) // 100)
            sizes[event.anchor] = size
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            total, sizes[event.anchor] = total + 1, MAX_NODES  # An alias to it is a loop, so far.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 0)
        if total > MAX_NODES or len(opened) > MAX_DEPTH:
            problem = (
                "it is too large with its aliases" if total > MAX_NODES else "it nests too deep"
            )
            mark: Any = event.start_mark
            raise yaml.MarkedYAMLError(None, None, problem, mark)
