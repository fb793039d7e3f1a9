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

    def warnings(self, role: str, chosen: list[str], technologies: list[str]) -> list[str]:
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
    listed, found = FieldReader.from_yaml(text, REGISTRY).section("skills"), {}
    for id_, fields in listed.unread.items():
        try:
            found[id_] = _registered(id_, listed.section(id_, fields or {}))
        except FileProblem as problem:
            problems.append(problem)
    return found


def read_skill(id_: str, data: bytes, file: str) -> ProjectSkill:
    head, _ = FieldReader.from_markdown(file_tree.decode(data, file), file, is_required=False)
    return ProjectSkill(id_, head.text("name") or id_, head.text("description"))


def _registered(id_: str, reader: FieldReader) -> ProjectSkill:
    return ProjectSkill(
        id_,
        title=reader.text("name") or id_,
        description=reader.text("description"),
        category=reader.text("category"),
        security_level=reader.take("security_level", values.choice(*LEVELS)) or "",
        roles=[role.lower() for role in reader.take("requires_role", values.names) or ()],
        implies=reader.take("implies", values.names) or [],
        conflicts_with=reader.take("conflicts_with", values.names) or [],
        technologies=reader.take("requires_technologies", values.names) or [],
        is_deprecated=reader.take("deprecated", values.flag) or False,
        successor=reader.text("deprecated_by"),
    )
