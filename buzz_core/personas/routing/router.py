"""Who gets a request: one agent for each domain that it touches, or nobody."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from buzz_core.personas.model import ORCHESTRATOR, ROUTER, WORKER, Persona
from buzz_core.personas.routing import words
from buzz_core.personas.routing.evidence import FileEvidence
from buzz_core.personas.routing.project_files import ProjectFiles
from buzz_core.personas.routing.scoring import RoutingScore, Scorer, ScoreReason, has_domain

_MIN_SCORE = 10
_MIN_SCORE_OF_ANOTHER_AGENT = 15
_SURE_SCORE = 15
_FILE_POINTS = 15
_BY_THE_MODEL = ScoreReason(0, "The router's model chose it.")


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
    candidates: list[RoutingScore] = field(default_factory=list)
    """Those that further evidence may choose among, best first. None if the specs settle it."""

    @property
    def verdict(self) -> str:
        if self.question:
            return self.question
        names = [
            x.to.name if x.to is x.match.persona else f"{x.to.name} (for {x.match.persona.name})"
            for x in self.handoffs
        ]
        return (
            f"To {words.listed(names)}, in parallel."
            if len(names) > 1
            else f"To {words.listed(names)}."
        )


class Router:
    def __init__(self, team: Iterable[Persona]) -> None:
        self._team = list(team)
        self._scorer = Scorer(self._team)
        self._evidence: FileEvidence | None = None

    def route(
        self, text: str, files: Sequence[str] = (), project: ProjectFiles | None = None
    ) -> Route:
        """The project's files count only where the specs do not settle it."""
        scores = self._scorer.rank(text, files)
        is_weak = not scores or scores[0].score < _SURE_SCORE
        open_to = {x.persona.id for x in (scores if is_weak else _tied(scores))}
        if project and open_to:
            found = self.prepare(project).sentences(text, open_to)
            added = (_with_file(x, found.get(x.persona.id)) for x in scores)
            scores = sorted(added, key=lambda match: -match.score)
        ranking = [match for match in scores if match.reasons]
        candidates = [match for match in scores if match.persona.id in open_to]
        if not ranking or ranking[0].score < _MIN_SCORE:
            return Route(ranking, [], "Nobody fits. Which area or file is it about?", candidates)
        if tied := _tied(ranking):
            names = words.listed([match.persona.name for match in tied[:4]])
            question = f"{names} fit alike. Which area or file is it about?"
            return Route(ranking, [], question, candidates)
        handoffs: dict[str, RouteTarget] = {}
        for first, *others in _needed(ranking):
            to = self._receiver(first.persona, is_shared=bool(others))
            handoffs.setdefault(to.id, RouteTarget(to, first))
        return Route(ranking, list(handoffs.values()), candidates=candidates)

    def prepare(self, project: ProjectFiles) -> FileEvidence:
        """Work out whose each file is. `route` does so when it first needs to."""
        evidence = self._evidence
        if evidence is None or evidence.project is not project:
            owners = self._scorer.owners_of([file.path for file in project.files])
            evidence = self._evidence = FileEvidence(project, owners)
        return evidence

    def settled(self, route: Route, chosen: RoutingScore) -> Route:
        """Return the route once a model has chosen one of its candidates."""
        match = RoutingScore(chosen.persona, (_BY_THE_MODEL, *chosen.reasons))
        others = [each for each in route.ranking if each is not chosen]
        to = self._receiver(match.persona, is_shared=False)
        return Route([match, *others], [RouteTarget(to, match)])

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


def _with_file(match: RoutingScore, sentence: str | None) -> RoutingScore:
    reasons = [ScoreReason(_FILE_POINTS, sentence)] if sentence else []
    return RoutingScore(match.persona, (*reasons, *match.reasons))


def _needed(ranking: Sequence[RoutingScore]) -> Iterable[list[RoutingScore]]:
    """Group by domain the agents that match a part of the request that no better one matches."""
    taken: set[str] = set()
    by_area: dict[str, list[RoutingScore]] = {}
    for match in ranking:
        own = sum(x.points for x in match.reasons if x.terms and not x.terms & taken)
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
