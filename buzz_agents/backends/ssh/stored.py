"""A launch stored on the host. Run as a module, this executes the harness that it describes.

That way no value from a request is ever written into a unit file or a shell script.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

from buzz_agents import shims
from buzz_agents.backends.launch import PACK_FILE, RESERVED
from buzz_core.local.stores import Document

KEY_FILE = "agent.key"
_LAUNCH = "launch.json"
_LOG = "log.txt"
_LOGIN_PREFIXES = ("SSH_", "BUZZ_ACP_")


class StoredLaunch(Document):
    arguments: list[str]
    variables: dict[str, str]

    def store_in(self, folder: Path) -> None:
        self.save(folder / _LAUNCH)
        with suppress(FileNotFoundError):
            (folder / _LOG).replace(folder / f"previous-{_LOG}")


def command_for(folder: Path) -> list[str]:
    return [*shims.command_of(__name__), str(folder)]


def log_of(folder: Path) -> str:
    with suppress(OSError):
        return (folder / _LOG).read_text(errors="replace")
    return ""


def delete(folder: Path) -> None:
    for name in (KEY_FILE, PACK_FILE, _LAUNCH):
        (folder / name).unlink(missing_ok=True)


def _exec_harness(folder: Path) -> None:
    log = os.open(folder / _LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log, stream.fileno())
    launch = StoredLaunch.load(folder / _LAUNCH)
    if launch is None:
        sys.exit(f"There is no launch in {folder}. Deploy the agent again.")
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_LOGIN_PREFIXES) and not RESERVED.fullmatch(name)
    }
    command = [*shims.command_of("buzz_agents.harness"), *launch.arguments]
    os.execve(command[0], command, inherited | launch.variables)


if __name__ == "__main__":
    _exec_harness(Path(sys.argv[1]))
