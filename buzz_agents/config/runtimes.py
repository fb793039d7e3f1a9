"""The ACP runtimes that we know. To add one, add a row to `RUNTIMES`."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath


@dataclass(frozen=True, kw_only=True)
class RuntimeSpec:
    id: str
    """Its name in personas and snapshots, and for `--runtime`."""
    name: str
    command: tuple[str, ...]
    how_to_get: str = ""
    provider: str = ""
    """The one provider whose models it takes. Empty means any."""
    mcp_command: str = ""
    """The MCP server that gives it tools, if it has none of its own."""
    model_variable: str = ""
    """Where it reads its model. If this is empty, the model is chosen over ACP."""
    context_variable: str = ""
    """Where it reads the size of its model's context."""
    skill_folders: tuple[str, ...] = (".agents/skills",)
    asking_mode: str = ""
    """Its ACP session mode in which it asks before it runs a tool."""
    bypass_mode: str = ""
    """Its ACP session mode in which it runs tools without asking."""

    # A wrapper script can hide which runtime runs, so every runtime gets these from every row.
    default_variables: Mapping[str, str] = field(default_factory=dict)
    """Set unless the user has set them."""
    asking_variables: Mapping[str, str] = field(default_factory=dict)
    """These make it ask before it runs a tool."""
    bypass_variables: Mapping[str, str] = field(default_factory=dict)
    """These replace them under `bypass-permissions`."""

    def find(self) -> tuple[str, ...] | None:
        """Return its command, if that is on this machine's PATH."""
        return self.command if shutil.which(self.command[0]) else None

    def takes_models_of(self, provider: str) -> bool:
        return not provider or self.provider in ("", provider)


BUILT_IN = RuntimeSpec(
    id="buzz-agent",
    name="Built-in",
    command=("buzz-agent",),
    mcp_command="buzz-dev-mcp",
    model_variable="BUZZ_AGENT_MODEL",
    context_variable="BUZZ_AGENT_MAX_CONTEXT_TOKENS",
)
RUNTIMES = (
    BUILT_IN,
    RuntimeSpec(
        id="claude",
        name="Claude Code",
        command=("claude-agent-acp",),
        how_to_get="npm i -g @agentclientprotocol/claude-agent-acp",
        provider="anthropic",
        asking_mode="default",
        bypass_mode="bypassPermissions",
        skill_folders=(".agents/skills", ".claude/skills"),
    ),
    RuntimeSpec(
        id="codex",
        name="Codex",
        command=("codex-acp",),
        how_to_get="npm i -g @agentclientprotocol/codex-acp",
        provider="openai",
        asking_mode="read-only",
        bypass_mode="agent-full-access",
        # It waits a second for MCP servers, and then starts the turn without our tools.
        default_variables={"CODEX_CONFIG": '{"mcp_optional_startup_grace_ms": 10000}'},
    ),
    RuntimeSpec(
        id="goose",
        name="goose",
        command=("goose", "acp"),
        how_to_get="see github.com/block/goose",
        model_variable="GOOSE_MODEL",
        asking_mode="approve",
        bypass_mode="auto",
        asking_variables={"GOOSE_MODE": "approve"},
        bypass_variables={"GOOSE_MODE": "auto"},
    ),
)
DEFAULT_PROGRAM = "goose"
"""What `buzz-acp` runs if it is told nothing, as Buzz's harness does."""


def with_id(id_: str) -> RuntimeSpec | None:
    return next((runtime for runtime in RUNTIMES if runtime.id == id_.lower()), None)


def with_program(program: str) -> RuntimeSpec | None:
    """Return the runtime whose own program this is, in whichever folder."""
    name = PurePath(program).name
    return next((runtime for runtime in RUNTIMES if runtime.command[0] == name), None)


def guess(program: str) -> RuntimeSpec:
    """Also recognise a wrapper such as `goose-dev`. Any other program gets a row of defaults."""
    name = PurePath(program).name
    similar = (runtime for runtime in RUNTIMES if name.startswith(runtime.id))
    unknown = RuntimeSpec(id=name, name=name, command=(program,))
    return with_program(program) or next(similar, unknown)
