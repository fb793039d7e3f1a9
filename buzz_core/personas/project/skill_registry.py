"""The skills that a project has: those in its registry, and those with a folder."""

from dataclasses import dataclass, field

from buzz_core.personas.parsing import file_tree, values
from buzz_core.personas.parsing.field_reader import FieldReader
from buzz_core.personas.parsing.problems import FileProblem

REGISTRY = "skills.registry.yml"
LEVELS = ("safe", "moderate", "elevated", "critical")


@dataclass(frozen=True)
class ProjectSkill:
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
        notes = []
        if self.is_deprecated:
            advice = f"; use {self.successor}" if self.successor else ""
            notes.append(f"is deprecated{advice}")
        if self.roles and role not in self.roles:
            notes.append(f"is meant for a {' or '.join(self.roles)}")
        if clashes:
            notes.append(f"conflicts with {', '.join(clashes)}")
        if lacking:
            notes.append(f"goes with {', '.join(lacking)}")
        if needed and used and not needed & used:
            notes.append(f"needs {' or '.join(self.technologies)}")
        return [f"{self.id} {note}." for note in notes]


def read(text: str, problems: list[FileProblem]) -> dict[str, ProjectSkill]:
    """A bad entry is added to `problems`, and the rest is read."""
    listed, found = FieldReader.of_yaml(text, REGISTRY).part("skills"), {}
    for id_, keys in listed.rest.items():
        try:
            found[id_] = _registered(id_, listed.part(id_, keys or {}))
        except FileProblem as problem:
            problems.append(problem)
    return found


def in_folder(id_: str, data: bytes, file: str) -> ProjectSkill:
    head, _ = FieldReader.of_markdown(file_tree.decode(data, file), file, is_required=False)
    return ProjectSkill(id_, head.text("name") or id_, head.text("description"))


def _registered(id_: str, keys: FieldReader) -> ProjectSkill:
    return ProjectSkill(
        id_,
        title=keys.text("name") or id_,
        description=keys.text("description"),
        category=keys.text("category"),
        security_level=keys.take("security_level", values.choice(*LEVELS)) or "",
        roles=[role.lower() for role in keys.take("requires_role", values.names) or ()],
        implies=keys.take("implies", values.names) or [],
        conflicts_with=keys.take("conflicts_with", values.names) or [],
        technologies=keys.take("requires_technologies", values.names) or [],
        is_deprecated=keys.take("deprecated", values.flag) or False,
        successor=keys.text("deprecated_by"),
    )
