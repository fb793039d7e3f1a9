"""Talking to the user's systemd."""

import os
import subprocess
from pathlib import Path

_SECONDS = 90


def unit_path(unit: str) -> Path:
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return settings / "systemd" / "user" / unit


def quoted(word: str) -> str:
    """`$` needs nothing in `Environment`, nor in a command that has a colon before it."""
    escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "\n": "\\n"}
    return f'"{"".join(escapes.get(character, character) for character in word)}"'


def is_running() -> bool:
    return not systemctl("show-environment").returncode


def enable_linger() -> bool:
    """Return whether the account's services now start at boot, and outlast its logins."""
    user = str(os.getuid())
    if "Linger=yes" in run("loginctl", "show-user", user, "--property=Linger").stdout:
        return True
    return not run("loginctl", "--no-ask-password", "enable-linger", user).returncode


def systemctl(*arguments: str) -> subprocess.CompletedProcess[str]:
    return run("systemctl", "--user", *arguments)


def run(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))
