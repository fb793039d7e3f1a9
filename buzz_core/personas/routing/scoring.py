"""How well each agent of a team fits a request, and why. It needs no model."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from wcmatch import glob

from buzz_core.errors import InvalidInput
from buzz_core.personas.model import AGGREGATOR, ROUTER, Persona
from buzz_core.personas.routing import words
from buzz_core.text import one_line

MAX_CHARACTERS = 65_536
MAX_PATHS = 100
_PATH_POINTS = {"high": 40, "medium": 25, "low": 10}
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
# What a spec may call the kind of work that a file with one of these endings is.
_KINDS = {
    "tsx jsx": "react frontend ui",
    "vue svelte html css scss": "frontend ui",
    "ts tsx": "typescript",
    "js jsx mjs": "javascript",
    "py": "python",
    "rs": "rust",
    "rb": "ruby",
    "kt": "kotlin",
    "cs": "c#",
    "sql": "database",
    "tf": "terraform",
    "md mdx rst": "docs documentation",
}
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
    """A sentence about the agent."""
    terms: frozenset[str] = frozenset()
    """The stems, or the path, in the request that earned it from the agent's spec."""
    subject: str = ""
    """The same, as a person would write it."""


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
        return " ".join(reason.text for reason in self.reasons)

    @property
    def subjects(self) -> list[str]:
        return [reason.subject for reason in self.reasons if reason.subject]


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
        longer = (x for x in reversed(self.phrases) if len(x.terms) > 1)
        self.parts = {stem: x.subject for x in longer for stem in x.terms - _VERBS}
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
                text = f"Its files ({pattern.pattern}) include {found[0]}."
                terms = frozenset(f"/{x}" for x in found)
                reasons.append(ScoreReason(points, text, terms, found[0]))
                left = {path: key for path, key in left.items() if f"/{path}" not in terms}
        return reasons, excluded

    def by_words(self, request_words: dict[str, str]) -> Iterator[ScoreReason]:
        """Each word counts once, for the best phrase that it is in."""
        used: set[str] = set()
        for phrase in self.phrases:
            if phrase.terms <= request_words.keys() and not phrase.terms <= used:
                used |= phrase.terms
                yield phrase
        for stem in sorted((self.parts.keys() & request_words.keys()) - used):
            word = request_words[stem]
            text = f"Its “{self.parts[stem]}” has the word “{word}”."
            yield ScoreReason(_PART_POINTS, text, frozenset([stem]), word)


class Scorer:
    """Routers and aggregators take no request, and are never ranked."""

    def __init__(self, team: Iterable[Persona]) -> None:
        self._agents = [_Agent(x) for x in team if x.role not in (ROUTER, AGGREGATOR)]
        self._bare_names = _bare_names(self._agents)

    def rank(self, text: str, files: Sequence[str] = ()) -> list[RoutingScore]:
        """Best first. Ties keep the team's order, and one that excludes the paths is left out."""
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
        return sorted(matches, key=lambda match: -match.score)

    def owners_of(self, files: Sequence[str]) -> list[list[str]]:
        """Return for each file the ids of the agents whose globs have it at the best priority.

        A file in no glob is for those whose words best fit its folders and its kind.
        """
        paths = {path: words.folded(path) for path in files}
        claims: dict[str, dict[str, int]] = {path: {} for path in files}
        barred = {}
        for agent in self._agents:
            reasons, barred[agent.persona.id] = agent.by_paths(paths)
            for reason in reasons:
                for term in reason.terms:
                    claims[term[1:]][agent.persona.id] = reason.points
        # One that has globs has said which files are its own.
        others = [agent for agent in self._agents if not agent.globs]

        @cache
        def by_words(folder: str, ending: str) -> dict[str, int]:
            kinds = (kind for endings, kind in _KINDS.items() if ending in endings.split())
            found = words.words_of_name(" ".join([folder, ending, *kinds]))
            return {x.persona.id: sum(y.points for y in x.by_words(found)) for x in others}

        for path in (x for x in files if not claims[x]):
            folder, _, name = path.rpartition("/")
            fits = by_words(folder, name.rpartition(".")[2].lower() if "." in name else "")
            claims[path] = {x: y for x, y in fits.items() if y and path not in barred[x]}
        return [_with_most(claims[path]) for path in files]

    def _may_be_a_path(self, token: str) -> bool:
        return "/" in token or "." in token or words.folded(token) in self._bare_names


def has_domain(persona: Persona) -> bool:
    return words.folded(persona.domain) not in _NO_DOMAIN


def _with_most(points: dict[str, int]) -> list[str]:
    most = max(points.values(), default=0)
    return [id_ for id_, each in points.items() if each == most]


def _phrases_of(persona: Persona) -> Iterator[ScoreReason]:
    lists = (
        (persona.intents, 20, "Its intents include “{}”."),
        (persona.topics, 20, "Its topics include “{}”."),
        ([persona.domain] if has_domain(persona) else [], 15, "Its domain is {}."),
        ([persona.subdomain], 15, "Its subdomain is {}."),
        (persona.expertise, 15, "It knows {}."),
    )
    for phrases, points, sentence in lists:
        yield from (_phrase(x, sentence.format(x), points) for x in phrases if words.words_in(x))
    for intent in persona.intents:
        for word in SYNONYMS.get(intent.lower(), "").split():
            yield _phrase(word, f"Its intent {intent} covers “{word}”.", _SYNONYM_POINTS)


def _phrase(phrase: str, text: str, points: int) -> ScoreReason:
    stems = frozenset(words.words_in(phrase))
    return ScoreReason(_VERB_POINTS if stems <= _VERBS else points, text, stems, phrase)


def _bare_names(agents: Iterable[_Agent]) -> set[str]:
    """Such as `Dockerfile`. Any other word with no dot or slash is not tried as a path."""
    patterns = (each.pattern for agent in agents for each in agent.persona.path_globs)
    return {words.folded(pattern.rpartition("/")[2]) for pattern in patterns} - {"", "*", "**"}
