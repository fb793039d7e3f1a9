"""Whom a router chooses: by its team's specs, then the project's files, then its model."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from buzz_agents import model_question
from buzz_agents.config.runtimes import BUILT_IN
from buzz_agents.harness.config import environment
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.turn.spending import SpendRecorder
from buzz_core.errors import BuzzError
from buzz_core.personas.model import Persona
from buzz_core.personas.routing import choice, project_files
from buzz_core.personas.routing.project_files import ProjectFiles
from buzz_core.personas.routing.router import Route, Router
from buzz_core.protocol.agents.usage import Spend

log = logging.getLogger(__name__)

_FRESH_SECONDS = 60


@dataclass(kw_only=True)
class RouteChooser:
    config: HarnessConfig
    ledger: Ledger
    spending: SpendRecorder

    def __post_init__(self) -> None:
        self._router: tuple[list[Persona], Router] | None = None
        self._project: tuple[float, ProjectFiles] | None = None
        self._reading = asyncio.Lock()

    async def route(
        self, request: AgentRequest, team: list[Persona], text: str, files: Sequence[str]
    ) -> Route:
        if self._router is None or self._router[0] != team:
            self._router = (team, Router(team))
        router = self._router[1]
        route = router.route(text, files)
        if route.candidates:
            route = await asyncio.to_thread(router.route, text, files, await self._project_files())
        if route.handoffs or not (route.candidates and self.config.settings.route_with_model):
            return route
        if self._is_spent():
            return _noted(route, "I have used today's budget, so my model was not asked.")
        try:
            answer = await self._ask(request, choice.question(route, text, files))
        except BuzzError as error:
            log.warning("The router's model failed. %s", error)
            return _noted(route, "My model failed; my log says why.")
        chosen = choice.chosen_in(answer, route)
        return router.settled(route, chosen) if chosen else route

    async def _project_files(self) -> ProjectFiles:
        async with self._reading:
            if self._project is None or time.monotonic() - self._project[0] > _FRESH_SECONDS:
                team = self.config.settings.route_team
                folder = team if team and team.is_dir() else self.config.workdir
                found = await project_files.read(folder)
                self._project = (time.monotonic(), found)
            return self._project[1]

    def _is_spent(self) -> bool:
        budget, spent = self.config.budget, self.ledger.spent_on(date.today())
        return (
            0 < budget.turns <= spent.turns
            or 0 < budget.tokens <= spent.tokens
            or 0 < budget.cost <= spent.cost
        )

    async def _ask(self, request: AgentRequest, text: str) -> str:
        self.ledger.spend(date.today(), Spend(turns=1))  # First, so a crash is not free.
        chosen = {BUILT_IN.model_variable: self.config.model} if self.config.model else {}
        variables = self.config.variables | environment.inherited_variables() | chosen
        question = model_question.ModelQuestion(choice.INSTRUCTIONS, text)
        answer = await model_question.ask(question, variables)
        await asyncio.shield(self.spending.book_answer(answer, request))
        return answer.text


def _noted(route: Route, note: str) -> Route:
    return replace(route, question=f"{route.question} {note}")
