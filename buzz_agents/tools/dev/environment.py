"""What shell commands run with: variables, a private folder, and the running processes."""

import itertools
import os
import shutil
import tempfile
from collections import deque
from pathlib import Path

from buzz_agents import shims
from buzz_agents.tools.dev.processes import CleanupWatchdog, CommandProcesses
from buzz_core.local.files import write_private, writing

_KEPT_ARTIFACTS = 8
_NO_RIPGREP = (
    "rg: ripgrep is not installed here. Use grep -rn instead, or have it installed: "
    "apt install ripgrep, or brew install ripgrep."
)


class ShellEnvironment:
    def __init__(self) -> None:
        with writing(Path(tempfile.gettempdir())):
            self._folder = Path(tempfile.mkdtemp(prefix="buzz-dev-mcp-"))
        self._watchdog = CleanupWatchdog('rm -rf -- "$0"', str(self._folder))
        self._artifacts: deque[Path] = deque()
        self._numbers = itertools.count(1)
        self.running: set[CommandProcesses] = set()
        self._put_key_in_a_file()
        self.variables = os.environ | {"PATH": self._search_path()}

    def new_artifact(self, stream: str) -> Path:
        self._artifacts.append(self._folder / "artifacts" / f"{next(self._numbers)}.{stream}.txt")
        if len(self._artifacts) > _KEPT_ARTIFACTS:
            self._artifacts.popleft().unlink(missing_ok=True)
        return self._artifacts[-1]

    def close(self) -> None:
        for processes in list(self.running):
            processes.kill()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._watchdog.cancel()

    def _search_path(self) -> str:
        """Fallbacks go last, so that the real programs win where they are installed."""
        first = self._folder / "first"
        last = self._folder / "last"
        shims.write_launcher(first / "buzz", shims.PROGRAMS["buzz"])
        shims.write_launcher(last / "tree", "buzz_agents.tools.dev.tree")
        shims.write_script(last / "rg", f"echo '{_NO_RIPGREP}' >&2; exit 127")
        return os.pathsep.join([str(first), os.environ.get("PATH") or os.defpath, str(last)])

    def _put_key_in_a_file(self) -> None:
        """Buzz's own harness passes the key itself, and `env` would show it to the model."""
        os.environ.pop("NOSTR_PRIVATE_KEY", None)
        if key := os.environ.pop("BUZZ_PRIVATE_KEY", None):
            write_private(self._folder / "agent.key", os.fsencode(key))
            os.environ["BUZZ_PRIVATE_KEY_FILE"] = str(self._folder / "agent.key")
