"""Find the installed providers, without running any."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from buzz_core.errors import NotFound
from buzz_core.text import one_line

PREFIX = "buzz-backend-"
_NAME = re.compile(PREFIX + "([a-z0-9][a-z0-9_-]*)")


def own_folder() -> Path:
    return Path(sys.executable).parent


def installed() -> dict[str, list[Path]]:
    """Return the programs of each provider. The first is used, and it hides the others."""
    searched = [str(own_folder()), *os.get_exec_path(), os.path.expanduser("~/.local/bin")]  # noqa: PTH111 - never raises
    found: dict[str, list[Path]] = {}
    # A relative entry would hand a key to whatever lies in the current folder.
    for folder in dict.fromkeys(os.path.realpath(x) for x in searched if Path(x).is_absolute()):
        with suppress(OSError):
            for match in filter(None, map(_NAME.fullmatch, os.listdir(folder))):  # noqa: PTH208 - no Path for each of thousands
                if (path := Path(folder, match[0])).is_file() and os.access(path, os.X_OK):
                    found.setdefault(match[1], []).append(path)
    return dict(sorted(found.items()))


def program_of(provider: str) -> Path:
    found = installed()
    if provider not in found:
        raise NotFound(
            f"There is no {PREFIX}{one_line(provider, 40)} on PATH. Install it, or choose "
            f"another provider. Installed: {', '.join(found) or 'none'}."
        )
    return found[provider][0]
