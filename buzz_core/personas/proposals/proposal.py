"""A whole agent from a sentence and a project. It calls no model."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from buzz_core.personas.model import AGGREGATOR, ORCHESTRATOR, WORKER, Capability, Glob, Persona
from buzz_core.personas.proposals import starters
from buzz_core.personas.proposals.project_facts import ProjectFacts, is_for_tests_or_docs
from buzz_core.personas.proposals.sentence import REVIEWING, RUNNING, Clause, Sentence

_MAX_TOPICS = 6
_TESTS = {"test", "tests", "coverage"}
_DOCS = {
    *("changelog", "doc", "docs", "documentation", "guide", "guides"),
    *("manual", "notes", "readme", "readme.md", "tutorial", "tutorials"),
}


@dataclass(frozen=True)
class ToolReason:
    text: str
    is_asked_for: bool = True


@dataclass(frozen=True)
class ProposedAgent:
    persona: Persona
    """It has no id, name or description."""
    reasons: dict[str, ToolReason] = field(default_factory=dict)
    """Why it has each tool, besides reading and searching."""


def propose(
    text: str, role: str, facts: ProjectFacts, workers: Iterable[str] = ()
) -> ProposedAgent:
    """`workers` are the ids of those that an orchestrator could give work to."""
    sentence = Sentence.read(text)
    if role == WORKER:
        kind = _starter_for(sentence)
        persona = starters.fitted(kind, facts)
        reasons = _tools_for(sentence, kind, facts)
        persona = replace(
            persona,
            intents=_intents(sentence, persona),
            path_globs=_folders_named(sentence, kind, facts) or persona.path_globs,
        )
        if "execute" not in reasons and kind in (starters.DEVELOPER, starters.TEST_WRITER):
            rule = "Where a step says to run something, give the command for a person to run."
            persona.always = [*persona.always, rule]
    elif role == ORCHESTRATOR:
        persona = replace(starters.fitted(starters.LEAD, facts), delegates_to=list(workers))
        reasons = {"agent": ToolReason("It calls agents to hand out the work.")}
    elif role == AGGREGATOR:
        persona = Persona(role=role, intents=["combine"], prompt=facts.as_text())
        reasons = {
            "edit": ToolReason(
                "You did not ask for editing. It is for conflicts.", is_asked_for=False
            )
        }
    else:
        persona = Persona(role=role, template="routing-decision")
        reasons = {"agent": ToolReason("It calls agents to pass each request on.")}
    tools = ["read", "search", *reasons]
    persona = replace(
        persona,
        id="",
        name="",
        description="",
        topics=sentence.topics[:_MAX_TOPICS],
        tools=[Capability(x) for x in tools],
        permissions=starters.permissions_for(tools),
    )
    return ProposedAgent(persona, reasons)


def _starter_for(sentence: Sentence) -> str:
    if kinds := set(map(_writer_for, sentence.changes)):
        return kinds.pop() if len(kinds) == 1 else starters.DEVELOPER
    is_review = sentence.asking(REVIEWING) or {"bugs", "reviewer"} & {*sentence.words}
    return starters.REVIEWER if is_review else starters.RESEARCHER


def _writer_for(clause: Clause) -> str:
    if clause.verb == "document" or clause.subject & _DOCS:
        return starters.DOCS_WRITER
    # Mending a test may take a change to the code, which a test writer must not make.
    is_mending = clause.verb in ("fix", "mend", "repair", "debug", "make", "keep")
    return (
        starters.TEST_WRITER if clause.subject & _TESTS and not is_mending else starters.DEVELOPER
    )


def _tools_for(sentence: Sentence, kind: str, facts: ProjectFacts) -> dict[str, ToolReason]:
    reasons = {}
    if changes := sentence.changes:
        reasons["edit"] = ToolReason(f"It edits since you wrote “{changes[0].written}”.")
    if not sentence.bars_commands:
        if runs := sentence.asking(RUNNING):
            reasons["execute"] = ToolReason(f"It has commands since you wrote “{runs[0].written}”.")
        elif kind in (starters.DEVELOPER, starters.TEST_WRITER):
            tests = facts.test_command or "tests"
            text = f"You did not ask for commands. It has them to run {tests}."
            reasons["execute"] = ToolReason(text, is_asked_for=False)
    if sentence.web_words:
        reasons["web"] = ToolReason(f"It searches since you wrote “{sentence.web_words}”.")
    return reasons


def _folders_named(sentence: Sentence, kind: str, facts: ProjectFacts) -> list[Glob]:
    """A path counts for any agent that it could limit. A bare word does only for a developer."""
    if kind == starters.TEST_WRITER:  # What is named is the code to test.
        return []
    paths = {x.rstrip("/") for x in sentence.topics if "/" in x}
    found = [x for x in facts.folders if x.lower() in paths]
    if kind == starters.DOCS_WRITER:
        found = list(filter(is_for_tests_or_docs, found))
    if not found and kind == starters.DEVELOPER:
        words = {x.removesuffix("s") for x in sentence.topics}
        named = (
            x for x in facts.folders if x.rpartition("/")[2].lower().removesuffix("s") in words
        )
        found = [x for x in named if not is_for_tests_or_docs(x)]
    outermost = [x for x in found if not any(x.startswith(f"{other}/") for other in found)]
    return [Glob(f"{x}/**") for x in outermost[:_MAX_TOPICS]]


def _intents(sentence: Sentence, starter: Persona) -> list[str]:
    """Those of the two general starters would draw requests that the sentence does not cover."""
    verbs = [x.verb for x in sentence.clauses if not x.is_denied]
    is_general = starter.id in (starters.DEVELOPER, starters.RESEARCHER)
    items = verbs if verbs and is_general else [*verbs, *starter.intents]
    return list(dict.fromkeys(items))
