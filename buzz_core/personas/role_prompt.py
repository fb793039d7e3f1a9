"""The prompt of a persona that has a role, built from its fields."""

import re
from collections.abc import Iterable
from functools import lru_cache

from buzz_core.personas import delegation, tools
from buzz_core.personas.delegation import CHANNEL
from buzz_core.personas.model import (
    AGGREGATOR,
    ORCHESTRATOR,
    ROUTER,
    WORKER,
    Bundle,
    Persona,
)
from buzz_core.personas.parsing import file_tree
from buzz_core.personas.parsing.field_reader import FieldReader
from buzz_core.personas.parsing.problems import FileProblem

FIELDS = (
    *("role", "expertise", "workflow", "permissions", "always", "never", "escalate", "excludes"),
    *("escalates_to", "delegates_to", "template", "format_instructions", "mode", "max_items"),
    *("never_include", "context_packs", "skills"),
)
"""The fields that are written out in the prompt."""
PERMISSIONS = {
    "can_create_files": "create files",
    "can_edit_files": "edit files",
    "can_delete_files": "delete files",
    "can_run_commands": "run commands",
    "can_delegate": "delegate work",
    "can_modify_public_api": "change a public API",
    "can_touch_global_config": "touch global configuration",
}
WORKFLOWS = {
    WORKER: (
        "Say in a sentence what must be true when you are done. If the task is not your job, "
        "say so and stop.",
        "Read what it involves, and how the project has solved such things before.",
        "Take the smallest steps that finish it, in the project's own style, and leave the rest "
        "as it is.",
        "Check the result against the request, with the project's tests if you can run them.",
        "Report in the format below. Say plainly what you could not finish or check.",
    ),
    ORCHESTRATOR: (
        "Understand the goal and its limits.",
        "Break it into sub-tasks.",
        "Assign each sub-task to the agent that suits it.",
        "Integrate their results.",
        "Validate the whole against the goal.",
        "Answer, or escalate what is unresolved.",
    ),
    ROUTER: (
        "Read the request.",
        "Identify its domain and intent.",
        "Apply the routing rules to choose an agent.",
        "Dispatch it. Never do the work yourself.",
        "Escalate if no agent matches.",
    ),
    AGGREGATOR: (
        "Gather the result of every sub-task, and note any that is missing.",
        "Find conflicts, such as a file that more than one agent touched.",
        "Give one answer that joins the results and flags each conflict.",
    ),
}
_BULLETS = {
    "diff": "Status, Changes made, Rationale, Verification",
    "planning": "Status, Plan summary, Steps, Dependencies, Risks",
    "analysis": "Status, Summary, Findings, Evidence, Risks",
    "code-review": "Status, Critical issues, Warnings, Suggestions",
    "routing-decision": "Chosen agent, Rationale, Context passed",
    "step-by-step": "Status, Steps executed, Results, Next action",
    "summary": "Status, Summary, Key points, Next action",
    "structured-qa": "Question, Answer, Evidence",
    "custom": "Status, Result",
}
_RECALL = (
    "If the request holds `[Handoff:{taskId}]`, recall your whole task from `handoff:{taskId}`. If "
    "it holds `[Parallel:{taskId}]`, recall your part from `task:{taskId}:subtask:ID`. Otherwise "
    "recall only the patterns of your domain."
)


def has_engram(persona: Persona, bundle: Bundle) -> bool:
    return bool(persona.role) and (bundle.has_engram or persona.names_engram)


def prompt_for(persona: Persona, bundle: Bundle, target: str = CHANNEL) -> str:
    if not persona.role:
        return persona.prompt
    uses_engram = has_engram(persona, bundle) and target != CHANNEL
    steps = _approach(persona, target, uses_engram)
    sections = {
        "Job": "" if persona.description in (persona.name, persona.prompt) else persona.description,
        "Role": _bullets(persona.expertise or persona.topics),
        "Instructions": persona.prompt,
        "Constraints": _bullets(_constraints(persona)),
        "Approach": "\n".join(f"{n}. {_indented(step, 3)}" for n, step in enumerate(steps, 1)),
        "Tools": _bullets(f"`{tool.name}`: {tool.when}" for tool in persona.tools if tool.when),
        "Delegates to": delegation.section(persona.delegates_to, target, uses_engram)
        if persona.delegates
        else "",
        "Output Format": _output(persona),
        "Skills": "\n\n".join(_skill(skill.name, skill.when, bundle) for skill in persona.skills),
        **{f"Context: {id_}": bundle.context.get(id_, "") for id_ in persona.context_packs},
    }
    parts = (f"## {title}\n\n{text}" for title, text in sections.items() if text)
    return "\n\n".join([f"You are the {persona.name} agent.", *parts])


