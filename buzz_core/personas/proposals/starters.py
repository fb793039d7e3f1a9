"""The agents that come with buzz-tui, fitted to a project."""

from dataclasses import dataclass
from functools import cache
from importlib import resources

from msgspec.structs import replace

from buzz_core.personas import editing
from buzz_core.personas.formats import spec
from buzz_core.personas.model import Glob, Persona
from buzz_core.personas.parsing.field_reader import FieldReader
from buzz_core.personas.project.loader import Project
from buzz_core.personas.proposals.project_facts import ProjectFacts

REVIEWER, TEST_WRITER, DOCS_WRITER = "reviewer", "test-writer", "docs-writer"
DEVELOPER, RESEARCHER, LEAD = "developer", "researcher", "lead"


@dataclass(frozen=True)
class Starter:
    name: str
    description: str
    members: tuple[str, ...]
    """The first takes the requests."""

    @property
    def is_team(self) -> bool:
        return len(self.members) > 1


TEAM = Starter(
    "Small team",
    "A lead that splits a task among a developer, a test writer and a reviewer.",
    (LEAD, DEVELOPER, TEST_WRITER, REVIEWER),
)


def offered() -> list[Starter]:
    alone = map(_read, (REVIEWER, TEST_WRITER, DOCS_WRITER, DEVELOPER))
    return [*(Starter(x.name, x.description, (x.id,)) for x in alone), TEAM]


def fitted(id_: str, facts: ProjectFacts) -> Persona:
    persona = _read(id_)
    own = {TEST_WRITER: facts.tests, DOCS_WRITER: facts.docs, DEVELOPER: facts.code}.get(id_, ())
    return replace(
        persona,
        prompt=facts.as_text(),
        path_globs=[Glob(x) for x in own],
        permissions=permissions_for([tool.name for tool in persona.tools]),
        delegates_to=list(TEAM.members[1:]) if id_ == LEAD else [],
    )


def permissions_for(tools: list[str]) -> dict[str, bool]:
    """Return the rules that agree with these tools. With none named, it has them all."""
    if not tools:
        return {}
    # Commands are not forbidden in words, since some runtimes read files with them.
    return dict.fromkeys(("can_create_files", "can_edit_files"), "edit" in tools)


def members_of(team: Starter, project: Project, facts: ProjectFacts) -> list[Persona]:
    """An agent of the project that has a member's id takes its place."""
    specs = project.specs
    return [specs[x].persona if x in specs else fitted(x, facts) for x in team.members]


def add_team(team: Starter, project: Project, facts: ProjectFacts) -> None:
    """Write what the project lacks of it, and change nothing that it has."""
    new = [x for x in members_of(team, project, facts) if x.id not in project.specs]
    editing.add_team(project, team.name, team.description, list(team.members), new)


@cache
def _read(id_: str) -> Persona:
    text = resources.files(__package__).joinpath("specs", f"{id_}.yml").read_text("utf-8")
    return spec.read(FieldReader.from_yaml(text, f"{id_}.yml"))
