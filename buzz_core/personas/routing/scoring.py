"""How well each agent of a team fits a request, and why. It needs no model."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from wcmatch import glob

from buzz_core.errors import InvalidInput
from buzz_core.personas.model import AGGREGATOR, ROUTER, Persona
from buzz_core.personas.routing import words
from buzz_core.text import one_line

MAX_CHARACTERS = 65_536
MAX_PATHS = 100
_PATH_POINTS = {"high": 40, "medium": 25, "low": 10}
_POINTS = {"intent": 20, "topic": 20, "domain": 15, "expertise": 15}
_SYNONYM_POINTS = 15
_VERB_POINTS = 10
_PART_POINTS = 6
_GLOB_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.MATCHBASE | glob.FORCEUNIX
_WILD = re.compile(r"[*?]|\[.*\]|\{.*\}|\\.|//+")
_NO_DOMAIN = ("general", "global", "")
# Nearly any request has one of these, so it says little about which agent should get it.
_VERBS = words.words_in(
    "add build change check create fix implement improve make modify review update write"
).keys()
# The nine intents that Agent Teams detects, and the words that it detects them by.
SYNONYMS = {
    "api_design": "api endpoint rest graphql route controller",
    "db_migration": "migration database schema sql table column",
    "component_creation": "component react vue svelte tsx jsx",
    "ui_styling": "style css tailwind scss design theme",
    "state_management": "state redux zustand store context",
    "testing": "test spec jest vitest cypress assert",
    "bug_fix": "bug fix error issue problem",
    "refactoring": "refactor clean improve optimize restructure",
    "documentation": "document readme comment doc explain",
}


@dataclass(frozen=True)
class ScoreReason:
    points: int
    text: str
    terms: frozenset[str]
    """The stems, or the path, in the request that earned it."""


@dataclass(frozen=True)
class RoutingScore:
    persona: Persona
    reasons: tuple[ScoreReason, ...]

    @property
    def score(self) -> int:
        return sum(reason.points for reason in self.reasons)

    @property
    def terms(self) -> set[str]:
        return {term for reason in self.reasons for term in reason.terms}

    @property
    def why(self) -> str:
        return "; ".join(f"{reason.text} +{reason.points}" for reason in self.reasons)


class _Pattern:
    def __init__(self, persona: Persona, pattern: str) -> None:
        self.pattern, self._owner = pattern, persona.id
        self._plain = words.folded(pattern).removeprefix("./").removeprefix("/")
        # Looking for its longest fixed part spares compiling and trying nearly every pattern.
        self._fixed = max((x.strip("/") for x in _WILD.split(self._plain)), key=len)

    def among(self, paths: dict[str, str]) -> list[str]:
        """`paths` holds each one's folded form."""
        return [x for x, key in paths.items() if self._fixed in key and self._matcher.match(key)]

    @cached_property
    def _matcher(self) -> glob.WcMatcher[str]:
        plain = self._plain
        try:
            is_folder = plain.endswith("/") or not glob.is_magic(plain, flags=_GLOB_FLAGS)
            within = [f"{plain.rstrip('/')}/**"] if is_folder else []
            return glob.compile([plain, *within], flags=_GLOB_FLAGS)
        except Exception:  # The library's own exception for this is private.
            raise InvalidInput(
                f"{self._owner}: “{one_line(self.pattern, 60)}” stands for too many patterns. "
                "Use fewer braces."
            ) from None


