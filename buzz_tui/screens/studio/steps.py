"""The wizard's six steps and their fields, as data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from buzz_core.personas import role_prompt, tools
from buzz_core.personas.model import (
    AGGREGATOR,
    CLAUDE,
    ORCHESTRATOR,
    ROLES,
    ROUTER,
    TARGET_NAMES,
    WORKER,
)
from buzz_core.personas.parsing import values


class FieldKind(Enum):
    TEXT = auto()
    PROSE = auto()
    CHOICE = auto()
    CHECKS = auto()
    TOGGLE = auto()
    PERMISSIONS = auto()
    TAGS = auto()
    ROWS = auto()
    STEPS = auto()
    GLOBS = auto()
    TOOLS = auto()
    SKILLS = auto()
    SERVERS = auto()


@dataclass(frozen=True)
class WizardField:
    name: str
    label: str
    kind: FieldKind
    example: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    """For a text or tags, what is offered as one types."""
    hidden_for: tuple[str, ...] = ()
    needs: tuple[str, str] | None = None
    """Another field, and a value that it must have."""
    open_for: tuple[str, ...] = ()
    """The roles for which it is never folded away."""

    def help_for(self, role: str) -> str:
        return text if isinstance(text := _HELP[self.name], str) else text[role]


@dataclass(frozen=True)
class WizardStep:
    title: str
    short: str
    fields: Sequence[WizardField]


def _labels(*names: str) -> dict[str, str]:
    return {name: name or "inherit" for name in names}


def _hidden_for(role: str, *fields: WizardField) -> list[WizardField]:
    return [replace(each, hidden_for=(role, *each.hidden_for)) for each in fields]


def _open(*fields: WizardField) -> list[WizardField]:
    return [replace(each, open_for=ROLES) for each in fields]


TOOL_WORDS = {
    "read": "read files",
    "edit": "edit files",
    "search": "search files",
    "execute": "run commands",
    "browser": "open pages",
    "agent": "call agents",
    "web": "search the web",
    "todo": "keep a list",
    "vscode": "use VS Code",
    tools.COMPLETE: "report back",
}
_DOMAINS = (
    *("backend", "frontend", "testing", "devops", "docs"),
    *("global", "fullstack", "general", "product"),
)
_SERVER = "name: KEY=${KEY} npx -y a-server"
_ROLES = _labels(*ROLES)
_PERMISSIONS = {k: v.replace("configuration", "config") for k, v in role_prompt.PERMISSIONS.items()}
_ENGRAM_MODES = {"autonomous": "Recall its tasks"}
_MODELS = _labels("inherit", "sonnet", "opus", "haiku")
_EFFORTS = _labels("", "low", "medium", "high", "max")
_PERMISSION_MODES = _labels("", *values.PERMISSION_MODES[:4])

_IDENTITY = (
    *_open(
        WizardField("name", "Name", FieldKind.TEXT, "Form Builder"),
        WizardField("description", "Job", FieldKind.PROSE),
    ),
    WizardField("role", "Role", FieldKind.CHOICE, options=_ROLES),
    WizardField("domain", "Domain", FieldKind.TEXT, options=_labels(*_DOMAINS)),
    WizardField(
        "subdomain", "Subdomain", FieldKind.TEXT, "forms", hidden_for=(ROUTER, ORCHESTRATOR)
    ),
)
_SCOPE = _hidden_for(
    ROUTER,
    *_open(
        WizardField("topics", "Topics", FieldKind.TAGS, "form, validation"),
        WizardField("path_globs", "Files", FieldKind.GLOBS, "docs/**", hidden_for=(ORCHESTRATOR,)),
    ),
    WizardField("excludes", "Except", FieldKind.ROWS, "dist/**", hidden_for=(ORCHESTRATOR,)),
    WizardField("expertise", "Expertise", FieldKind.TAGS, "React"),
    WizardField("intents", "Intents", FieldKind.TAGS, "write, review, fix"),
)
_WORKFLOW = (
    *_open(
        WizardField("tools", "Tools", FieldKind.TOOLS, "another tool's name", TOOL_WORDS),
        WizardField("workflow", "Steps", FieldKind.STEPS, "Read the nearest form"),
    ),
    WizardField("prompt", "Also say", FieldKind.PROSE),
    WizardField("mcp_servers", "Tool servers", FieldKind.SERVERS, _SERVER),
)
_SKILLS = _hidden_for(
    ROUTER, *_open(WizardField("skills", "Skills", FieldKind.SKILLS, "another skill's name"))
)
_RULES = (
    *_hidden_for(
        ROUTER,
        *_open(
            WizardField("always", "Always", FieldKind.ROWS, "Add a test"),
            WizardField("never", "Never", FieldKind.ROWS, "Add a dependency"),
            WizardField("escalate", "Asks if", FieldKind.ROWS, "The API would change"),
        ),
        WizardField("permissions", "May", FieldKind.PERMISSIONS, options=_PERMISSIONS),
    ),
    WizardField("receives_from", "Gets from", FieldKind.TAGS, "router", _ROLES),
    WizardField(
        "delegates_to",
        "Gives to",
        FieldKind.TAGS,
        "an agent's id",
        _ROLES,
        open_for=(ROUTER, ORCHESTRATOR),
    ),
    WizardField("escalates_to", "Turns to", FieldKind.TAGS, "human", _labels("human", *ROLES)),
    WizardField("engram_mode", "Memory", FieldKind.TOGGLE, options=_ENGRAM_MODES),
)
_CLAUDE_ONLY = (
    WizardField("claude_model", "Model", FieldKind.CHOICE, options=_MODELS),
    WizardField("claude_max_turns", "Most turns", FieldKind.TEXT, "20"),
    WizardField("claude_effort", "Effort", FieldKind.CHOICE, options=_EFFORTS),
    WizardField(
        "claude_permission_mode", "Permission", FieldKind.CHOICE, options=_PERMISSION_MODES
    ),
    WizardField(
        "claude_background", "Runs", FieldKind.TOGGLE, options={"true": "In the background"}
    ),
    WizardField("claude_disallowed_tools", "Deny tools", FieldKind.TAGS, "Bash"),
    WizardField("claude_mcp_servers", "Own servers", FieldKind.SERVERS, _SERVER),
)
_OUTPUT = (
    *_open(WizardField("targets", "Sync to", FieldKind.CHECKS, options=TARGET_NAMES)),
    WizardField("template", "Answers as", FieldKind.CHOICE, options=_labels(*values.TEMPLATES)),
    *_open(
        WizardField("format_instructions", "Format", FieldKind.PROSE, needs=("template", "custom"))
    ),
    WizardField("mode", "Length", FieldKind.CHOICE, options=_labels("short", "detailed")),
    WizardField("max_items", "Most items", FieldKind.TEXT, "5", hidden_for=(ROUTER,)),
    WizardField("never_include", "Leave out", FieldKind.TAGS, "filler", hidden_for=(ROUTER,)),
    WizardField("context_packs", "Context", FieldKind.CHECKS),
    *(replace(each, needs=("targets", CLAUDE)) for each in _CLAUDE_ONLY),
)

STEPS = (
    WizardStep("Identity", "Identity", _IDENTITY),
    WizardStep("Scope", "Scope", _SCOPE),
    WizardStep("Workflow and tools", "Workflow", _WORKFLOW),
    WizardStep("Skills", "Skills", _SKILLS),
    WizardStep("Rules", "Rules", _RULES),
    WizardStep("Output and context", "Output", _OUTPUT),
)
FIELDS = [each for step in STEPS for each in step.fields]
TASK = WizardField("task", "Try it on", FieldKind.PROSE, open_for=ROLES)
"""It heads the last step, and is no part of the spec."""

_ROLE_HELP = {
    ROUTER: "A router gets every request, and only passes it on.",
    ORCHESTRATOR: "An orchestrator splits a task among the workers of one domain.",
    WORKER: "A worker does one kind of task.",
    AGGREGATOR: "An aggregator joins parallel results, and flags their conflicts.",
}
_ENGRAM_HELP = {
    ROUTER: "It saves each task there before it passes the task on.",
    ORCHESTRATOR: "It recalls its task there, and saves each part for its workers.",
    WORKER: "It recalls its task there, and saves its result.",
    AGGREGATOR: "It recalls the results that the others have saved there.",
}
_ENGRAM = "Uses Engram, a memory program that you install. {} Syncing turns it on for all."
_HELP: dict[str, str | Mapping[str, str]] = {
    "task": "Type a task. Enter saves the agent, starts it, and opens the task's thread.",
    "name": "You call it with @ and this name.",
    "role": _ROLE_HELP,
    "description": "A sentence, such as: Builds the forms, and fixes their bugs.",
    "domain": f"Any word, such as {', '.join(_DOMAINS)}.",
    "subdomain": "Optional: a narrower part of that domain.",
    "expertise": "What it knows well. This opens its prompt.",
    "intents": "What it is asked to do, as verbs. It needs at least one.",
    "topics": "In a team, a request with these words goes to this agent.",
    "path_globs": (
        "Where it works; none is anywhere. docs/** is all that is in docs. "
        "End one with ::high to have a team prefer it there."
    ),
    "excludes": "Files that never lead to it, and that it must not change.",
    "workflow": "How it goes about a task. ↑ edits a step, and shift+↑↓ moves it.",
    "tools": "Space ticks. It has only these, or all if none is ticked. w says when to use one.",
    "prompt": "What it is told of the project, and anything else, in your own words.",
    "mcp_servers": "MCP servers: programs that give it more tools. Write ${NAME} for a secret.",
    "skills": (
        "Know-how that agents share. i installs one from a folder or git, c from a catalogue, "
        "and w says when to use it."
    ),
    "permissions": (
        "Space allows, and again forbids. To forbid editing, commands or delegating takes "
        "that tool away. The rest are words in its prompt."
    ),
    "always": "What it must always do.",
    "never": "What it must never do.",
    "escalate": "When it must stop and ask a person.",
    "receives_from": "The agents or roles that give it work.",
    "delegates_to": "The agents or roles that it delegates to.",
    "escalates_to": "The agents or roles that it turns to when stuck.",
    "engram_mode": {role: _ENGRAM.format(text) for role, text in _ENGRAM_HELP.items()},
    "template": "The headings of its answers.",
    "format_instructions": "How it is to lay out an answer.",
    "mode": "How much it says.",
    "max_items": "How many items it lists under one heading.",
    "never_include": "What its answers never hold.",
    "context_packs": "The project's notes to embed in its prompt, from context-packs/.",
    "targets": "The tools that get its file when you sync.",
    "claude_model": "Claude Code only. Its model.",
    "claude_max_turns": "Claude Code only. It is stopped after this many. Empty is no limit.",
    "claude_effort": "Claude Code only. How hard it thinks.",
    "claude_permission_mode": "Claude Code only. When it asks.",
    "claude_background": "Claude Code only. You can go on while it works.",
    "claude_disallowed_tools": "Claude Code only. Taken from those that it inherits.",
    "claude_mcp_servers": "Claude Code only. MCP servers that run only while it does.",
}
"""By field, one text, or one for each role."""
