"""The studio's main screen: a project's agents by role, its teams, and their sync status."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.personas import files, records
from buzz_core.personas.discovery import DiscoveredAgent
from buzz_core.personas.model import (
    AGGREGATOR,
    ORCHESTRATOR,
    ROLES,
    ROUTER,
    WORKER,
    Bundle,
    Persona,
)
from buzz_core.personas.parsing.problems import FileProblem
from buzz_core.personas.project.loader import Project, SpecFile, SyncState
from buzz_core.personas.project.teams import Team
from buzz_core.personas.proposals import starters
from buzz_core.personas.proposals.starters import Starter
from buzz_core.text import one_line
from buzz_tui import paths
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.common.viewer import Viewer
from buzz_tui.screens.studio.context import StudioContext
from buzz_tui.screens.studio.designer import talk_to_designer
from buzz_tui.screens.studio.import_export import ImportPicker, export, offer_import
from buzz_tui.screens.studio.project_summary import (
    UNREADABLE,
    ProjectSummary,
    found_row,
    problem_title,
    two_lines,
)
from buzz_tui.screens.studio.route_preview import RoutePreview
from buzz_tui.screens.studio.run_form import offer_to_run
from buzz_tui.screens.studio.spec_draft import SpecDraft, facts_of
from buzz_tui.screens.studio.starter_forms import StarterTeamForm
from buzz_tui.screens.studio.sync_review import SyncReview
from buzz_tui.screens.studio.team_form import TeamForm
from buzz_tui.screens.studio.trial import offer_saved, offer_trial
from buzz_tui.screens.studio.wizard import LAST_STEP, SavedSpec, Wizard
from buzz_tui.widgets.text.markdown import wrapped

_TEAMS, _FOUND = "team", "found"
_EMPTY = {
    WORKER: "No worker yet. Press n to make one from a sentence, or choose a starter.",
    _TEAMS: "No team yet, so every agent is synced. Press n to create one.",
    ROUTER: "No router yet. One takes every request and passes it on. Press n for one.",
    ORCHESTRATOR: "No orchestrator yet. One splits a task among workers. Press n for one.",
    AGGREGATOR: "No aggregator yet. One joins the results of parallel work. Press n for one.",
    _FOUND: "No other tool's agents are in this folder. Press i to import a file.",
}
_SPEC_KEYS = (
    ("n", "new"),
    ("enter", "edit"),
    ("r", "run here"),
    ("b", "starters"),
    ("a", "with AI"),
    ("i", "import"),
    ("x", "export"),
)
_KEYS = {
    ROUTER: (*_SPEC_KEYS[:2], ("t", "try a request"), *_SPEC_KEYS[2:]),
    _TEAMS: (
        ("n", "new"),
        ("enter", "make active"),
        ("e", "edit"),
        ("t", "try"),
        ("r", "run here"),
        ("b", "starters"),
        ("x", "export"),
    ),
    _FOUND: (("enter", "run, add or convert"), ("i", "import a file")),
}
_NEEDS_A_ROW = ("enter", "e", "r", "x", "t")

_Subject = SpecFile | Team | DiscoveredAgent | FileProblem | Starter


class StudioScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h,shift+tab", "tab(-1)", priority=True),
        Binding("right,l,tab", "tab(1)", priority=True),
        Binding("f5,ctrl+r", "reload"),
        *(Binding(key, f"do({key!r})") for key in "nerxaistb"),
    ]

    def __init__(self, studio: StudioContext, root: Path) -> None:
        self._tabs = Static(classes="tabs")
        self._card = Static(classes="card")
        super().__init__([], self._tabs, self._card)
        self._studio, self._root, self._tab = studio, root, WORKER
        self._summary: ProjectSummary | None = None
        self._on_relay: list[DiscoveredAgent] = []
        self._subjects: list[_Subject] = []

    def on_mount(self) -> None:
        self.header.show("Studio", paths.display(self._root))
        self._load_from_relay()

    async def on_screen_resume(self) -> None:
        await self.action_reload()

    async def action_reload(self) -> None:
        try:
            self._summary = await asyncio.to_thread(ProjectSummary.load, self._root)
        except BuzzError as error:
            self.set_status(str(error), is_problem=True)
        else:
            self._redraw()

    def action_tab(self, step: int) -> None:
        names = list(_EMPTY)
        self._tab = names[(names.index(self._tab) + step) % len(names)]
        self._redraw(keep_place=False)

    def action_do(self, key: str) -> None:
        by_key: dict[str, Callable[[Project], object]] = {
            "enter": self._open,
            "n": self._new,
            "e": self._edit,
            "r": lambda project: offer_to_run(self._studio, self._bundle(project), project.root),
            "x": lambda project: export(self.app, self._bundle(project), project.root),
            "b": self._offer_starters,
            "a": self._design,
            "i": self._import,
            "s": self._sync,
            "t": lambda project: self.app.push_screen(RoutePreview(project)),
        }
        try:
            if self._summary:
                by_key[key](self._summary.project)
        except BuzzError as error:
            self.set_status(str(error), is_problem=True)

    @property
    def _chosen(self) -> _Subject | None:
        return self._subjects[self.list.highlighted or 0] if self._subjects else None

    def _open(self, project: Project) -> None:
        match self._chosen:
            case SpecFile():
                self._edit(project)
            case Starter() as starter:
                self._begin_with(project, starter)
            case Team() as team:
                project.choose_team("" if team is project.team else team.id)
                project.save_state()
                self.call_later(self.action_reload)
            case DiscoveredAgent(bundle=Bundle() as bundle):
                self._offer_import(project, bundle)
            case DiscoveredAgent(problem=text):
                self._show_problem(UNREADABLE, text)
            case FileProblem() as problem:
                self._show_problem(problem_title(problem, project), str(problem))

    def _new(self, project: Project) -> None:
        if self._tab == _TEAMS and not project.specs:
            raise InvalidInput("A team is made of agents. Go to Workers with ←, and create one.")
        if self._tab == _TEAMS:
            self.app.push_screen(TeamForm(project, None))
        else:
            start = Persona(role=self._tab if self._tab in ROLES else WORKER)
            wizard = Wizard(
                SpecDraft(project, None, start, proposes=True), self._studio.window_state
            )
            self.app.push_screen(wizard, partial(self._created, project))

    def _created(self, project: Project, saved: SavedSpec | None) -> None:
        if saved:
            self._tab = saved.spec.persona.role
            offer_saved(self._studio, project, saved)

    def _offer_starters(self, project: Project) -> None:
        items = [
            PickerItem(x.name, partial(self._begin_with, project, x), x.description)
            for x in starters.offered()
        ]
        self.app.push_screen(Picker("Begin with a starter", items, filters=False))

    def _begin_with(self, project: Project, starter: Starter) -> None:
        def added(trial: tuple[Bundle, str] | None) -> None:
            if trial:
                self._tab = _TEAMS
                offer_trial(self._studio, trial[0], project.root, trial[1], "Added the team.")

        facts, id_ = facts_of(project), starter.members[0]
        if starter.is_team:
            self.app.push_screen(StarterTeamForm(project, starter, facts), added)
            return
        draft = SpecDraft(project, start=starters.fitted(id_, facts), is_starter=True)
        step = 0 if id_ in project.specs else LAST_STEP  # A second one needs another name.
        wizard = Wizard(draft, self._studio.window_state, id_, f"{starter.name}, a starter", step)
        self.app.push_screen(wizard, partial(self._created, project))

    def _edit(self, project: Project) -> None:
        def edited(saved: SavedSpec | None) -> None:
            if saved and saved.task:
                offer_saved(self._studio, project, saved)

        if isinstance(chosen := self._chosen, SpecFile):
            wizard = Wizard(SpecDraft(project, chosen), self._studio.window_state)
            self.app.push_screen(wizard, edited)
        elif isinstance(chosen, Team):
            self.app.push_screen(TeamForm(project, chosen))

    def _design(self, project: Project) -> None:
        talk_to_designer(self._studio, project.root, lambda: self.call_later(self.leave))

    def _import(self, project: Project) -> None:
        async def take(path: Path) -> None:
            bundle = await asyncio.to_thread(files.read, path, self._studio.workspace.identity.keys)
            self._offer_import(project, bundle)

        title = "Import a pack, snapshot or agent file"
        self.app.push_screen(ImportPicker(title, lambda x: self._studio.notifier.run(take(x))))

    def _sync(self, _: Project) -> None:
        async def review() -> None:
            await self.action_reload()  # The files may have changed since the card was drawn.
            if self._summary and self._summary.plan and self._summary.plan.changes:
                self.app.push_screen(SyncReview(self._summary.plan))

        self.call_later(review)

    def _bundle(self, project: Project) -> Bundle:
        match self._chosen:
            case SpecFile(persona=persona):
                return project.without_cycles().bundle([project.resolved(persona)])
            case Team(id=id_):
                return replace(project, state=SyncState(team=id_)).team_bundle()
            case DiscoveredAgent(bundle=Bundle() as bundle):
                return bundle
        raise InvalidInput("Choose an agent or a team first.")

    @work
    async def _load_from_relay(self) -> None:
        workspace = self._studio.workspace
        with suppress(BuzzError):
            self._on_relay = [
                DiscoveredAgent(
                    f"on the relay, from {workspace.state.people[x.author].name}",
                    Bundle(format="persona", personas=[x]),
                )
                for x in await records.on_relay(workspace.client.queries)
            ]
            self._redraw()

    def _redraw(self, keep_place: bool = True) -> None:
        if (summary := self._summary) is None:
            return
        team, rows = summary.project.team, self._rows(summary)
        saved_in = f"saves in {summary.project.folder}/"
        self.header.show("Studio", paths.display(self._root), saved_in)
        self.set_status("" if rows else _EMPTY[self._tab])
        listed = [*rows, *summary.problem_rows()]
        if self._tab == WORKER and not rows:
            listed += [
                (two_lines(x.name, "starter", x.description, ("", "")), x)
                for x in starters.offered()
            ]
        self._subjects = [subject for _, subject in listed]
        pick = partial(self.action_do, "enter")
        self.show((ListRow(x, pick, closes=False) for x, _ in listed), keep_place=keep_place)
        self._tabs.update(self._tab_row(summary))
        title = f"Sync {one_line(team.name, 40)}" if team else "Sync all agents"
        self._card.border_title = Content(title)
        self._card.update(summary.sync_status())
        self.keys.show(
            *([("enter", "choose")] if listed and not rows else []),
            *(x for x in _KEYS.get(self._tab, _SPEC_KEYS) if rows or x[0] not in _NEEDS_A_ROW),
            ("f5", "reload"),
            ("s", "sync"),
            ("esc", "back"),
        )

    def _tab_row(self, summary: ProjectSummary) -> Content:
        """The arrows are here, since a narrow key bar has no room to say what they do."""
        counts = Counter(spec.persona.role for spec in summary.project.specs.values())
        counts.update({_TEAMS: len(summary.project.teams), _FOUND: len(self._found(summary))})
        row = Content.styled("←", "$quiet")
        for tab in _EMPTY:
            title = "Found" if tab == _FOUND else f"{tab.title()}s"
            label = f" {title} {counts[tab]} " if counts[tab] else f" {title} "
            row += Content.styled(label, "bold reverse $accent" if tab == self._tab else "")
        return row + Content.styled("→", "$quiet")

    def _rows(self, summary: ProjectSummary) -> Sequence[tuple[Content, _Subject]]:
        if self._tab == _TEAMS:
            return [(summary.team_row(x), x) for x in summary.project.teams.values()]
        if self._tab == _FOUND:
            return [(found_row(x), x) for x in self._found(summary)]
        running = {agent.persona for agent in self._studio.agents.all()}
        return summary.spec_rows(self._tab, running)

    def _found(self, summary: ProjectSummary) -> list[DiscoveredAgent]:
        specs = summary.project.specs
        elsewhere = (x for x in self._on_relay if x.bundle and x.bundle.personas[0].id not in specs)
        return [*summary.found, *elsewhere]

    def _offer_import(self, project: Project, bundle: Bundle) -> None:
        def show_it() -> None:
            self._tab = bundle.personas[0].role or WORKER
            self.call_later(self.action_reload)

        offer_import(self._studio, project, bundle, show_it)

    def _show_problem(self, title: str, problem: str) -> None:
        self.app.push_screen(
            Viewer(title, "mend it, and come back", partial(wrapped, Text(problem)), problem)
        )
