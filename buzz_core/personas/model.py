"""The one definition of an agent, which every format is read into and written from."""

import re
import shlex
import unicodedata
from typing import Any

import msgspec
from msgspec import field

ROUTER = "router"
ORCHESTRATOR = "orchestrator"
WORKER = "worker"
AGGREGATOR = "aggregator"
ROLES = (ROUTER, ORCHESTRATOR, WORKER, AGGREGATOR)
COPILOT = "github_copilot"
CLAUDE = "claude_code"
CODEX = "codex"
GEMINI = "gemini"
OPENCODE = "opencode"
CURSOR = "cursor"
TARGET_NAMES = {
    COPILOT: "GitHub Copilot",
    CLAUDE: "Claude Code",
    CODEX: "Codex",
    GEMINI: "Gemini CLI",
    OPENCODE: "OpenCode",
    CURSOR: "Cursor",
}
SYNC_TARGETS = tuple(TARGET_NAMES)
TARGETS = (*SYNC_TARGETS, "openai")
PRIORITIES = ("high", "medium", "low")
HOOKS = ("on_start", "on_stop", "on_message")
ENGRAM = "engram"

Extras = dict[str, dict[str, Any]]
"""By family of formats, the keys that we do not know. They are written back only to that family."""


class Glob(msgspec.Struct, frozen=True):
    pattern: str
    priority: str = "medium"


class Capability(msgspec.Struct, frozen=True, omit_defaults=True):
    """A tool or a skill."""

    name: str
    when: str = ""


class McpServerSpec(msgspec.Struct, omit_defaults=True):
    id: str
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    type: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    extras: Extras = {}

    @property
    def is_defined(self) -> bool:
        """If not, it only names a server that is set up elsewhere."""
        return bool(self.command or self.url)

    @property
    def argv(self) -> list[str]:
        """People write `command: npx -y x`, and every tool wants the program alone."""
        if " " in self.command and not re.match(r"\S*[/\\]", self.command):
            try:
                return [*shlex.split(self.command), *self.args]
            except ValueError:
                pass
        return [self.command, *self.args]


class PersonaTriggers(msgspec.Struct):
    mentions: bool = True
    keywords: list[str] = []
    all_messages: bool = False


class Persona(msgspec.Struct, kw_only=True):
    id: str = ""
    name: str = ""
    description: str = ""
    version: str = "1.0.0"
    author: str = ""
    avatar: str = ""
    """A data URL or, in a lone persona file, a path."""
    avatar_url: str = ""
    prompt: str = ""
    """Free text. A persona with a role has its prompt built from the fields below, and this."""

    role: str = ""
    domain: str = "general"
    subdomain: str = ""
    expertise: list[str] = []
    intents: list[str] = []
    topics: list[str] = []
    path_globs: list[Glob] = []
    excludes: list[str] = []
    workflow: list[str] = []
    tools: list[Capability] = []
    skills: list[Capability] = []
    mcp_servers: list[McpServerSpec] = []
    permissions: dict[str, bool] = {}
    always: list[str] = []
    never: list[str] = []
    escalate: list[str] = []
    receives_from: list[str] = []
    delegates_to: list[str] = []
    escalates_to: list[str] = []
    engram_mode: str = "default"
    template: str = "diff"
    format_instructions: str = ""
    mode: str = "short"
    max_items: int = 5
    never_include: list[str] = field(
        default_factory=lambda: ["disclaimers", "apologies", "placeholders"]
    )
    context_packs: list[str] = []
    targets: list[str] = field(default_factory=lambda: [COPILOT, CLAUDE])

    claude_model: str = "inherit"
    claude_max_turns: int | None = None
    claude_effort: str = ""
    claude_permission_mode: str = ""
    claude_background: bool = False
    claude_disallowed_tools: list[str] = []
    claude_mcp_servers: list[McpServerSpec] = []

    runtime: str = ""
    provider: str = ""
    model: str = ""
    temperature: float | None = None
    max_context_tokens: int | None = None
    subscribe: list[str] | None = None
    """Where keywords and `all_messages` apply. `None` is every channel that it is in."""
    triggers: PersonaTriggers = field(default_factory=PersonaTriggers)
    thread_replies: bool = True
    broadcast_replies: bool = False
    hooks: dict[str, str] = {}
    parallelism: int | None = None
    respond_to: str = ""
    respond_to_allowlist: list[str] = []
    name_pool: list[str] = []
    idle_timeout_seconds: int | None = None
    max_turn_duration_seconds: int | None = None
    memory: dict[str, str] = {}

    extras: Extras = {}

    def changed_fields(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults."""
        fields = msgspec.structs.asdict(self)
        return {name: value for name, value in fields.items() if value != getattr(BLANK, name)}

    @property
    def delegates(self) -> bool:
        return self.role in (ROUTER, ORCHESTRATOR)

    @property
    def all_servers(self) -> list[McpServerSpec]:
        return [*self.mcp_servers, *self.claude_mcp_servers]

    @property
    def names_engram(self) -> bool:
        tools = (tool.name.partition("/")[0] for tool in self.tools)
        return ENGRAM in (*(server.id for server in self.all_servers), *tools)


BLANK = Persona()


class Bundle(msgspec.Struct, kw_only=True):
    """What one path holds: a single agent, or a pack or team of them."""

    format: str = ""
    personas: list[Persona] = []
    id: str = ""
    name: str = ""
    """Only a pack or a team has one."""
    version: str = ""
    description: str = ""
    instructions: str = ""
    files: dict[str, bytes] = {}
    """Skills and hook scripts, by their paths in a pack."""
    context: dict[str, str] = {}
    """The texts of the context packs that its personas name."""
    skill_notes: dict[str, str] = {}
    """Descriptions of the skills that are only in a registry."""
    has_engram: bool = False
    extras: Extras = {}
    warnings: list[str] = []

    def whole_prompt(self, persona: Persona) -> str:
        if not self.instructions:
            return persona.prompt.strip()
        return f"{persona.prompt}\n\n---\n# Team Instructions\n{self.instructions}".strip()

    def with_only(self, persona: Persona) -> "Bundle":
        wanted = {"", *(skill.name for skill in persona.skills)}
        files = {path: data for path, data in self.files.items() if skill_of(path) in wanted}
        return msgspec.structs.replace(self, personas=[persona], files=files)


def slug(name: str) -> str:
    composed = unicodedata.normalize("NFC", name)
    return re.sub(r"[^a-z0-9]+", "-", composed.lower()).strip("-")[:64].rstrip("-")


def agent_slug(name: str) -> str:
    return slug(name) or "agent"


def skill_of(path: str) -> str:
    """Return the skill that a file of a bundle belongs to, if any."""
    return path.split("/")[1] if path.startswith("skills/") else ""
