"""Type a request, and see who should get it and why."""

import asyncio
import textwrap
from contextlib import suppress

from textual import on, work
from textual.content import Content
from textual.widgets import Input

from buzz_core.errors import InvalidInput
from buzz_core.personas.project.loader import Project
from buzz_core.personas.routing import project_files
from buzz_core.personas.routing.project_files import ProjectFiles
from buzz_core.personas.routing.router import Route, Router
from buzz_core.personas.routing.scoring import RoutingScore
from buzz_core.text import one_line
from buzz_tui.screens.common.form import text_input
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.studio.project_summary import two_lines

_HINT = "Type a request, with any paths that it is about. Nothing is sent."
_SHOWN = 50
_MARGIN = 8


class RoutePreview(Listing):
    def __init__(self, project: Project) -> None:
        self._input = text_input("e.g. The form in web/login.tsx is slow")
        super().__init__([("↑↓", "move")], self._input)
        self._team, self._root = project.team, project.root
        self._files: ProjectFiles | None = None
        self._router = Router(project.members())

    def on_mount(self) -> None:
        self.header.show("Try a request", one_line(self._team.name) if self._team else "all agents")
        self.set_status(_HINT)
        self._read_files()

    @work
    async def _read_files(self) -> None:
        files = await project_files.read(self._root)
        with suppress(InvalidInput):  # `_rank` meets it again, and shows it.
            await asyncio.to_thread(self._router.prepare, files)
        self._files = files
        self._rank()

    @on(Input.Changed)
    def _rank(self) -> None:
        text = self._input.value
        try:
            route = self._router.route(text, project=self._files)
        except InvalidInput as error:
            self.set_status(str(error), is_problem=True)
            self.show([])
            return
        verdict = Content.styled(one_line(route.verdict, 300), "bold $foreground")
        if route.question and self._files is None:
            verdict = Content("Reading the project's file names…")
        self.set_status(verdict if text.strip() else _HINT)
        self.show(_row(score, route, self.size.width) for score in route.ranking[:_SHOWN])


def _row(score: RoutingScore, route: Route, width: int) -> ListRow:
    is_chosen = any(handoff.match is score for handoff in route.handoffs)
    badge = (f"{score.score} points", "bold $success" if is_chosen else "")
    first, *others = textwrap.wrap(one_line(score.why, 600), min(max(width - _MARGIN, 20), 200))
    content = two_lines(score.persona.name, score.persona.domain, first, badge)
    content += Content.styled("".join(f"\n  {line}" for line in others), "$quiet")
    return ListRow(content, lambda: None, closes=False)
