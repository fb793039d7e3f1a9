"""The one reader and writer of YAML: its limits, and errors that name the line.

Values are typed as the tools that share these files type them: by YAML 1.2, where `no` is a word.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import yaml

from buzz_core.errors import InvalidInput

MAX_DEPTH = 40
MAX_NODES = 100_000
"""With every alias expanded. A node also counts once for each 100 characters."""
_REMEDY = "Indent with spaces, and quote a value that holds : or #, or starts with *, @ or {."
_PASTED = re.compile(r"^```|^ *\t|^ *[\w-]+:\xa0", re.M)
_PASTED_REASONS = {
    "`": "A line of ``` is not YAML. Take it out.",
    "\t": "YAML allows no tab here. Indent with spaces.",
    "\xa0": "A no-break space follows the colon. Type a plain one.",
}
_RESOLVERS = {
    "null": (r"~|null|Null|NULL|", "~nN"),
    "bool": (r"true|True|TRUE|false|False|FALSE", "tTfF"),
    "int": (r"-?(?:0|[1-9][0-9]{0,17})", "-0123456789"),
    "float": (r"-?[0-9]{1,17}\.[0-9]{1,17}", "-0123456789"),
    "merge": (r"<<", "<"),
}


class YamlError(InvalidInput):
    def __init__(self, line: int, reason: str) -> None:
        """`line` counts from 1. `reason` gives the cause, and then the remedy."""
        super().__init__(f"Line {line}: {reason}")
        self.line, self.reason = line, reason


@dataclass(frozen=True)
class YamlLimits:
    subject: str = "This YAML"
    """What errors call the text."""
    max_bytes: int = 2 * 2**20
    max_depth: int = MAX_DEPTH
    allows_aliases: bool = True


_DEFAULT_LIMITS = YamlLimits()


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 - the library's own way

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _check_keys(node)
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
    style = None
    if "\n" in text:
        style = "|"
    elif re.search("[\x85\u2028\u2029]", text):
        style = '"'  # YAML breaks a line at these, unless they are escaped.
    elif re.fullmatch(r"0o\d+|[-+.\d]+[eE][-+\d]+|\d+", text):
        style = "'"  # The dumper quotes the numbers of YAML 1.1, but not all those of 1.2.
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def load(text: str) -> Any:
    with _checked(text, _DEFAULT_LIMITS):
        return yaml.load(text, _Loader)


def load_as_text(text: str) -> Any:
    """Every scalar stays text, as it was written."""
    with _checked(text, _DEFAULT_LIMITS):
        return yaml.load(text, yaml.CBaseLoader)


def compose(text: str, limits: YamlLimits = _DEFAULT_LIMITS) -> yaml.Node | None:
    """Return the tree of nodes, each of which knows its place in the text."""
    with _checked(text, limits):
        top: yaml.Node | None = yaml.compose(text, yaml.CBaseLoader)
    nodes = [top]
    for node in nodes:
        if isinstance(node, yaml.MappingNode):
            _check_keys(node)
            nodes += (value for _, value in node.value)
        elif isinstance(node, yaml.SequenceNode):
            nodes += node.value
    return top


def scalars(text: str) -> list[Any]:
    """Return the parser's event for each key and plain value, with its place and style."""
    with _checked(text, _DEFAULT_LIMITS):
        return [x for x in yaml.parse(text, yaml.CBaseLoader) if isinstance(x, yaml.ScalarEvent)]


def dump(data: object, **style: Any) -> str:
    return str(
        yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30, **style)
    )


def dump_inline(value: object, quote: str | None = None) -> str:
    """Write a value as it would stand within brackets."""
    return dump([value], default_flow_style=True, default_style=quote)[1:-2]


@contextmanager
def _checked(text: str, limits: YamlLimits) -> Iterator[None]:
    """Enforce the limits, and turn what the library raises into a `YamlError`."""
    try:
        _check_limits(text, limits)
        yield
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        raise _explained(error, text) from None


def _check_limits(text: str, limits: YamlLimits) -> None:
    """This comes before anything is built, since a few lines of aliases can stand for gigabytes."""
    if len(text.encode(errors="replace")) > limits.max_bytes:
        raise YamlError(1, f"{limits.subject} is at most {limits.max_bytes:,} bytes. Split it.")
    total = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.CBaseLoader):
        if isinstance(event, yaml.ScalarEvent):
            size = 1 + len(event.value) // 100
            total += size
            sizes[event.anchor] = size
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            total += 1
            sizes[event.anchor] = MAX_NODES  # Until it is closed, an alias to it is a loop.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.AliasEvent):
            if not limits.allows_aliases:
                raise _error_at(event, f"{limits.subject} takes no aliases. Write the value out.")
            total += sizes.get(event.anchor, 0)
        if len(opened) > limits.max_depth:
            raise _error_at(event, f"This nests deeper than {limits.max_depth}. Flatten it.")
        if total > MAX_NODES:
            raise _error_at(event, f"{limits.subject} is too large with its aliases. Split it.")


def _check_keys(node: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode):
            reason = "A key must be plain text. Put quotes round a value that starts with {{."
            raise _error_at(key, reason)
        if key.value in seen:
            raise _error_at(key, f"“{key.value}” is there twice. Keep one.")
        seen.add(key.value)


def _error_at(node_or_event: Any, reason: str) -> YamlError:
    return YamlError(node_or_event.start_mark.line + 1, reason)


def _explained(error: Exception, text: str) -> YamlError:
    if not isinstance(error, yaml.MarkedYAMLError):
        cause = getattr(error, "reason", "a tagged value cannot be read")
        line = text.encode(errors="replace")[: getattr(error, "position", 0)].count(b"\n")
        return YamlError(line + 1, f"This is not valid YAML: {cause}. Take it out.")
    mark = error.problem_mark or error.context_mark
    # libyaml puts the end of the text on a line of its own.
    line = min(mark.line, text.count("\n")) if mark else 0
    if pasted := _PASTED.search(text):
        pasted_line = text.count("\n", 0, pasted.start())
        if abs(pasted_line - line) <= 1:
            return YamlError(pasted_line + 1, _PASTED_REASONS[pasted[0][-1]])
    reason = f"This is not valid YAML: {error.problem}. "
    is_layout = (error.context and "nesting" not in reason) or "mapping values" in reason
    return YamlError(line + 1, reason + (_REMEDY if is_layout else "Change that line."))
