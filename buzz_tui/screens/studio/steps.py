"""The wizard's six steps and their fields, as data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from buzz_core.personas import role_prompt, tools
from buzz_core.personas.model import (
    AGGREGATOR,
    CLAUDE,
    CODEX,
    COPILOT,
    ORCHESTRATOR,
    ROLES,
    ROUTER,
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


_DOMAINS = (
    *("backend", "frontend", "testing", "devops", "docs"),
    *("global", "fullstack", "general", "product"),
)
_SERVER = "name: KEY=${KEY} npx -y a-server"
_ROLES = _labels(*ROLES)
_TOOLS = _labels(*tools.STANDARD)
_PERMISSIONS = {k: v.replace("configuration", "config") for k, v in role_prompt.PERMISSIONS.items()}
_ENGRAM_MODES = {"autonomous": "Autonomous task context"}
_TARGETS = {CLAUDE: "Claude Code", CODEX: "Codex", COPILOT: "GitHub Copilot"}
_MODELS = _labels("inherit", "sonnet", "opus", "haiku")
_EFFORTS = _labels("", "low", "medium", "high", "max")
_PERMISSION_MODES = _labels("", *values.PERMISSION_MODES[:4])

_IDENTITY = (
    WizardField("name", "Name", FieldKind.TEXT, "Form Builder"),
    WizardField("role", "Role", FieldKind.CHOICE, options=_ROLES),
    WizardField("description", "Description", FieldKind.PROSE),
    WizardField("domain", "Domain", FieldKind.TEXT, options=_labels(*_DOMAINS)),
    WizardField(
        "subdomain", "Subdomain", FieldKind.TEXT, "forms", hidden_for=(ROUTER, ORCHESTRATOR)
    ),
)
_SCOPE = _hidden_for(
    ROUTER,
    WizardField("expertise", "Expertise", FieldKind.TAGS, "React"),
    WizardField("intents", "Intents", FieldKind.TAGS, "write, review, fix"),
    WizardField("topics", "Topics", FieldKind.TAGS, "form, validation"),
    *_hidden_for(
        ORCHESTRATOR,
        WizardField("path_globs", "Files", FieldKind.GLOBS, "src/forms/**::high"),
        WizardField("excludes", "Except", FieldKind.ROWS, "dist/**"),
    ),
)
_WORKFLOW = (
    WizardField("workflow", "Workflow", FieldKind.STEPS, "Read the nearest form"),
    WizardField("tools", "Tools", FieldKind.TOOLS, "another tool :: when", _TOOLS),
    WizardField("prompt", "Also say", FieldKind.PROSE),
    WizardField("mcp_servers", "MCP servers", FieldKind.SERVERS, _SERVER),
)
_SKILLS = _hidden_for(
    ROUTER, WizardField("skills", "Skills", FieldKind.SKILLS, "another skill :: when")
)
_RULES = (
    *_hidden_for(
        ROUTER,
        WizardField("permissions", "May", FieldKind.PERMISSIONS, options=_PERMISSIONS),
        WizardField("always", "Always", FieldKind.ROWS, "Add a test"),
        WizardField("never", "Never", FieldKind.ROWS, "Add a dependency"),
        WizardField("escalate", "Escalate if", FieldKind.ROWS, "The API would change"),
    ),
    WizardField("receives_from", "Gets from", FieldKind.TAGS, "router", _ROLES),
    WizardField("delegates_to", "Gives to", FieldKind.TAGS, "an agent's id", _ROLES),
    WizardField("escalates_to", "Escalates to", FieldKind.TAGS, "human", _labels("human", *ROLES)),
    WizardField("engram_mode", "Engram", FieldKind.TOGGLE, options=_ENGRAM_MODES),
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
    WizardField("template", "Template", FieldKind.CHOICE, options=_labels(*values.TEMPLATES)),
    WizardField("format_instructions", "Format", FieldKind.PROSE, needs=("template", "custom")),
    WizardField("mode", "Mode", FieldKind.CHOICE, options=_labels("short", "detailed")),
    WizardField("max_items", "Most items", FieldKind.TEXT, "5", hidden_for=(ROUTER,)),
    WizardField("never_include", "Leave out", FieldKind.TAGS, "filler", hidden_for=(ROUTER,)),
    WizardField("context_packs", "Context", FieldKind.CHECKS),
    WizardField("targets", "Sync to", FieldKind.CHECKS, options=_TARGETS),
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

_ROLE_HELP = {
    ROUTER: "A router gets every request, and only passes it on.",
    ORCHESTRATOR: "An orchestrator splits a task among the workers of one domain.",
    WORKER: "A worker does one kind of task.",
    AGGREGATOR: "An aggregator joins parallel results, and flags their conflicts.",
}
_ENGRAM_HELP = {
    ROUTER: "With Engram, it saves each task's context before it passes the task on.",
    ORCHESTRATOR: "With Engram, it recalls its task, and saves each sub-task for its workers.",
    WORKER: (
        "For a worker with no orchestrator: it recalls its task from Engram, saves its "
        "result, and reports."
    ),
    AGGREGATOR: "With Engram, it recalls the results that the others have saved.",
}
_ENGRAM_NOTE = "Syncing it turns Engram on for all."
_HELP: dict[str, str | Mapping[str, str]] = {
    "name": "What people call it. Its id and file name come from this.",
    "role": _ROLE_HELP,
    "description": "Shown in each tool's list of agents, and read to decide when to use it.",
    "domain": f"Any word, such as {', '.join(_DOMAINS)}.",
    "subdomain": "Optional: a narrower part of that domain.",
    "expertise": "What it knows well. This opens its prompt.",
    "intents": "What it is asked to do, as verbs. It needs at least one.",
    "topics": "Words in a request that point to this agent.",
    "path_globs": "The files that are its own. Add ::high or ::low for a priority.",
    "excludes": "Files that never lead to it, and that it must not change.",
    "workflow": "Its steps. With none, it gets its role's. shift+↑↓ reorders.",
    "tools": "With none ticked, Claude Code may use all. Press w to say when to use one.",
    "prompt": "Optional: anything else for its prompt, in your own words.",
    "mcp_servers": "Sync adds these to the project. Write ${NAME} for a secret.",
    "skills": "Keys: w when to use it, i install from a folder or git, c catalogue.",
    "permissions": "Space allows, and again forbids. This is in its prompt, not enforced.",
    "always": "What it must always do.",
    "never": "What it must never do.",
    "escalate": "When it must stop and ask a person.",
    "receives_from": "The agents or roles that give it work.",
    "delegates_to": "The agents or roles that it delegates to.",
    "escalates_to": "The agents or roles that it turns to when stuck.",
    "engram_mode": {role: f"{text} {_ENGRAM_NOTE}" for role, text in _ENGRAM_HELP.items()},
    "template": "The headings of its answers.",
    "format_instructions": "How it is to lay out an answer.",
    "mode": "How much it says.",
    "max_items": "How many items it lists under one heading.",
    "never_include": "What its answers never hold.",
    "context_packs": "The project's notes to embed in its prompt, from context-packs/.",
    "targets": "The tools that get a file for it.",
    "claude_model": "Claude Code only. Its model.",
    "claude_max_turns": "Claude Code only. It is stopped after this many. Empty is no limit.",
    "claude_effort": "Claude Code only. How hard it thinks.",
    "claude_permission_mode": "Claude Code only. When it asks.",
    "claude_background": "Claude Code only. You can go on while it works.",
    "claude_disallowed_tools": "Claude Code only. Taken from those that it inherits.",
    "claude_mcp_servers": "Claude Code only. MCP servers that run only while it does.",
}
"""By field, one text, or one for each role."""
