"""A runtime's variables. They let it run `buzz` and `git` as the agent, and never hold the key."""

import json
import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from buzz_agents import git_login, shims
from buzz_agents.config import providers
from buzz_agents.config.runtimes import POSTING_SERVER, RUNTIMES, RuntimeSpec
from buzz_agents.config.settings import SandboxMode
from buzz_agents.harness.config.harness_config import HarnessConfig, McpServer
from buzz_agents.harness.guests import Guests
from buzz_core.local.files import private_folder, write_private

_POSTING_COMMAND = shims.command_of("buzz_agents.tools.posting")

WITHHELD = ("BUZZ_PRIVATE_KEY", "BUZZ_AUTH_TAG", "BUZZ_ACP_", "BUZZ_SIGNER_URL")
"""The prefixes of the harness's own variables, which its children do not inherit."""


class ServerVariables(NamedTuple):
    """Some runtimes pass on none of their own variables."""

    common: dict[str, str]
    identity: dict[str, str]
    """For the servers that act as the agent."""


def inherited_variables() -> dict[str, str]:
    return {name: text for name, text in os.environ.items() if not name.startswith(WITHHELD)}


def key_variables(config: HarnessConfig) -> dict[str, str]:
    """With the sandbox off, a runtime or MCP server that signs for itself gets the key's path."""
    is_off = config.limits.sandbox is SandboxMode.OFF
    return {"BUZZ_PRIVATE_KEY_FILE": str(config.key_file)} if is_off else {}


def for_runtime(
    config: HarnessConfig, guests: Guests, inherited: Mapping[str, str], run_folder: Path
) -> dict[str, str]:
    folder = _folder_with_buzz(run_folder)
    defaults = {providers.STATE_VARIABLE: str(config.sessions_folder(guests))}
    if not (config.sandbox or os.access("/tmp", os.W_OK)):  # As under a read-only root.
        defaults["TMPDIR"] = str(private_folder(config.state / "tmp"))
    forced = {
        "PATH": os.pathsep.join([str(folder), inherited.get("PATH", os.defpath)]),
        "BASH_ENV": str(_write_bash_env(folder, inherited.get("BASH_ENV"))),
    }
    for runtime in RUNTIMES:
        defaults |= runtime.default_variables
        defaults |= runtime.needs.file_login_variables if config.sandbox else {}
        asking = {
            **runtime.asking_variables,
            **(runtime.sandbox_variables if config.sandbox else {}),
        }
        forced |= runtime.bypass_variables if config.never_asks else asking
    return {**defaults, **config.variables, **inherited, **forced}


def with_identity(variables: Mapping[str, str], identity: Mapping[str, str]) -> dict[str, str]:
    """The user's own git settings stay, below ours."""
    git = " ".join(filter(None, (x.get(git_login.VARIABLE) for x in (variables, identity))))
    return {**variables, **identity, git_login.VARIABLE: git}


def mcp_commands(config: HarnessConfig) -> list[tuple[str, ...]]:
    return [server.command for server in mcp_servers(config, ServerVariables({}, {}))]


def mcp_servers(config: HarnessConfig, given: ServerVariables) -> list[McpServer]:
    """Return each session's servers, with their whole paths and their variables."""
    posting = McpServer(POSTING_SERVER, _POSTING_COMMAND)
    by_name = {}
    for server in (*config.mcp_servers, posting):  # Ours last, since its name passes unasked.
        program, *arguments = server.command
        program = str(config.workdir / program) if os.sep in program else program
        own = given.identity if server.variables is None else server.variables
        by_name[server.name] = McpServer(server.name, (program, *arguments), given.common | own)
    return list(by_name.values())


def mcp_arguments(servers: Iterable[McpServer], spec: RuntimeSpec, run_folder: Path) -> list[str]:
    """For a runtime that reads its servers from a file, since their variables may be secrets."""
    if not spec.mcp_config_arguments:
        return []
    listed = {
        x.name: {"command": x.command[0], "args": x.command[1:], "env": x.variables, "tools": ["*"]}
        for x in servers
    }
    path = run_folder / "mcp.json"
    write_private(path, json.dumps({"mcpServers": listed}).encode())
    return [each.format(path) for each in spec.mcp_config_arguments]


def _folder_with_buzz(run_folder: Path) -> Path:
    script = run_folder / "bin" / "buzz"
    shims.write_launcher(script, shims.PROGRAMS["buzz"])
    return script.parent


def _write_bash_env(folder: Path, users_script: str | None) -> Path:
    """Put `folder` back on PATH: goose and Codex use a login shell, and Debian's resets PATH."""
    lines = [f". {shlex.quote(users_script)}"] if users_script else []
    lines.append(f'PATH={shlex.quote(str(folder))}:"$PATH"')
    script = folder.with_name("bash-env.sh")
    write_private(script, "\n".join([*lines, ""]).encode())
    return script
