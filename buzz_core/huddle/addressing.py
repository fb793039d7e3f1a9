"""Tell from what is said whether it is meant for someone, and for whom."""

import re
import time
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from buzz_core.huddle.roster import Roster
from buzz_core.protocol.agents.directory import after_mentions
from buzz_core.protocol.people import mentions
from buzz_core.protocol.people.profiles import Profile

_WORD = re.compile(r"\w+(?:['’]\w+)?")
_GREETINGS = frozenset(("hey", "hi", "hello"))
_FILLERS = _GREETINGS | {"ok", "okay", "so", "um", "uh", "and", "now", "alright", "right", "well"}
_ORDER = re.compile(
    r"\s+(?:please|(?:can|could|would|will|do|did|are|have) you|what|why|how|where|add|bump|change"
    r"|check|explain|find|fix|look|make|open|remove|rename|review|run|show|stop|summari[sz]e|tell"
    r"|update|write)\b",
    re.IGNORECASE,
)
"""After a name with no comma, these show that it is spoken to, and not about."""
_FOLLOW_UP = re.compile(r"(?:also|and|yes|no|actually|instead|wait|stop|cancel|thanks?)\b", re.I)
_MARKS = ",.:;!?"
_ALIKE = 0.8
_MAX_NAME_WORDS = 4
_AFTER_NAME_SECONDS = 6
_MAX_CHARACTERS = 4000


class SpokenRequest(NamedTuple):
    member: Profile
    text: str
    """Without the name."""

    @property
    def follows_up(self) -> bool:
        """Whether it goes on from the last request, and does not begin a task."""
        return _FOLLOW_UP.match(self.text) is not None


def addressee(text: str, roster: Roster) -> SpokenRequest | None:
    """A name counts with an @, or where it opens or closes what is said, as in "Scout, stop"."""
    for mention in mentions.find(text, roster.members):
        if len(mention.candidates) == 1 and mention.candidates[0].key in roster.agents:
            return SpokenRequest(mention.candidates[0], after_mentions(text, mention.candidates))
    words = list(_WORD.finditer(text))
    return _opening(text, words, roster) or _closing(text, words, roster)


def _opening(text: str, words: list[re.Match[str]], roster: Roster) -> SpokenRequest | None:
    start = next((n for n, x in enumerate(words) if x[0].lower() not in _FILLERS), len(words))
    is_greeted = start > 0 and words[start - 1][0].lower() in _GREETINGS
    for end in range(min(start + _MAX_NAME_WORDS, len(words)), start, -1):
        rest = text[words[end - 1].end() :]
        is_called = is_greeted or rest[:1] in _MARKS
        member = _named(words[start:end], roster, is_exact=not is_called)
        if member and (is_called or _ORDER.match(rest)):
            return SpokenRequest(member, rest.lstrip(f"{_MARKS} "))
    return None


def _closing(text: str, words: list[re.Match[str]], roster: Roster) -> SpokenRequest | None:
    for start in range(max(len(words) - _MAX_NAME_WORDS, 1), len(words)):
        before = text[: words[start].start()].rstrip()
        if before.endswith(",") and (member := _named(words[start:], roster, is_exact=True)):
            return SpokenRequest(member, before[:-1] + text[words[-1].end() :])
    return None


def _named(words: Sequence[re.Match[str]], roster: Roster, *, is_exact: bool) -> Profile | None:
    """A model often misspells a name. Return nobody if two members fit equally well."""
    heard = "".join(each[0] for each in words).casefold()

    def likeness(member: Profile) -> float:
        parts = _WORD.findall(member.given_name.casefold())
        if heard in ("".join(parts), "" if member.key in roster.agents else "".join(parts[:1])):
            return 1
        is_comparable = not is_exact and len(words) <= len(parts)
        return SequenceMatcher(None, heard, "".join(parts)).ratio() if is_comparable else 0

    members = roster.members
    scores = [*map(likeness, members)]
    best = max(scores, default=0)
    return members[scores.index(best)] if best >= _ALIKE and scores.count(best) == 1 else None


class RequestGatherer:
    """Join a speaker's utterances into one request, since people pause as they speak."""

    def __init__(self) -> None:
        self._begun: dict[str, tuple[SpokenRequest, float]] = {}

    def add(
        self, speaker: str, text: str, roster: Roster, *, goes_on: bool
    ) -> SpokenRequest | None:
        """Return a request to an agent, once it is whole."""
        now = time.monotonic()
        begun, until = self._begun.pop(speaker, (None, 0))
        if begun and begun.text:
            request: SpokenRequest | None = begun._replace(text=f"{begun.text} {text}".strip())
        else:
            request = addressee(text, roster)
            request = request or (begun._replace(text=text) if begun and now < until else None)
        if request is None or request.member.key not in roster.agents:
            return None
        if request.text and (not goes_on or len(request.text) > _MAX_CHARACTERS):
            return request
        # A name alone waits for what follows it, however long that takes to say.
        self._begun[speaker] = (request, float("inf") if goes_on else now + _AFTER_NAME_SECONDS)
        return None
