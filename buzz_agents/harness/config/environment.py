"""A runtime's variables. They let it run `buzz` and `git` as the agent, and never hold the key."""

import json
import os
import shlex
from pathlib import Path

from buzz_agents import git_login, lease_file, shims
from buzz_agents.config import providers
from buzz_agents.config.runtimes import POSTING_SERVER, RUNTIMES, RuntimeSpec
from buzz_agents.harness.config.harness_config import HarnessConfig, McpServer
from buzz_core.local.files import private_folder, write_private

_POSTING_COMMAND = shims.command_of("buzz_agents.tools.posting")

WITHHELD = ("BUZZ_PRIVATE_KEY", "BUZZ_AUTH_TAG", "BUZZ_ACP_")
"""The prefixes of the harness's own variables, which its children do not inherit."""


def inherited_variables() -> dict[str, str]:
    return {name: text for name, text in os.environ.items() if not name.startswith(WITHHELD)}


def identity_variables(config: HarnessConfig) -> dict[str, str]:
    variables = {
        "BUZZ_RELAY_URL": config.relay.link,
        "BUZZ_PRIVATE_KEY_FILE": str(config.key_file),
        lease_file.VARIABLE: str(config.lease_file),
    }
    if attestation := config.identity.attestation:
        variables["BUZZ_AUTH_TAG"] = attestation.to_json()
    inherited = os.environ.get(git_login.VARIABLE, "")
    return variables | git_login.for_agent(config.relay, config.key_file, inherited)


def for_runtime(config: HarnessConfig) -> dict[str, str]:
    inherited = inherited_variables()
    folder = _folder_with_buzz(config)
    defaults = {providers.STATE_VARIABLE: str(config.sessions_folder)}
    if not os.access("/tmp", os.W_OK):  # As under a read-only root.
        defaults["TMPDIR"] = str(private_folder(config.state / "tmp"))
    forced = {
        "PATH": os.pathsep.join([str(folder), inherited.get("PATH", os.defpath)]),
        "BASH_ENV": str(_write_bash_env(folder, inherited.get("BASH_ENV"))),
    }
    for runtime in RUNTIMES:
        defaults |= runtime.default_variables
        forced |= runtime.bypass_variables if config.limits.never_asks else runtime.asking_variables
    return defaults | config.variables | inherited | identity_variables(config) | forced


def mcp_servers(config: HarnessConfig) -> list[McpServer]:
    """Return each session's servers, with their whole paths and their variables."""
    posting = McpServer(POSTING_SERVER, _POSTING_COMMAND)
    by_name = {}
    for server in (*config.mcp_servers, posting):  # Ours last, since its name passes unasked.
        program, *arguments = server.command
        program = str(config.workdir / program) if os.sep in program else program
        variables = identity_variables(config) if server.variables is None else server.variables
        by_name[server.name] = McpServer(server.name, (program, *arguments), variables)
    return list(by_name.values())


def mcp_arguments(config: HarnessConfig, spec: RuntimeSpec) -> list[str]:
    """For a runtime that reads its servers from a file, since their variables may be secrets."""
    if not spec.mcp_config_arguments:
        return []
    listed = {
        x.name: {"command": x.command[0], "args": x.command[1:], "env": x.variables, "tools": ["*"]}
        for x in mcp_servers(config)
    }
    path = config.state / "mcp.json"
    write_private(path, json.dumps({"mcpServers": listed}).encode())
    return [each.format(path) for each in spec.mcp_config_arguments]


def _folder_with_buzz(config: HarnessConfig) -> Path:
    script = config.state / "bin" / "buzz"
    shims.write_launcher(script, shims.PROGRAMS["buzz"])
    return script.parent


def _write_bash_env(folder: Path, users_script: str | None) -> Path:
    """Put `folder` back on PATH: goose and Codex use a login shell, and Debian's resets PATH."""
    lines = [f". {shlex.quote(users_script)}"] if users_script else []
    lines.append(f'PATH={shlex.quote(str(folder))}:"$PATH"')
    script = folder.with_name("bash-env.sh")
    write_private(script, "\n".join([*lines, ""]).encode())
    return script
