"""What the studio's main screen shows of a project, read in one go, and its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from textual.content import Content

from buzz_core.errors import InvalidInput
from buzz_core.personas import discovery
from buzz_core.personas.discovery import DiscoveredAgent
from buzz_core.personas.model import Persona
from buzz_core.personas.parsing.problems import FileProblem
from buzz_core.personas.project import loader as projects
from buzz_core.personas.project.loader import Project, SpecFile
from buzz_core.personas.project.teams import Team
from buzz_core.personas.sync import outputs, planner
from buzz_core.personas.sync.planner import SyncAction, SyncPlan
from buzz_core.text import counted, one_line
from buzz_tui.screens.studio.sync_review import change_counts

UNREADABLE = "Cannot be read"
_PROBLEMS_SHOWN = 50


@dataclass(frozen=True)
class ProjectSummary:
    project: Project
    plan: SyncPlan | None
    """None while a problem keeps it from being known."""
    found: list[DiscoveredAgent]

    @classmethod
    def load(cls, root: Path) -> "ProjectSummary":
        project = projects.load(root)
        try:
            plan = planner.plan(project)
        except InvalidInput:
            plan = None
        return cls(project, plan, discovery.find_agents(project))

    def spec_rows(self, role: str, running: set[str]) -> list[tuple[Content, SpecFile]]:
        unsynced = self.plan.unsynced() if self.plan else set()
        rows = []
        for spec in self.project.specs.values():
            if (persona := spec.persona).role == role:
                note = f"{persona.domain} · runs here" if persona.id in running else persona.domain
                badge = self._badge(persona, unsynced)
                rows.append((two_lines(persona.name, note, persona.description, badge), spec))
        return rows

    def _badge(self, persona: Persona, unsynced: set[str]) -> tuple[str, str]:
        project = self.project
        if project.team and not project.team.has(persona.id):
            return "Not in the team", "$quiet"
        if not outputs.targets_of(project.resolved(persona), project):
            return "No target", "$quiet"
        if persona.id in unsynced:
            return "Not synced", "bold $warning"
        return "Synced" if self.plan else "", "$success"

    def problem_rows(self) -> Iterator[tuple[Content, FileProblem]]:
        for problem in self.project.problems[:_PROBLEMS_SHOWN]:
            badge = (problem_title(problem, self.project), "$error")
            yield two_lines(Path(problem.file).name, "", str(problem), badge), problem

    def team_row(self, team: Team) -> Content:
        members = [id_ for id_ in self.project.specs if team.has(id_)]
        badge = ("Active" if team is self.project.team else "", "$success")
        return two_lines(
            team.name, counted(len(members), "agent"), ", ".join(members) or "Nobody yet.", badge
        )

    def sync_status(self) -> Content:
        if self.plan is None:
            return Content.styled("Sync waits until the file above is mended.", "$error")
        if not (total := len(self.plan.changes)):
            text = "Nothing to sync yet. Each of your coding tools gets a file for each agent."
            return Content.styled(text, "$quiet")
        if self.plan.count(SyncAction.SKIP) == total:
            return Content.styled(f"Up to date: {counted(total, 'file')}.", "$quiet")
        rest = Content.styled(", for your coding tools. Press s to preview.", "$quiet")
        return change_counts(self.plan) + rest


def problem_title(problem: FileProblem, project: Project) -> str:
    return "Goes in a circle" if problem in project.cycles else UNREADABLE


def found_row(each: DiscoveredAgent) -> Content:
    if each.bundle is None:
        return two_lines(each.path, "", each.problem, (UNREADABLE, "$error"))
    names = ", ".join(persona.name for persona in each.bundle.personas)
    return two_lines(each.bundle.name or names, each.bundle.format, each.path, ("", ""))


def two_lines(name: str, note: str, below: str, badge: tuple[str, str]) -> Content:
    noted = (f"  {one_line(note, 30)}  " if note else "  ", "$quiet")
    return Content.assemble(
        (one_line(name, 36), "bold"), noted, badge, (f"\n  {one_line(below, 300)}", "$quiet")
    )
