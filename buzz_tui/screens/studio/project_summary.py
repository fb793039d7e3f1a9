"""What the studio's main screen shows of a project, read in one go, and its rows."""

from dataclasses import dataclass, field
from pathlib import Path

from textual.content import Content

from buzz_core.errors import InvalidInput
from buzz_core.personas import discovery
from buzz_core.personas.discovery import DiscoveredAgent
from buzz_core.personas.project import loader as projects
from buzz_core.personas.project.loader import Project, SpecFile
from buzz_core.personas.project.teams import Team
from buzz_core.personas.sync import outputs, planner
from buzz_core.personas.sync.planner import SyncAction, SyncPlan
from buzz_core.text import counted, one_line
from buzz_tui.screens.studio.sync_review import change_counts

NOT_SYNCED = ("Not synced", "bold $warning")


@dataclass(frozen=True)
class ProjectSummary:
    project: Project
    plan: SyncPlan | None
    """None while a problem keeps it from being known."""
    found: list[DiscoveredAgent] = field(default_factory=list)

    @classmethod
    def of(cls, root: Path) -> "ProjectSummary":
        project = projects.load(root)
        try:
            plan = planner.plan(project)
        except InvalidInput:
            plan = None
        return cls(project, plan, discovery.find_agents(project))

    def spec_rows(self, role: str, running: set[str]) -> list[tuple[Content, SpecFile]]:
        unsynced = self.plan.unsynced() if self.plan else set()
        team = self.project.team
        rows = []
        for id_, spec in self.project.specs.items():
            if spec.persona.role == role:
                badge = (
                    NOT_SYNCED if id_ in unsynced else ("Synced" if self.plan else "", "$success")
                )
                if team and not team.has(id_):
                    badge = ("Not in the team", "$quiet")
                elif not outputs.targets_of(self.project.resolved(spec.persona), self.project):
                    badge = ("No target", "$quiet")
                note = spec.persona.domain
                if id_ in running:
                    note += " · runs here"
                rows.append(
                    (two_lines(spec.persona.name, note, spec.persona.description, badge), spec)
                )
        return rows

    def team_row(self, team: Team) -> Content:
        members = [id_ for id_ in self.project.specs if team.has(id_)]
        badge = ("Active" if team is self.project.team else "", "$success")
        return two_lines(
            team.name, counted(len(members), "agent"), ", ".join(members) or "Nobody yet.", badge
        )

    def card(self) -> Content:
        if self.plan is None:
            return Content.styled("Sync waits until the file above is mended.", "$error")
        if not self.plan.changes:
            return Content.styled(
                "Nothing to sync yet. Claude Code, Copilot and Codex each get a file.", "$quiet"
            )
        if self.plan.count(SyncAction.SKIP) == len(self.plan.changes):
            return Content.styled(
                f"Up to date: {counted(len(self.plan.changes), 'file')}.", "$quiet"
            )
        return change_counts(self.plan) + Content.styled("   Press s to preview.", "$quiet")


def found_row(each: DiscoveredAgent) -> Content:
    if each.bundle is None:
        return two_lines(each.path, "", each.problem, ("Cannot be read", "$error"))
    names = ", ".join(persona.name for persona in each.bundle.personas)
    return two_lines(each.bundle.name or names, each.bundle.format, each.path, ("", ""))


def two_lines(name: str, note: str, below: str, badge: tuple[str, str]) -> Content:
    noted = (f"  {one_line(note, 30)}  " if note else "  ", "$quiet")
    return Content.assemble(
        (one_line(name, 36), "bold"), noted, badge, (f"\n  {one_line(below, 300)}", "$quiet")
    )
