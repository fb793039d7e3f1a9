"""The ACP runtimes that we know. To add one, add a row to `RUNTIMES`."""

import json
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from pathlib import PurePath

import msgspec

from buzz_agents.config import runtime_needs
from buzz_agents.config.runtime_needs import RuntimeNeeds

POSTING_SERVER = "buzz"
POSTING_TOOLS = {
    "send_message": {"channel", "content", "reply_to"},
    "dispatch_task": {"agent", "description", "within", "channel"},
    "complete_subtask": {"job", "summary", "files"},
    "request_access": {"kind", "target", "why"},
}
"""The harness's own MCP server, and its tools with their arguments. They pass unasked."""
BUILT_IN_MODULE = "buzz_agents.runtime"
SIGNED_IN_FILE = "signed-in"
"""In an agent's folder. It is written anew when its owner has signed in to its runtime."""


class TokenReport(Enum):
    """What the `usage` in a runtime's answer to a prompt covers."""

    TURN = auto()
    LAST_REQUEST = auto()
    SINCE_START = auto()
    """All of the session's turns in this process."""


class RuntimeSpec(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    """Its name in personas and snapshots, and for `--runtime`."""
    name: str
    command: tuple[str, ...]
    agent_name: str = ""
    """Its `agentInfo.name`, which a wrapper script cannot hide. An unknown runtime has none."""
    how_to_get: str = ""
    provider: str = ""
    """The one provider whose models it takes. Empty means any."""
    mcp_command: str = ""
    """The MCP server that gives it tools, if it has none of its own."""
    model_variable: str = ""
    """Where it reads its model. If this is empty, the model is chosen over ACP."""
    context_variable: str = ""
    """Where it reads the size of its model's context."""
    secret_variables: tuple[str, ...] = ()
    """What signs it in."""
    skill_folders: tuple[str, ...] = (".agents/skills",)
    needs: RuntimeNeeds = runtime_needs.ANY_PROVIDER

    # They are set before we know which runtime runs, so every runtime gets these from every row.
    default_variables: Mapping[str, str] = {}
    """Set unless the user has set them."""
    asking_variables: Mapping[str, str] = {}
    """These make it ask before it runs a tool."""
    sandbox_variables: Mapping[str, str] = {}
    """In a sandbox these go on top, so that it leaves other folders to that."""
    bypass_variables: Mapping[str, str] = {}
    """These replace both under `bypass-permissions`."""

    asking_mode: str = ""
    """Its ACP session mode in which it asks before it runs a tool. With none, it asks in all."""
    bypass_mode: str = ""
    has_own_sandbox: bool = False
    """In its asking mode. It would block a task's commands, so there `bypass_mode` is used."""
    plan_mode: str = ""
    plan_option: str = ""
    """The config option that takes `plan_mode`, if that is not the mode."""
    runs_safe_commands: bool = False
    """Whether it runs a command unasked that it finds read-only, or keeps in its own sandbox."""

    # Where it departs from ACP.
    tool_name_fields: tuple[str, ...] = ()
    """Where a call without a `name` has one: dotted paths, whose values `__` joins."""
    tool_kinds: Mapping[str, str] = {}
    """By name, for the tools that it gives no kind."""
    command_is_title: bool = False
    """Whether it sends no arguments, and a shell's command as the call's title."""
    asks_early: bool = False
    """Whether it may ask about a call before the update, in progress, that has the arguments."""
    mcp_config_arguments: tuple[str, ...] = ()
    """If it takes no local MCP servers over ACP. `{}` stands for a file that lists them."""
    token_report: TokenReport = TokenReport.TURN
    ends_work_with_cost: bool = False
    """Whether it sends its cost only when it has done, which ends its work between turns."""
    unlisted_commands: tuple[str, ...] = ()
    error_prefixes: tuple[str, ...] = ()
    """It ends a failed turn in the ordinary way, with one chunk that starts with one of these."""
    error_marker: tuple[str, str] | None = None
    """Or it says so in an update: a dotted path, and its value."""
    tool_note_prefix: str = ""
    """With this it sends a line of its own about a tool call as a piece of its answer."""
    mode_prefix: str = ""
    """With this it sends a change of mode as a piece of its answer."""
    sign_in_arguments: tuple[str, ...] | None = None
    """If `authenticate` stores nothing. With these, its program signs in on a terminal."""
    sign_in_hint: str = ""
    """What to do there. `{}` stands for the method's name."""
    signed_out_output: str = ""
    """What it prints if it starts a sign-in of its own, and so never answers `initialize`."""

    def find(self) -> tuple[str, ...] | None:
        """Return its command, if that is on this machine's PATH."""
        return self.command if shutil.which(self.command[0]) else None

    def takes_models_of(self, provider: str) -> bool:
        return not provider or self.provider in ("", provider)


_OPENCODE_PERMISSIONS = {
    "*": "ask",
    "read": {"*": "allow", "*.env": "ask", "*.env.*": "ask", "*.env.example": "allow"},
    **dict.fromkeys(("glob", "grep", "list", "todowrite", "skill"), "allow"),
    # It sends no tool's name, so the harness could not tell these from others.
    **{f"{POSTING_SERVER}_{tool}": "allow" for tool in POSTING_TOOLS},
    # It does not pass on a subagent's requests for permission, which would wait for ever.
    "task": "deny",
}
_CODEX_SETTINGS = {
    # It waits a second for MCP servers, and then starts the turn without our tools.
    "mcp_optional_startup_grace_ms": 10000,
    "tools.update_plan.enabled": True,
}
_ACP_MODES = "https://agentclientprotocol.com/protocol/session-modes"

BUILT_IN = RuntimeSpec(
    id="buzz-agent",
    name="Built-in",
    command=("buzz-agent",),
    agent_name="buzz-agent",
    needs=runtime_needs.BUILT_IN,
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
        agent_name="@agentclientprotocol/claude-agent-acp",
        how_to_get="npm i -g @agentclientprotocol/claude-agent-acp",
        needs=runtime_needs.CLAUDE,
        provider="anthropic",
        secret_variables=("CLAUDE_CODE_OAUTH_TOKEN",),
        skill_folders=(".agents/skills", ".claude/skills"),
        default_variables={"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"},  # Or the thread shows no plan.
        asking_mode="default",
        bypass_mode="bypassPermissions",
        plan_mode="plan",
        runs_safe_commands=True,
        tool_name_fields=("_meta.claudeCode.toolName",),
        ends_work_with_cost=True,
    ),
    RuntimeSpec(
        id="codex",
        name="Codex",
        command=("codex-acp",),
        agent_name="@agentclientprotocol/codex-acp",
        how_to_get="npm i -g @agentclientprotocol/codex-acp",
        needs=runtime_needs.CODEX,
        provider="openai",
        secret_variables=("CODEX_API_KEY",),
        default_variables={"CODEX_CONFIG": json.dumps(_CODEX_SETTINGS)},
        has_own_sandbox=True,
        asking_mode="read-only",
        bypass_mode="agent-full-access",
        plan_mode="plan",
        plan_option="collaboration_mode",
        runs_safe_commands=True,
        tool_name_fields=("rawInput.server", "rawInput.tool"),
        error_marker=("_meta.codex.threadStatus.type", "systemError"),
    ),
    RuntimeSpec(
        id="goose",
        name="goose",
        command=("goose", "acp"),
        agent_name="goose",
        how_to_get="see github.com/block/goose",
        needs=runtime_needs.GOOSE,
        model_variable="GOOSE_MODEL",
        asking_variables={"GOOSE_MODE": "approve"},
        bypass_variables={"GOOSE_MODE": "auto"},
        asking_mode="approve",
        bypass_mode="auto",
        tool_name_fields=("_meta.goose.toolCall.toolName",),
        tool_kinds={"shell": "execute", "write": "edit", "edit": "edit"},
        token_report=TokenReport.LAST_REQUEST,
        error_prefixes=("Ran into this error:", "Network error:"),
        sign_in_arguments=("configure",),
        sign_in_hint="Set up a provider. Over SSH, choose Manual Configuration if it is offered.",
    ),
    RuntimeSpec(
        id="gemini",
        name="Gemini CLI",
        command=("gemini", "--acp"),
        agent_name="gemini-cli",
        how_to_get="npm i -g @google/gemini-cli",
        needs=runtime_needs.GEMINI,
        provider="google",
        secret_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        # In a folder that it does not trust, it starts no MCP server and changes no mode.
        # When its login has expired, it opens a browser and waits.
        default_variables={"GEMINI_CLI_TRUST_WORKSPACE": "true", "NO_BROWSER": "true"},
        asking_mode="default",
        bypass_mode="yolo",
        plan_mode="plan",
        runs_safe_commands=True,
        tool_name_fields=("_meta.gemini-cli.mcp.server_name", "_meta.gemini-cli.mcp.tool_name"),
        command_is_title=True,
        mode_prefix="[MODE_UPDATE] ",
        # Over ACP it forgets a key, and with no browser it reads Google's code from our pipe.
        sign_in_arguments=(),
        sign_in_hint="In Gemini CLI, type /auth and choose “{}”. Then leave it with /quit.",
        signed_out_output="Failed to authenticate with authorization code",
    ),
    RuntimeSpec(
        id="opencode",
        name="OpenCode",
        command=("opencode", "acp"),
        agent_name="OpenCode",
        how_to_get="npm i -g opencode-ai",
        needs=runtime_needs.OPENCODE,
        provider="opencode",
        secret_variables=("OPENCODE_API_KEY",),
        asking_variables={"OPENCODE_PERMISSION": json.dumps(_OPENCODE_PERMISSIONS)},
        sandbox_variables={
            "OPENCODE_PERMISSION": json.dumps(
                _OPENCODE_PERMISSIONS | {"external_directory": "allow"}
            )
        },
        bypass_variables={"OPENCODE_PERMISSION": '{"*": "allow"}'},
        plan_mode="plan",
        asks_early=True,
        token_report=TokenReport.LAST_REQUEST,
        unlisted_commands=("compact",),
    ),
    RuntimeSpec(
        id="copilot",
        name="Copilot CLI",
        command=("copilot", "--acp"),
        agent_name="Copilot",
        how_to_get="npm i -g @github/copilot",
        needs=runtime_needs.COPILOT,
        model_variable="COPILOT_MODEL",
        secret_variables=(
            "COPILOT_GITHUB_TOKEN",
            *("COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"),
        ),
        asking_variables={"COPILOT_ALLOW_ALL": "false"},
        asking_mode=f"{_ACP_MODES}#agent",
        plan_mode=f"{_ACP_MODES}#plan",
        runs_safe_commands=True,
        # It sends no tool's name, so the harness could not tell its own tools from others.
        mcp_config_arguments=("--additional-mcp-config=@{}", f"--allow-tool={POSTING_SERVER}"),
        token_report=TokenReport.SINCE_START,
        error_prefixes=("Error: ",),
        tool_note_prefix="Info: ",
    ),
)
DEMO = RuntimeSpec(
    id="demo",
    name="Scripted",
    command=(sys.executable, "-P", "-m", "buzz_agents.runtime.scripted"),
    agent_name="buzz-demo",
)
UNKNOWN = RuntimeSpec(id="", name="", command=("",), error_prefixes=("Ran into this error:",))
"""For one that gives no name that we know, as an old goose does."""
DEFAULT_PROGRAM = "goose"
"""What `buzz-acp` runs if it is told nothing, as Buzz's harness does."""


