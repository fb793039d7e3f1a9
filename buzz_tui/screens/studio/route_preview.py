"""Type a request, and see who should get it and why."""

from textual import on
from textual.content import Content
from textual.widgets import Input

from buzz_core.errors import InvalidInput
from buzz_core.personas.project.loader import Project
from buzz_core.personas.routing.router import Route, Router
from buzz_core.personas.routing.scoring import RoutingScore
from buzz_core.text import one_line
from buzz_tui.screens.common.form import text_input
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.studio.project_summary import two_lines

_HINT = "Type a request, with any paths that it is about. Nothing is sent."
_SHOWN = 50


class RoutePreview(Listing):
    def __init__(self, project: Project) -> None:
        super().__init__([("↑↓", "move")], text_input("e.g. The form in web/login.tsx is slow"))
        self._team = project.team
        self._router = Router(project.members())

    def on_mount(self) -> None:
        self.header.show("Try a request", one_line(self._team.name) if self._team else "all agents")
        self.set_status(_HINT)

    @on(Input.Changed)
    def _rank(self, event: Input.Changed) -> None:
        try:
            route = self._router.route(event.value)
        except InvalidInput as error:
            self.set_status(str(error), is_problem=True)
            self.show([])
            return
        verdict = Content.styled(one_line(route.verdict, 300), "bold $foreground")
        self.set_status(verdict if event.value.strip() else _HINT)
        self.show(_row(score, route) for score in route.ranking[:_SHOWN])


def _row(score: RoutingScore, route: Route) -> ListRow:
    is_chosen = any(handoff.match is score for handoff in route.handoffs)
    badge = (f"{score.score} points", "bold $success" if is_chosen else "")
    content = two_lines(score.persona.name, score.persona.domain, score.why, badge)
    return ListRow(content, lambda: None, closes=False)
