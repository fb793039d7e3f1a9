"""What an English sentence asks an agent to do. When in doubt, it asks for less."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


CHANGING = _words(
    "add automate build bump change clean convert correct create debug delete develop document "
    "draft edit extend fix format generate implement improve increase keep maintain make mend "
    "migrate modernise modernize modify optimise optimize patch port refactor remove rename repair "
    "replace resolve rewrite simplify speed style tidy touch translate update upgrade write"
)
RUNNING = _words("benchmark execute profile reproduce run test")
REVIEWING = _words("audit check critique flag inspect proofread review scan spot verify")
_OTHER_VERBS = _words(
    "analyse analyze answer describe explain find investigate list look plan read report "
    "research search suggest summarise summarize tell triage watch"
)
_VERBS = CHANGING | RUNNING | REVIEWING | _OTHER_VERBS
_LEAD_INS = _words(
    "a agent also always an assistant bot can help helps i it just me must need please should "
    "allowed someone something that this to us want which who will you"
)
_PREPOSITIONS = _words("about at by for from in into of on to with")
_NEGATIONS = _words("cannot can't doesn't don't mustn't never no nor not shouldn't without won't")
# One writes these in an answer, and not to a file.
_NOT_FILES = _words(
    "advice answer answers checklist comment comments critique explanation explanations eye "
    "feedback list overview plan plans "
    "recommendation recommendations replies reply report reports review reviews sense suggestion "
    "suggestions summaries summary sure track"
)
# Before one of these, a word is no verb: "style checker".
_READERS = _words("analyst auditor checker critic inspector reviewer watcher")
_COMPOUND_NOUNS = {
    (first, second)
    for first in ("build", "format", "style")
    for second in ("errors", "failures", "issues", "problems")
}
_COMMON = _words(
    "all and any anything are but code current date each every everything file files its new "
    "nothing only our project repo repository the their them then these they true what when"
)
_TOKEN = re.compile(r"[^\W_](?:[\w'/.+#-]*[\w/+#])?|[,;:.!?\n]")
_JOINS = _words(", and or then")
_ENDS = _words("; : . ! ? but") | {"\n"}
_READ_ONLY = re.compile(r"\bread[- ]only\b(?! \w)|\b(is|stays|be) read[- ]only|^(a )?read[- ]only")
_WEB = re.compile(r"\b(search\w*|on|from) the (web|internet)\b(?! (?!for|and)\w)|\bonline\b(?! \w)")


@dataclass(frozen=True)
class Clause:
    verb: str
    """In its plain form."""
    written: str
    rest: tuple[str, ...]
    is_denied: bool

    @property
    def subject(self) -> set[str]:
        """What the verb acts on: "tests", in "writes tests for the docs"."""
        ends = (n for n, x in enumerate(self.rest) if n and x in _PREPOSITIONS | {"that"})
        return set(self.rest[: next(ends, None)])


@dataclass(frozen=True)
class Sentence:
    clauses: tuple[Clause, ...]
    words: tuple[str, ...]

    @classmethod
    def read(cls, text: str) -> Self:
        words = tuple(_TOKEN.findall(text.lower().replace("’", "'")))
        return cls(tuple(_clauses(words)), words)

    def asking(self, verbs: frozenset[str]) -> list[Clause]:
        return [x for x in self.clauses if x.verb in verbs and not x.is_denied]

    @property
    def changes(self) -> list[Clause]:
        """The clauses that ask it to change files."""
        is_barred = _READ_ONLY.search(" ".join(self.words)) or any(
            x.is_denied and _is_about_any_change(x) for x in self.clauses
        )
        return [] if is_barred else [x for x in self.asking(CHANGING) if not x.subject & _NOT_FILES]

    @property
    def bars_commands(self) -> bool:
        return any(x.is_denied and x.verb in ("run", "execute") for x in self.clauses)

    @property
    def web_words(self) -> str:
        found = _NEGATIONS.isdisjoint(self.words) and _WEB.search(" ".join(self.words))
        return found[0] if found else ""

    @property
    def topics(self) -> list[str]:
        """What it is about, up to where it turns to what must not be done."""
        end = next((n for n, x in enumerate(self.words) if x in _NEGATIONS), None)
        common = _LEAD_INS | _PREPOSITIONS | _COMMON | {x.written for x in self.clauses}
        kept = (x for x in self.words[:end] if len(x) > 2 and x not in common)
        return list(dict.fromkeys(kept))


def _clauses(words: tuple[str, ...]) -> Iterator[Clause]:
    """Only a word that opens a clause is its verb: "reviews changes" asks for no change."""
    ending, is_denied, is_quoted = None, False, False
    for opener, part in _parts(words):
        if opener in _NEGATIONS:
            is_denied = True
        elif opener in _ENDS:
            ending, is_denied, is_quoted = None, False, False
        while part and (part[0] in _LEAD_INS or _is_adverb(part[0])):
            part = part[1:]
        is_title = not _READERS.isdisjoint(part[1:3]) and not part[0].endswith("s")
        if part and not is_title and (verb := _plain(part[0])):
            suffix, rest = "s" if part[0].endswith("s") else part[0][len(verb) :][-1:], part[1:]
            # After "and", a noun may look like a verb: "reviews commits and changes to the API".
            is_verb = ending is None or (
                suffix == ending and not is_quoted and rest and rest[0] not in _PREPOSITIONS
            )
            if is_denied or (is_verb and (verb, *rest[:1]) not in _COMPOUND_NOUNS):
                ending = suffix if ending is None else ending
                yield Clause(verb, part[0], rest, is_denied or rest[:1] == ("nothing",))
        elif part and ending is None:
            ending = "s" if part[0].endswith("s") else ""
        is_quoted |= not {"how", "whether"}.isdisjoint(part)


def _parts(words: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each run of words, with the mark or joining word before it."""
    marks = [n for n, x in enumerate(words) if x in _JOINS | _ENDS | _NEGATIONS]
    for start, end in zip([-1, *marks], [*marks, len(words)], strict=True):
        yield words[start] if start >= 0 else ".", words[start + 1 : end]


def _is_adverb(word: str) -> bool:
    return word.endswith("ly")


def _plain(word: str) -> str:
    forms = (
        *(word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word)),
        *(re.sub(r"ing$", end, word) for end in ("", "e")),
        re.sub(r"(.)\1ing$", r"\1", word),
    )
    return next((x for x in forms if x in _VERBS), "")


def _is_about_any_change(clause: Clause) -> bool:
    is_general = clause.verb in ("change", "edit", "modify", "touch", "write")
    return is_general and set(clause.rest) <= {"a", "any", "anything", "file", "files", "nothing"}