def with_id(id_: str) -> RuntimeSpec | None:
    return next((runtime for runtime in RUNTIMES if runtime.id == id_.lower()), None)


def with_program(program: str) -> RuntimeSpec | None:
    """Return the runtime whose own program this is, in whichever folder."""
    name = PurePath(program).name
    return next((runtime for runtime in RUNTIMES if runtime.command[0] == name), None)


def in_command(command: Sequence[str]) -> RuntimeSpec:
    """Return the runtime that a command seems to start, as `npx` or `env` would."""
    if BUILT_IN_MODULE in command:
        return BUILT_IN
    named = (with_program(re.sub(r"(?<=\w)@[^/]*$", "", word)) for word in command)
    return next(filter(None, named), UNKNOWN)


def with_agent_name(name: str) -> RuntimeSpec:
    return next((runtime for runtime in (*RUNTIMES, DEMO) if runtime.agent_name == name), UNKNOWN)


def for_program(program: str) -> RuntimeSpec:
    """Also recognise a wrapper such as `goose-dev`. Any other program gets a row of defaults."""
    name = PurePath(program).name
    similar = (runtime for runtime in RUNTIMES if name.startswith(runtime.id))
    unknown = RuntimeSpec(id=name, name=name, command=(program,))
    return with_program(program) or next(similar, unknown)
