"""The wizard's six steps and their fields, as data."""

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
from buzz_tui.screens.studio.fields import Field, Kind, Step


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


def _for_claude(
    name: str, label: str, kind: Kind, help_: str, example: str = "", options: tuple[str, ...] = ()
) -> Field:
    labels = {each: each or "inherit" for each in options}
    return Field(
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
    Field(
        "name",
        "Name",
        Kind.TEXT,
        "What people call it. Its id and file name come from this.",
        "Form Builder",
    ),
    Field("role", "Role", Kind.CHOICE, _ROLE_HELP, options=_same(*ROLES)),
    Field(
        "description",
        "Description",
        Kind.PROSE,
        "Shown in each tool's list of agents, and read to decide when to use it.",
    ),
    Field(
        "domain",
        "Domain",
        Kind.TEXT,
        f"Any word, such as {', '.join(_DOMAINS)}.",
        options=_same(*_DOMAINS),
    ),
    Field(
        "subdomain",
        "Subdomain",
        Kind.TEXT,
        "Optional: a narrower part of that domain.",
        "forms",
        hidden_for=(ROUTER, ORCHESTRATOR),
    ),
)
_SCOPE = (
    Field(
        "expertise", "Expertise", Kind.TAGS, "What it knows well. This opens its prompt.", "React"
    ),
    Field(
        "intents",
        "Intents",
        Kind.TAGS,
        "What it is asked to do, as verbs. It needs at least one.",
        "write, review, fix",
    ),
    Field(
        "topics",
        "Topics",
        Kind.TAGS,
        "Words in a request that point to this agent.",
        "form, validation",
    ),
    Field(
        "path_globs",
        "Files",
        Kind.GLOBS,
        "The files that are its own. Add ::high or ::low for a priority.",
        "src/forms/**::high",
        hidden_for=(ORCHESTRATOR,),
    ),
    Field(
        "excludes",
        "Except",
        Kind.ROWS,
        "Files that never lead to it, and that it must not change.",
        "dist/**",
        hidden_for=(ORCHESTRATOR,),
    ),
)
_WORKFLOW = (
    Field(
        "workflow",
        "Workflow",
        Kind.STEPS,
        "Its steps. With none, it gets its role's. shift+↑↓ reorders.",
        "Read the nearest form",
    ),
    Field(
        "tools",
        "Tools",
        Kind.TOOLS,
        "With none ticked, Claude Code may use all. Press w to say when to use one.",
        "another tool :: when",
        _same(*tools.STANDARD),
    ),
    Field(
        "prompt",
        "Also say",
        Kind.PROSE,
        "Optional: anything else for its prompt, in your own words.",
    ),
    Field(
        "mcp_servers",
        "MCP servers",
        Kind.SERVERS,
        "Sync adds these to the project. Write ${NAME} for a secret.",
        _SERVER,
    ),
)
_SKILLS = (
    Field(
        "skills",
        "Skills",
        Kind.SKILLS,
        "Keys: w when to use it, i install from a folder or git, c catalogue.",
        "another skill :: when",
    ),
)
_RULES = (
    Field(
        "permissions",
        "May",
        Kind.PERMISSIONS,
        "Space allows, and again forbids. This is in its prompt, not enforced.",
        options={
            k: v.replace("configuration", "config") for k, v in role_prompt.PERMISSIONS.items()
        },
        hidden_for=_NOT_ROUTER,
    ),
    Field(
        "always",
        "Always",
        Kind.ROWS,
        "What it must always do.",
        "Add a test",
        hidden_for=_NOT_ROUTER,
    ),
    Field(
        "never",
        "Never",
        Kind.ROWS,
        "What it must never do.",
        "Add a dependency",
        hidden_for=_NOT_ROUTER,
    ),
    Field(
        "escalate",
        "Escalate if",
        Kind.ROWS,
        "When it must stop and ask a person.",
        "The API would change",
        hidden_for=_NOT_ROUTER,
    ),
    Field(
        "receives_from",
        "Gets from",
        Kind.TAGS,
        "The agents or roles that give it work.",
        "router",
        _same(*ROLES),
    ),
    Field(
        "delegates_to",
        "Gives to",
        Kind.TAGS,
        "The agents or roles that it delegates to.",
        "an agent's id",
        _same(*ROLES),
    ),
    Field(
        "escalates_to",
        "Escalates to",
        Kind.TAGS,
        "The agents or roles that it turns to when stuck.",
        "human",
        _same("human", *ROLES),
    ),
    Field(
        "engram_mode",
        "Engram",
        Kind.TOGGLE,
        {
            role: f"{words} Syncing it turns Engram on for all."
            for role, words in _ENGRAM_HELP.items()
        },
        options={"autonomous": "Autonomous task context"},
    ),
)
_OUTPUT = (
    Field(
        "template",
        "Template",
        Kind.CHOICE,
        "The headings of its answers.",
        options=_same(*values.TEMPLATES),
    ),
    Field(
        "format_instructions",
        "Format",
        Kind.PROSE,
        "How it is to lay out an answer.",
        needs=("template", "custom"),
    ),
    Field("mode", "Mode", Kind.CHOICE, "How much it says.", options=_same("short", "detailed")),
    Field(
        "max_items",
        "Most items",
        Kind.TEXT,
        "How many items it lists under one heading.",
        "5",
        hidden_for=_NOT_ROUTER,
    ),
    Field(
        "never_include",
        "Leave out",
        Kind.TAGS,
        "What its answers never hold.",
        "filler",
        hidden_for=_NOT_ROUTER,
    ),
    Field(
        "context_packs",
        "Context",
        Kind.CHECKS,
        "The project's notes to embed in its prompt, from context-packs/.",
    ),
    Field(
        "targets",
        "Sync to",
        Kind.CHECKS,
        "The tools that get a file for it.",
        options={CLAUDE: "Claude Code", CODEX: "Codex", COPILOT: "GitHub Copilot"},
    ),
    _for_claude(
        "model", "Model", Kind.CHOICE, "Its model.", options=("inherit", "sonnet", "opus", "haiku")
    ),
    _for_claude(
        "max_turns",
        "Most turns",
        Kind.TEXT,
        "It is stopped after this many. Empty is no limit.",
        "20",
    ),
    _for_claude(
        "effort",
        "Effort",
        Kind.CHOICE,
        "How hard it thinks.",
        options=("", "low", "medium", "high", "max"),
    ),
    _for_claude(
        "permission_mode",
        "Permission",
        Kind.CHOICE,
        "When it asks.",
        options=("", *values.PERMISSION_MODES[:4]),
    ),
    Field(
        "claude_background",
        "Runs",
        Kind.TOGGLE,
        "Claude Code only. You can go on while it works.",
        options={"true": "In the background"},
        needs=("targets", CLAUDE),
    ),
    _for_claude(
        "disallowed_tools", "Deny tools", Kind.TAGS, "Taken from those that it inherits.", "Bash"
    ),
    _for_claude(
        "mcp_servers",
        "Own servers",
        Kind.SERVERS,
        "MCP servers that run only while it does.",
        _SERVER,
    ),
)

STEPS = (
    Step("Identity", "Identity", _IDENTITY),
    Step("Scope", "Scope", _SCOPE, _NOT_ROUTER),
    Step("Workflow and tools", "Workflow", _WORKFLOW),
    Step("Skills", "Skills", _SKILLS, _NOT_ROUTER),
    Step("Rules", "Rules", _RULES),
    Step("Output and context", "Output", _OUTPUT),
)
