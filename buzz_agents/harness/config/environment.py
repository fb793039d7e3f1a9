"""A runtime's variables. They let it run `buzz` and `git` as the agent, and never hold the key."""

import os
import shlex
from pathlib import Path

from buzz_agents import git_login, lease_file, shims
from buzz_agents.config import providers
from buzz_agents.config.runtimes import RUNTIMES
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_core.local.files import private_folder, write_private

POSTING_SERVER = "buzz"
POSTING_COMMAND = shims.command_of("buzz_agents.tools.posting")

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
