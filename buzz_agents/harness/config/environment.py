"""What a runtime inherits: a way to run `buzz` and `git` as the agent, and never the key itself."""

import os
import shlex
from pathlib import Path

from buzz_agents import git_login, providers, shims
from buzz_agents.harness.config.settings import HarnessConfig, Permissions
from buzz_core.local.files import private_folder, write_private

POSTING_SERVER = "buzz"
POSTING_COMMAND = shims.command_of("buzz_agents.tools.posting")

WITHHELD = ("BUZZ_PRIVATE_KEY", "BUZZ_AUTH_TAG", "BUZZ_ACP_")


def identity_variables(settings: HarnessConfig) -> dict[str, str]:
    variables = {
        "BUZZ_RELAY_URL": settings.relay.link,
        "BUZZ_PRIVATE_KEY_FILE": str(settings.key_file),
    }
    if attestation := settings.identity.attestation:
        variables["BUZZ_AUTH_TAG"] = attestation.to_json()
    inherited = os.environ.get(git_login.VARIABLE, "")
    return variables | git_login.for_agent(settings.relay, settings.key_file, inherited)


def for_runtime(settings: HarnessConfig) -> dict[str, str]:
    inherited = {name: text for name, text in os.environ.items() if not name.startswith(WITHHELD)}
    folder = _folder_with_buzz(settings)
    ours = {
        "PATH": os.pathsep.join([str(folder), inherited.get("PATH", os.defpath)]),
        "BASH_ENV": str(_path_keeper(folder, inherited.get("BASH_ENV"))),
        # Left to itself, goose runs every tool unasked.
        "GOOSE_MODE": "auto" if settings.permissions is Permissions.BYPASS else "approve",
    }
    defaults = {
        providers.STATE_VARIABLE: str(settings.state / "sessions"),
        # Codex waits a second for MCP servers, and then starts the turn without our tools.
        "CODEX_CONFIG": '{"mcp_optional_startup_grace_ms": 10000}',
    }
    if not os.access("/tmp", os.W_OK):  # As under a read-only root.
        defaults["TMPDIR"] = str(private_folder(settings.state / "tmp"))
    return defaults | settings.variables | inherited | identity_variables(settings) | ours


def _folder_with_buzz(settings: HarnessConfig) -> Path:
    script = settings.state / "bin" / "buzz"
    shims.write_launcher(script, shims.PROGRAMS["buzz"])
    return script.parent


def _path_keeper(folder: Path, users_own: str | None) -> Path:
    """goose and Codex go through a login shell, and Debian's login script resets PATH."""
    lines = [f". {shlex.quote(users_own)}"] if users_own else []
    lines.append(f'PATH={shlex.quote(str(folder))}:"$PATH"')
    script = folder.with_name("bash-env.sh")
    write_private(script, "\n".join([*lines, ""]).encode())
    return script
