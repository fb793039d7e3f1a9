"""Who gets a request: one agent for each domain that it touches, or nobody."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from buzz_core.personas.model import ORCHESTRATOR, ROUTER, WORKER, Persona
from buzz_core.personas.routing import words
from buzz_core.personas.routing.scoring import RoutingScore, Scorer, has_domain

_MIN_SCORE = 10
_MIN_SCORE_OF_ANOTHER_AGENT = 15


@dataclass(frozen=True)
class RouteTarget:
    to: Persona
    match: RoutingScore
    """The score of the agent that fits best, which may be a worker under `to`."""


@dataclass(frozen=True)
class Route:
    ranking: list[RoutingScore]
    handoffs: list[RouteTarget]
    question: str = ""
    """What to ask back, when there is no handoff."""

    @property
    def verdict(self) -> str:
        if self.question:
            return self.question
        names = [
            x.to.name if x.to is x.match.persona else f"{x.to.name} (for {x.match.persona.name})"
            for x in self.handoffs
        ]
        return f"To {_listed(names)}, in parallel." if len(names) > 1 else f"To {_listed(names)}."


class Router:
    def __init__(self, team: Iterable[Persona]) -> None:
        self._team = list(team)
        self._scorer = Scorer(self._team)

    def route(self, text: str, files: Sequence[str] = ()) -> Route:
        ranking = self._scorer.rank(text, files)
        if not ranking or ranking[0].score < _MIN_SCORE:
            return Route(ranking, [], "Nobody fits. Which area or file is it about?")
        if tied := _tied(ranking):
            names = _listed([match.persona.name for match in tied[:4]])
            return Route(ranking, [], f"{names} fit alike. Which area or file is it about?")
        handoffs: dict[str, RouteTarget] = {}
        for first, *others in _needed(ranking):
            to = self._receiver(first.persona, is_shared=bool(others))
            handoffs.setdefault(to.id, RouteTarget(to, first))
        return Route(ranking, list(handoffs.values()))

    def _receiver(self, best: Persona, *, is_shared: bool) -> Persona:
        """A worker is reached through its orchestrator, if it says so or the task needs several."""
        if best.role != WORKER:
            return best
        routers = {ROUTER, *(x.id for x in self._team if x.role == ROUTER)}
        is_direct = best.engram_mode == "autonomous" or routers & {*best.receives_from}
        leads = [x for x in self._team if x.role == ORCHESTRATOR]
        named = [x for x in leads if x.id in best.receives_from]
        near = [x for x in leads if best.id in x.delegates_to or _area(x) == _area(best)]
        if is_shared:
            return next(iter([*named, *near]), best)
        by_role = near if ORCHESTRATOR in best.receives_from else []
        return best if is_direct else next(iter([*named, *by_role]), best)


def _needed(ranking: Sequence[RoutingScore]) -> Iterable[list[RoutingScore]]:
    """Group by domain the agents that match a part of the request that no better one matches."""
    taken: set[str] = set()
    by_area: dict[str, list[RoutingScore]] = {}
    for match in ranking:
        own = sum(reason.points for reason in match.reasons if not reason.terms & taken)
        if own >= _MIN_SCORE_OF_ANOTHER_AGENT or not by_area:
            by_area.setdefault(_area(match.persona), []).append(match)
            taken |= match.terms
    return by_area.values()


def _tied(ranking: Sequence[RoutingScore]) -> list[RoutingScore]:
    """Return the agents of different domains that tie for first place on the same words."""
    best = ranking[0]
    by_area: dict[str, RoutingScore] = {}
    for match in ranking:
        if match.score == best.score and match.terms == best.terms:
            by_area.setdefault(_area(match.persona), match)
    return list(by_area.values()) if len(by_area) > 1 else []


def _area(persona: Persona) -> str:
    return words.folded(persona.domain) if has_domain(persona) else f"/{persona.id}"


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
