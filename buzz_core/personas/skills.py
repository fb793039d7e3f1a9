"""The skills that a project has: those in its registry, and those with a folder."""

from dataclasses import dataclass, field

from buzz_core.personas import sheet, values
from buzz_core.personas.problems import Problem
from buzz_core.personas.sheet import Sheet

REGISTRY = "skills.registry.yml"
LEVELS = ("safe", "moderate", "elevated", "critical")


@dataclass(frozen=True)
class Skill:
    id: str
    title: str
    description: str = ""
    category: str = ""
    security_level: str = ""
    roles: list[str] = field(default_factory=list)
    implies: list[str] = field(default_factory=list)
    conflicts_with: list[str] = field(default_factory=list)
    technologies: list[str] = field(default_factory=list)
    """It needs one of these."""
    is_deprecated: bool = False
    successor: str = ""

    def cautions(self, role: str, chosen: list[str], technologies: list[str]) -> list[str]:
        clashes = [each for each in self.conflicts_with if each in chosen]
        lacking = [each for each in self.implies if each not in chosen]
        needed, used = ({x.lower() for x in each} for each in (self.technologies, technologies))
        is_unsupported = needed and used and not needed & used
        notes = {
            f"is deprecated{f'; use {self.successor}' * bool(self.successor)}": self.is_deprecated,
            f"is meant for a {' or '.join(self.roles)}": self.roles and role not in self.roles,
            f"conflicts with {', '.join(clashes)}": clashes,
            f"goes with {', '.join(lacking)}": lacking,
            f"needs {' or '.join(self.technologies)}": is_unsupported,
        }
        return [f"{self.id} {words}." for words, holds in notes.items() if holds]


def in_registry(text: str, file: str, problems: list[Problem] | None = None) -> dict[str, Skill]:
    """Given `problems`, a bad entry is added to them, and the rest is read."""
    listed, found = Sheet.of_yaml(text, file).part("skills"), {}
    for id_, keys in listed.rest.items():
        try:
            found[id_] = _registered(id_, listed.part(id_, keys or {}))
        except Problem as problem:
            if problems is None:
                raise
            problems.append(problem)
    return found


def in_folder(id_: str, data: bytes, file: str) -> Skill:
    head, _ = Sheet.of_markdown(sheet.decoded(data, file), file, is_required=False, is_loose=True)
    return Skill(
        id_, head.take("name", values.text) or id_, head.take("description", values.text) or ""
    )


def _registered(id_: str, keys: Sheet) -> Skill:
    return Skill(
        id_,
        title=keys.take("name", values.text) or id_,
        description=keys.take("description", values.text) or "",
        category=keys.take("category", values.text) or "",
        security_level=keys.take("security_level", values.choice(*LEVELS)) or "",
        roles=[role.lower() for role in keys.take("requires_role", values.names) or ()],
        implies=keys.take("implies", values.names) or [],
        conflicts_with=keys.take("conflicts_with", values.names) or [],
        technologies=keys.take("requires_technologies", values.names) or [],
        is_deprecated=keys.take("deprecated", values.flag) or False,
        successor=keys.take("deprecated_by", values.text) or "",
    )