class _Agent:
    def __init__(self, persona: Persona) -> None:
        self.persona = persona
        self.phrases = sorted(_phrases_of(persona), key=lambda x: (-x.points, -len(x.terms)))
        self.parts = {stem for x in self.phrases if len(x.terms) > 1 for stem in x.terms} - _VERBS
        self.excludes = [_Pattern(persona, each) for each in persona.excludes]
        ranked = sorted(persona.path_globs, key=lambda x: -_PATH_POINTS[x.priority])
        self.globs = [(_Pattern(persona, x.pattern), _PATH_POINTS[x.priority]) for x in ranked]

    def by_paths(self, paths: dict[str, str]) -> tuple[list[ScoreReason], set[str]]:
        """Also return the paths that it excludes."""
        excluded = {path for pattern in self.excludes for path in pattern.among(paths)}
        reasons: list[ScoreReason] = []
        left = {path: key for path, key in paths.items() if path not in excluded}
        for pattern, points in self.globs:
            # A pattern counts once, or a long list of files would outweigh all else.
            if found := pattern.among(left):
                text = f"{found[0]} is in {pattern.pattern}"
                reasons.append(ScoreReason(points, text, frozenset(f"/{x}" for x in found)))
                left = {path: key for path, key in left.items() if path not in found}
        return reasons, excluded

    def by_words(self, request_words: dict[str, str]) -> Iterator[ScoreReason]:
        """Each word counts once, for the best phrase that it is in."""
        used: set[str] = set()
        for phrase in self.phrases:
            if phrase.terms <= request_words.keys() and not phrase.terms <= used:
                used |= phrase.terms
                yield phrase
        for stem in sorted((self.parts & request_words.keys()) - used):
            yield ScoreReason(_PART_POINTS, f"the word {request_words[stem]}", frozenset([stem]))


class Scorer:
    """Routers and aggregators take no request, and are never ranked."""

    def __init__(self, team: Iterable[Persona]) -> None:
        self._agents = [_Agent(x) for x in team if x.role not in (ROUTER, AGGREGATOR)]
        self._bare_names = _bare_names(self._agents)

    def rank(self, text: str, files: Sequence[str] = ()) -> list[RoutingScore]:
        """Best first. Ties keep the team's order, and an agent with no points is left out."""
        if len(text) > MAX_CHARACTERS:
            raise InvalidInput(f"A request has at most {MAX_CHARACTERS:,} characters. Shorten it.")
        tokens = {token: words.as_path(token) for token in words.tokens_in(text)}
        named = (x for x in tokens.values() if self._may_be_a_path(x))
        listed = dict.fromkeys(filter(None, (*map(words.as_path, files), *named)))
        paths = {path: words.folded(path) for path in list(listed)[:MAX_PATHS]}
        by_paths = [agent.by_paths(paths) for agent in self._agents]
        # A path that some agent owns or excludes does not also count as words.
        known = {x[1:] for reasons, _ in by_paths for reason in reasons for x in reason.terms}
        known = known.union(*(excluded for _, excluded in by_paths))
        others = (token for token, path in tokens.items() if path not in known)
        request_words = words.words_in(" ".join(others))
        matches = (
            RoutingScore(agent.persona, (*reasons, *agent.by_words(request_words)))
            for agent, (reasons, excluded) in zip(self._agents, by_paths, strict=True)
            if not (excluded and excluded == known)
        )
        return sorted((match for match in matches if match.reasons), key=lambda match: -match.score)

    def _may_be_a_path(self, token: str) -> bool:
        return "/" in token or "." in token or words.folded(token) in self._bare_names


def has_domain(persona: Persona) -> bool:
    return words.folded(persona.domain) not in _NO_DOMAIN


def _phrases_of(persona: Persona) -> Iterator[ScoreReason]:
    lists = {
        "intent": persona.intents,
        "topic": persona.topics,
        "domain": [persona.domain if has_domain(persona) else "", persona.subdomain],
        "expertise": persona.expertise,
    }
    for kind, phrases in lists.items():
        yield from (_phrase(x, f"{kind} {x}", _POINTS[kind]) for x in phrases if words.words_in(x))
    for intent in persona.intents:
        for word in SYNONYMS.get(intent.lower(), "").split():
            yield _phrase(word, f"{word}, for intent {intent}", _SYNONYM_POINTS)


def _phrase(phrase: str, text: str, points: int) -> ScoreReason:
    stems = frozenset(words.words_in(phrase))
    return ScoreReason(_VERB_POINTS if stems <= _VERBS else points, text, stems)


def _bare_names(agents: Iterable[_Agent]) -> set[str]:
    """Such as `Dockerfile`. Any other word with no dot or slash is not tried as a path."""
    patterns = (each.pattern for agent in agents for each in agent.persona.path_globs)
    return {words.folded(pattern.rpartition("/")[2]) for pattern in patterns} - {"", "*", "**"}
