"""A project's profile and its teams. Both can override what a spec says."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from msgspec.structs import replace

from buzz_core.personas.formats import spec
from buzz_core.personas.model import CLAUDE, COPILOT, Persona
from buzz_core.personas.parsing import values
from buzz_core.personas.parsing.field_reader import FieldReader
from buzz_core.personas.parsing.problems import InvalidValue
from buzz_core.personas.project import context_packs
from buzz_core.personas.project.context_packs import PlaceholderValues

Overrides = Mapping[str, Mapping[str, Any]]
"""By agent, the fields to change."""

_BUDGET = 8000
_UNUSED = ("false", "no", "off", "none", "0", "")


@dataclass(frozen=True)
class ProjectProfile:
    placeholders: PlaceholderValues = field(default_factory=PlaceholderValues)
    context_packs: list[str] = field(default_factory=list)
    """An empty list means all."""
    targets: list[str] | None = None
    """`None`, for a project with no profile, leaves each spec to its own."""
    budget: int = _BUDGET
    overrides: Overrides = field(default_factory=dict)
    file: str = ""

    @classmethod
    def read(cls, reader: FieldReader) -> Self:
        names = ("project", "paths", "commands")
        groups = {name: reader.take(name, _placeholder_values) or {} for name in names}
        groups["technologies"] = {x: x for x in reader.take("technologies", _technologies) or ()}
        packs = reader.take("context_packs", values.names) or ()
        return cls(
            PlaceholderValues(groups),
            list(map(context_packs.id_of, packs)),
            reader.take("sync_targets", values.CONVERTERS["targets"]) or [COPILOT, CLAUDE],
            reader.take("agents_md_budget", values.count) or _BUDGET,
            _overrides(reader),
            str(reader.file),
        )


@dataclass(frozen=True)
class Team:
    id: str
    name: str
    file: str = ""
    description: str = ""
    enabled: list[str] | None = None
    """`None` is every agent."""
    disabled: list[str] = field(default_factory=list)
    overrides: Overrides = field(default_factory=dict)

    @classmethod
    def read(cls, reader: FieldReader) -> Self:
        id_ = reader.require("id", "id: web", spec.CONVERTERS["id"])
        name = reader.require("name", "name: Web")
        if reader.has("agents.enable") or reader.has("agents.disable"):
            enabled, disabled = (reader.take(f"agents.{x}", _ids) for x in ("enable", "disable"))
        else:
            enabled, disabled = reader.take("agents", _listed_members) or (None, None)
        about = reader.text("description")
        members = None if enabled == ["all"] else enabled
        return cls(id_, name, str(reader.file), about, members, disabled or [], _overrides(reader))

    def has(self, agent: str) -> bool:
        return agent not in self.disabled and (self.enabled is None or agent in self.enabled)


def overridden(persona: Persona, changes: Mapping[str, Any]) -> Persona:
    """Lists are joined. An item that both have, by its name, is the override's."""
    fields = {}
    for name, value in changes.items():
        own = getattr(persona, name)
        if isinstance(value, list):
            value = list({_identity(item): item for item in (*own, *value)}.values())
        fields[name] = own | value if isinstance(value, dict) else value
    return replace(persona, **fields | {"id": persona.id})


def _identity(item: Any) -> str:
    return item if isinstance(item, str) else str(getattr(item, item.__struct_fields__[0]))


def _overrides(reader: FieldReader) -> Overrides:
    by_agent = reader.section("overrides")
    return {
        id_.lower(): spec.fields_in(by_agent.section(id_, fields))
        for id_, fields in by_agent.unread.items()
        if isinstance(fields, dict)
    }


def _ids(value: Any) -> list[str]:
    return [each.lower() for each in values.names(value)]


def _listed_members(value: Any) -> tuple[list[str] | None, list[str]]:
    """The form in Agent Teams' docs: ids, or entries of an id and `enabled`."""
    if value == {}:
        return None, []
    entries = [each if isinstance(each, dict) else {"id": each} for each in values.as_list(value)]
    if not all(each.get("id") for each in entries):
        raise InvalidValue("Write it like {enable: [a, b]}, or [{id: a, enabled: true}].")
    is_on = {values.text(x["id"]).lower(): values.flag(x.get("enabled", True)) for x in entries}
    return [x for x in is_on if is_on[x]] or None, [x for x in is_on if not is_on[x]]


def _placeholder_values(value: Any) -> dict[str, str]:
    """A list is joined. What nests deeper has no placeholder, and is passed over."""
    given = values.mapping(value, "{name: value}").items()
    return {key: ", ".join(values.texts(x)) for key, x in given if not isinstance(x, dict)}


def _technologies(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [name for name, used in value.items() if str(used).strip().lower() not in _UNUSED]
    return values.names(value)
