"""The wizard's six steps and their fields, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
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
    help: str | Mapping[str, str]
    """One text, or one for each role."""
    example: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    """For a text or tags, what is offered as one types."""
    hidden_for: tuple[str, ...] = ()
    needs: tuple[str, str] | None = None
    """Another field, and a value that it must have."""

    def help_for(self, role: str) -> str:
        return self.help if isinstance(self.help, str) else self.help[role]


@dataclass(frozen=True)
class WizardStep:
    title: str
    short: str
    fields: tuple[WizardField, ...]
    hidden_for: tuple[str, ...] = ()


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


def _for_claude(
    name: str,
    label: str,
    kind: FieldKind,
    help_: str,
    example: str = "",
    options: tuple[str, ...] = (),
) -> WizardField:
    labels = {each: each or "inherit" for each in options}
    return WizardField(
        f"claude_{name}",
        label,
        kind,
        f"Claude Code only. {help_}",
        example,
        labels,
        needs=("targets", CLAUDE),
    )


_NOT_ROUTER = (ROUTER,)
_DOMAINS = (
    "backend",
    "frontend",
    "testing",
    "devops",
    "docs",
    "global",
    "fullstack",
    "general",
    "product",
)
_SERVER = "name: KEY=${KEY} npx -y a-server"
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

_IDENTITY = (
    WizardField(
        "name",
        "Name",
        FieldKind.TEXT,
        "What people call it. Its id and file name come from this.",
        "Form Builder",
    ),
    WizardField("role", "Role", FieldKind.CHOICE, _ROLE_HELP, options=_same(*ROLES)),
    WizardField(
        "description",
        "Description",
        FieldKind.PROSE,
        "Shown in each tool's list of agents, and read to decide when to use it.",
    ),
    WizardField(
        "domain",
        "Domain",
        FieldKind.TEXT,
        f"Any word, such as {', '.join(_DOMAINS)}.",
        options=_same(*_DOMAINS),
    ),
    WizardField(
        "subdomain",
        "Subdomain",
        FieldKind.TEXT,
        "Optional: a narrower part of that domain.",
        "forms",
        hidden_for=(ROUTER, ORCHESTRATOR),
    ),
)
_SCOPE = (
    WizardField(
        "expertise",
        "Expertise",
        FieldKind.TAGS,
        "What it knows well. This opens its prompt.",
        "React",
    ),
    WizardField(
        "intents",
        "Intents",
        FieldKind.TAGS,
        "What it is asked to do, as verbs. It needs at least one.",
        "write, review, fix",
    ),
    WizardField(
        "topics",
        "Topics",
        FieldKind.TAGS,
        "Words in a request that point to this agent.",
        "form, validation",
    ),
    WizardField(
        "path_globs",
        "Files",
        FieldKind.GLOBS,
        "The files that are its own. Add ::high or ::low for a priority.",
        "src/forms/**::high",
        hidden_for=(ORCHESTRATOR,),
    ),
    WizardField(
        "excludes",
        "Except",
        FieldKind.ROWS,
        "Files that never lead to it, and that it must not change.",
        "dist/**",
        hidden_for=(ORCHESTRATOR,),
    ),
)
_WORKFLOW = (
    WizardField(
        "workflow",
        "Workflow",
        FieldKind.STEPS,
        "Its steps. With none, it gets its role's. shift+↑↓ reorders.",
        "Read the nearest form",
    ),
    WizardField(
        "tools",
        "Tools",
        FieldKind.TOOLS,
        "With none ticked, Claude Code may use all. Press w to say when to use one.",
        "another tool :: when",
        _same(*tools.STANDARD),
    ),
    WizardField(
        "prompt",
        "Also say",
        FieldKind.PROSE,
        "Optional: anything else for its prompt, in your own words.",
    ),
    WizardField(
        "mcp_servers",
        "MCP servers",
        FieldKind.SERVERS,
        "Sync adds these to the project. Write ${NAME} for a secret.",
        _SERVER,
    ),
)
_SKILLS = (
    WizardField(
        "skills",
        "Skills",
        FieldKind.SKILLS,
        "Keys: w when to use it, i install from a folder or git, c catalogue.",
        "another skill :: when",
    ),
)
_RULES = (
    WizardField(
        "permissions",
        "May",
        FieldKind.PERMISSIONS,
        "Space allows, and again forbids. This is in its prompt, not enforced.",
        options={
            k: v.replace("configuration", "config") for k, v in role_prompt.PERMISSIONS.items()
        },
        hidden_for=_NOT_ROUTER,
    ),
    WizardField(
        "always",
        "Always",
        FieldKind.ROWS,
        "What it must always do.",
        "Add a test",
        hidden_for=_NOT_ROUTER,
    ),
    WizardField(
        "never",
        "Never",
        FieldKind.ROWS,
        "What it must never do.",
        "Add a dependency",
        hidden_for=_NOT_ROUTER,
    ),
    WizardField(
        "escalate",
        "Escalate if",
        FieldKind.ROWS,
        "When it must stop and ask a person.",
        "The API would change",
        hidden_for=_NOT_ROUTER,
    ),
    WizardField(
        "receives_from",
        "Gets from",
        FieldKind.TAGS,
        "The agents or roles that give it work.",
        "router",
        _same(*ROLES),
    ),
    WizardField(
        "delegates_to",
        "Gives to",
        FieldKind.TAGS,
        "The agents or roles that it delegates to.",
        "an agent's id",
        _same(*ROLES),
    ),
    WizardField(
        "escalates_to",
        "Escalates to",
        FieldKind.TAGS,
        "The agents or roles that it turns to when stuck.",
        "human",
        _same("human", *ROLES),
    ),
    WizardField(
        "engram_mode",
        "Engram",
        FieldKind.TOGGLE,
        {
            role: f"{words} Syncing it turns Engram on for all."
            for role, words in _ENGRAM_HELP.items()
        },
        options={"autonomous": "Autonomous task context"},
    ),
)
_OUTPUT = (
    WizardField(
        "template",
        "Template",
        FieldKind.CHOICE,
        "The headings of its answers.",
        options=_same(*values.TEMPLATES),
    ),
    WizardField(
        "format_instructions",
        "Format",
        FieldKind.PROSE,
        "How it is to lay out an answer.",
        needs=("template", "custom"),
    ),
    WizardField(
        "mode", "Mode", FieldKind.CHOICE, "How much it says.", options=_same("short", "detailed")
    ),
    WizardField(
        "max_items",
        "Most items",
        FieldKind.TEXT,
        "How many items it lists under one heading.",
        "5",
        hidden_for=_NOT_ROUTER,
    ),
    WizardField(
        "never_include",
        "Leave out",
        FieldKind.TAGS,
        "What its answers never hold.",
        "filler",
        hidden_for=_NOT_ROUTER,
    ),
    WizardField(
        "context_packs",
        "Context",
        FieldKind.CHECKS,
        "The project's notes to embed in its prompt, from context-packs/.",
    ),
    WizardField(
        "targets",
        "Sync to",
        FieldKind.CHECKS,
        "The tools that get a file for it.",
        options={CLAUDE: "Claude Code", CODEX: "Codex", COPILOT: "GitHub Copilot"},
    ),
    _for_claude(
        "model",
        "Model",
        FieldKind.CHOICE,
        "Its model.",
        options=("inherit", "sonnet", "opus", "haiku"),
    ),
    _for_claude(
        "max_turns",
        "Most turns",
        FieldKind.TEXT,
        "It is stopped after this many. Empty is no limit.",
        "20",
    ),
    _for_claude(
        "effort",
        "Effort",
        FieldKind.CHOICE,
        "How hard it thinks.",
        options=("", "low", "medium", "high", "max"),
    ),
    _for_claude(
        "permission_mode",
        "Permission",
        FieldKind.CHOICE,
        "When it asks.",
        options=("", *values.PERMISSION_MODES[:4]),
    ),
    WizardField(
        "claude_background",
        "Runs",
        FieldKind.TOGGLE,
        "Claude Code only. You can go on while it works.",
        options={"true": "In the background"},
        needs=("targets", CLAUDE),
    ),
    _for_claude(
        "disallowed_tools",
        "Deny tools",
        FieldKind.TAGS,
        "Taken from those that it inherits.",
        "Bash",
    ),
    _for_claude(
        "mcp_servers",
        "Own servers",
        FieldKind.SERVERS,
        "MCP servers that run only while it does.",
        _SERVER,
    ),
)

STEPS = (
    WizardStep("Identity", "Identity", _IDENTITY),
    WizardStep("Scope", "Scope", _SCOPE, _NOT_ROUTER),
    WizardStep("Workflow and tools", "Workflow", _WORKFLOW),
    WizardStep("Skills", "Skills", _SKILLS, _NOT_ROUTER),
    WizardStep("Rules", "Rules", _RULES),
    WizardStep("Output and context", "Output", _OUTPUT),
)
