"""What a runtime inherits: a way to run `buzz` as the agent, and never the key itself."""

import os
import shlex
import sys
from pathlib import Path

from buzz_agents.harness.settings import Permissions, Settings
from buzz_core.local.files import write_private

POSTING_SERVER = "buzz"
POSTING_COMMAND = (sys.executable, "-P", "-m", "buzz_agents.tools.posting")

_WITHHELD = ("BUZZ_PRIVATE_KEY", "BUZZ_AUTH_TAG", "BUZZ_ACP_")


def identity_variables(settings: Settings) -> dict[str, str]:
    variables = {
        "BUZZ_RELAY_URL": settings.relay.websocket,
        "BUZZ_PRIVATE_KEY_FILE": str(settings.key_file),
    }
    if attestation := settings.identity.attestation:
        variables["BUZZ_AUTH_TAG"] = attestation.to_json()
    return variables


def for_runtime(settings: Settings) -> dict[str, str]:
    inherited = {name: text for name, text in os.environ.items() if not name.startswith(_WITHHELD)}
    folder = _folder_with_buzz(settings)
    ours = {
        "PATH": os.pathsep.join([str(folder), inherited.get("PATH", os.defpath)]),
        "BASH_ENV": str(_path_keeper(folder, inherited.get("BASH_ENV"))),
        # Left to itself, goose runs every tool unasked.
        "GOOSE_MODE": "auto" if settings.permissions is Permissions.BYPASS else "approve",
    }
    return inherited | identity_variables(settings) | ours


def _folder_with_buzz(settings: Settings) -> Path:
    """Our own bin folder would do, but it would also hide the project's `python`."""
    script = settings.state / "bin" / "buzz"
    command = shlex.join([sys.executable, "-P", "-m", "buzz_agents.cli"])
    write_private(script, f'#!/bin/sh\nexec {command} "$@"\n'.encode())
    script.chmod(0o700)
    return script.parent


def _path_keeper(folder: Path, users_own: str | None) -> Path:
    """goose and Codex go through a login shell, and Debian's login script resets PATH."""
    lines = [f". {shlex.quote(users_own)}"] if users_own else []
    lines.append(f'PATH={shlex.quote(str(folder))}:"$PATH"')
    script = folder.with_name("bash-env.sh")
    write_private(script, "\n".join([*lines, ""]).encode())
    return script
