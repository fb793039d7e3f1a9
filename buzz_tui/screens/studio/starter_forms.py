"""Add the starter team to a project, after showing who is in it and what each can do."""

from dataclasses import replace

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Static

from buzz_core.personas.model import Bundle, slug
from buzz_core.personas.project import loader as projects
from buzz_core.personas.project.loader import Project, SyncState
from buzz_core.personas.proposals import starters
from buzz_core.personas.proposals.project_facts import ProjectFacts
from buzz_core.personas.proposals.starters import Starter
from buzz_core.text import one_line
from buzz_tui.screens.common.form import Form, field, text_input
from buzz_tui.screens.studio import abilities


class StarterTeamForm(Form[tuple[Bundle, str]]):
    """Its result is the team, with its lead first, and a task for it."""

    DEFAULT_CLASSES = "centred dense"

    def __init__(self, project: Project, team: Starter, facts: ProjectFacts) -> None:
        super().__init__(f"Add the {team.name.lower()}?", "Add", "enter add  esc cancel")
        self._project, self._team, self._facts = project, team, facts
        self._request = text_input("Optional: a task to try it on at once")

    def fields(self) -> ComposeResult:
        yield Static(Content(self._team.description), classes="lead")
        lines = [
            Content.assemble(
                (one_line(x.name, 30), "bold"),
                ", which you have," if x.id in self._project.specs else "",
                f" can {abilities.summary(x)}.",
            )
            for x in starters.members_of(self._team, self._project, self._facts)
        ]
        yield Static(Content("\n").join(lines), classes="lead")
        where = f"Its files go in {self._project.folder}/ in this project, for you to commit."
        yield Static(Content(where), classes="lead")
        yield field("Task", self._request)

    async def submit(self) -> tuple[Bundle, str]:
        root = self._project.root
        starters.add_team(self._team, projects.load(root), self._facts)
        project = replace(projects.load(root), state=SyncState(team=slug(self._team.name)))
        bundle = project.team_bundle()
        bundle.personas.sort(key=lambda each: each.id != self._team.members[0])
        return bundle, self._request.value.strip()
