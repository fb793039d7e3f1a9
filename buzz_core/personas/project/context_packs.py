"""Context packs: a project's notes for its agents, with placeholders that its profile fills."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from buzz_core.personas import secrets
from buzz_core.personas.parsing import values
from buzz_core.personas.parsing.field_reader import FieldReader
from buzz_core.personas.parsing.problems import FileProblem

ESSENTIAL, STANDARD, REFERENCE = "essential", "standard", "reference"
MAX_INCLUDE_DEPTH = 5
_MAX_STEPS = 50_000
_MAX_CHARACTERS = 2**21
_TAG = re.compile(r"(\{\{[^{}\n]{1,200}\}\})")
_LOGIN = re.compile(r"://[^/@\s]+@")
_GROUPS = {"path": "paths", "command": "commands", "technology": "technologies"}


@dataclass(frozen=True)
class ContextPack:
    id: str
    file: str
    text: str
    priority: str = STANDARD
    description: str = ""

    @classmethod
    def read(cls, id_: str, text: str, file: str) -> "ContextPack":
        head, body = FieldReader.from_markdown(text, file, is_required=False)
        priority = head.take("priority", values.choice(ESSENTIAL, STANDARD, REFERENCE))
        return cls(id_, file, body, priority or STANDARD, head.text("description"))


def id_of(name: str) -> str:
    """`project:style` and `style` name the same file."""
    return name.strip().lower().removeprefix("project:")


@dataclass
class _Block:
    test: str = ""
    parts: list["str | _Block"] = field(default_factory=list)
    otherwise: list["str | _Block"] | None = None


@dataclass(frozen=True)
class PlaceholderValues:
    """What a profile says, by group: project, paths, commands and technologies."""

    groups: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def value(self, name: str) -> str | None:
        group, key = [*map(str.strip, re.split(r"[:.]", name, maxsplit=1)), ""][:2]
        if group == "env":  # What is generated gets committed, so a secret stays a placeholder.
            value = os.environ.get(key)
            return None if secrets.is_secret(key) or _LOGIN.search(value or "") else value
        known = self.group(group)
        return known.get(key) or next((known[x] for x in known if x.lower() == key.lower()), None)

    def group(self, name: str) -> Mapping[str, str]:
        return self.groups.get(_GROUPS.get(name.lower(), name.lower()), {})

    def fill(self, text: str) -> str:
        """Fill a spec's text, which has no blocks or includes. An unknown name stays as it is."""
        if "{{" not in text:
            return text
        return _TAG.sub(lambda tag: self.value(tag[0][2:-2].strip()) or tag[0], text)


def expand(
    pack: ContextPack, placeholders: PlaceholderValues, find: Callable[[str], ContextPack | None]
) -> str:
    pieces, size = [], 0
    for steps, piece in enumerate(_Expansion(placeholders, find).of(pack, 0)):
        pieces.append(piece)
        if (size := size + len(piece)) > _MAX_CHARACTERS or steps > _MAX_STEPS:
            raise FileProblem(pack.file, "Its includes and loops make it too large. Use fewer.")
    return "".join(pieces).strip()


@dataclass(frozen=True)
class _Expansion:
    placeholders: PlaceholderValues
    find: Callable[[str], ContextPack | None]

    def of(self, pack: ContextPack, depth: int) -> Iterator[str]:
        if depth > MAX_INCLUDE_DEPTH:
            raise FileProblem(
                pack.file, f"Includes nest over {MAX_INCLUDE_DEPTH} deep here. Look for a loop."
            )
        return self._parts(_parsed(pack), {}, depth)

    def _parts(
        self, parts: list["str | _Block"], item: Mapping[str, str], depth: int
    ) -> Iterator[str]:
        yield ""  # So that an empty loop also counts toward the limit.
        for part in parts:
            if isinstance(part, _Block):
                yield from self._block(part, item, depth)
            elif not _TAG.fullmatch(part):
                yield part
            elif (name := part[2:-2].strip()).startswith("include:") and (
                other := self.find(name[8:])
            ):
                yield from self.of(other, depth + 1)
            else:
                yield item.get(name.lstrip("@")) or self.placeholders.value(name) or part

    def _block(self, block: _Block, item: Mapping[str, str], depth: int) -> Iterator[str]:
        verb, _, subject = block.test.partition(" ")
        if verb == "each":
            for key, value in self.placeholders.group(subject.strip()).items():
                each = {"this": value, "key": key, "value": value}
                yield from self._parts(block.parts, each, depth)
        else:
            holds = bool(self.placeholders.value(subject.strip())) == (verb == "if")
            yield from self._parts(block.parts if holds else block.otherwise or [], item, depth)


def _parsed(pack: ContextPack) -> list["str | _Block"]:
    opened = [_Block()]
    for piece in _TAG.split(pack.text):
        tag = piece[2:-2].strip() if _TAG.fullmatch(piece) else ""
        block = opened[-1]
        into = block.parts if block.otherwise is None else block.otherwise
        if re.match(r"#(if|unless|each) ", tag) and len(opened) <= 20:
            inner = _Block(tag[1:])
            into.append(inner)
            opened.append(inner)
        elif block.test and tag == f"/{block.test.split()[0]}":
            opened.pop()
        elif block.test and tag == "else":
            block.otherwise = []
        else:
            into.append(piece)
    if unclosed := opened[-1].test:
        reason = f"This is never closed. Add {{{{/{unclosed.split()[0]}}}}}."
        raise FileProblem(pack.file, reason, field=f"{{{{#{unclosed}}}}}")
    return opened[0].parts
