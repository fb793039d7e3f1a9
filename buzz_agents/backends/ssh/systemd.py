"""The harness as a systemd user service."""

import os
import subprocess
from pathlib import Path

from buzz_agents.redaction import last_lines
from buzz_core.errors import BuzzError
from buzz_core.local.files import write_private

_SECONDS = 90
# With no [Install] section: a start at boot would bring back an agent that was told to stop.
_UNIT = """\
[Unit]
Description={name}
StartLimitIntervalSec=600
StartLimitBurst=5

[Service]
ExecStart=:{command}
Restart=on-failure
RestartSec=10
KillMode=mixed
TimeoutStopSec=60
"""


def is_usable() -> bool:
    """Unless the account lingers, its services end with its last login, which is this one."""
    if _systemctl("show-environment").returncode:
        return False
    user = str(os.getuid())
    if "Linger=yes" in _run("loginctl", "show-user", user, "--property=Linger").stdout:
        return True
    return not _run("loginctl", "--no-ask-password", "enable-linger", user).returncode


class Service:
    def __init__(self, name: str, command: list[str]) -> None:
        self._unit = f"{name}.service"
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        text = _UNIT.format(name=name, command=" ".join(map(_quoted, command)))
        write_private(settings / "systemd" / "user" / self._unit, text.encode())
        _systemctl_or_raise("daemon-reload")
        _systemctl("reset-failed", self._unit)  # Fails if it never ran.
        _systemctl_or_raise("restart", self._unit)

    def is_running(self) -> bool:
        return not _systemctl("is-active", self._unit).returncode

    def stop(self) -> None:
        _systemctl("stop", self._unit)


def _quoted(word: str) -> str:
    """`$` needs nothing: the colon before the command turns variables off."""
    escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "\n": "\\n"}
    return f'"{"".join(escapes.get(character, character) for character in word)}"'


def _systemctl_or_raise(*arguments: str) -> None:
    if (result := _systemctl(*arguments)).returncode:
        raise BuzzError(
            f"systemd did not start the agent. Try `systemctl --user {' '.join(arguments)}` "
            f"there.\n{last_lines(result.stderr)}"
        )


def _systemctl(*arguments: str) -> subprocess.CompletedProcess[str]:
    return _run("systemctl", "--user", *arguments)


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))