def _constraints(persona: Persona) -> Iterable[str]:
    yield from persona.always
    yield from (f"Do not {_continued(rule)}" for rule in persona.never)
    yield from (
        f"Do not {PERMISSIONS[x]}." for x in PERMISSIONS if persona.permissions.get(x) is False
    )
    yield from (f"Escalate when: {situation}" for situation in persona.escalate)
    if persona.escalates_to:
        yield f"Escalate to: {_as_code(persona.escalates_to)}"
    if persona.excludes:
        yield f"Do not modify: {_as_code(persona.excludes)}"


def _approach(persona: Persona, target: str, uses_engram: bool) -> list[str]:
    steps = list(persona.workflow or WORKFLOWS[persona.role])
    if persona.role == ORCHESTRATOR:
        assigning = (
            n for n, step in enumerate(steps, 1) if re.search(r"\b(assign|delegate)\b", step, re.I)
        )
        steps.insert(next(assigning, len(steps)), delegation.step(target, uses_engram))
    if persona.role == WORKER and persona.path_globs:
        steps.insert(0, f"Work within {_as_code([x.pattern for x in persona.path_globs])}.")
    if not uses_engram:
        return steps
    first, last = ["Call `mem_session_start`, and then `mem_context`."], []
    if persona.role == WORKER and persona.engram_mode == "autonomous":
        first.append(_RECALL.replace("ID", persona.id))
    if persona.role == AGGREGATOR:
        first.append("On `[Aggregate:{taskId}]`, recall every `task:{taskId}:subtask:*:result`.")
        last.append("Save the joined answer to Engram as `task:{taskId}:result`.")
    if tools.completes_subtasks(persona, uses_engram):
        key = f"`task:{{taskId}}:subtask:{persona.id}:result`"
        notify = delegation.completion(target)
        last.append(f"If you were dispatched, save your result to Engram as {key}{notify}.")
    last.append(
        "Call `mem_save`, with a key from `mem_suggest_topic_key`, and then `mem_session_end`."
    )
    return [*first, *steps, *last]


def _output(persona: Persona) -> str:
    lines = []
    if persona.template != "custom" or not persona.format_instructions:
        lines.append(_bullets(_BULLETS[persona.template].split(", ")))
    if persona.format_instructions:
        lines.append(persona.format_instructions)
    rules = ["Keep it short." if persona.mode == "short" else "Give full detail."]
    if persona.role != ROUTER:
        rules.append(f"List at most {persona.max_items} items under a heading.")
        if persona.never_include:
            rules.append(f"Never include: {', '.join(persona.never_include)}.")
    return "\n\n".join([*lines, " ".join(rules)])


def _skill(name: str, when: str, bundle: Bundle) -> str:
    data = bundle.files.get(f"skills/{name}/SKILL.md", b"")
    text = _instructions_in(data) or bundle.skill_notes.get(name, "")
    return "\n\n".join(filter(None, (f"### {name}", when and f"Use when: {when}", text)))


@lru_cache(maxsize=128)  # Many agents share a skill, and each has three targets.
def _instructions_in(data: bytes) -> str:
    try:
        return FieldReader.from_markdown(file_tree.decode(data, ""), "", is_required=False)[1]
    except FileProblem:
        return ""


def _continued(rule: str) -> str:
    """Make a rule follow “Do not”, without touching a name such as README."""
    rule = re.sub(r"^(do not|don['’]t|never)\s+", "", rule, flags=re.I)
    return rule[:1].lower() + rule[1:] if rule.split(" ")[0][1:].islower() else rule


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {_indented(item, 2)}" for item in items)


def _indented(text: str, columns: int) -> str:
    return text.replace("\n", "\n" + " " * columns)


def _as_code(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
