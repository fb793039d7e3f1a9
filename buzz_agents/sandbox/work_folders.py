"""Which folders an agent can work in."""

import os
from pathlib import Path

from buzz_core.errors import InvalidInput
from buzz_core.local import files
from buzz_core.text import one_line


def holds_a_home(folder: Path) -> bool:
    """Whether the account's home is in it, or it is where we keep keys."""
    real, ours = _real(folder), _real(files.home())
    has_keys = real == ours or ours / "agents" in (real, real.parent)
    return has_keys or _real(Path.home()).is_relative_to(real)


def own_folder(name: str) -> Path:
    """For an agent that is given no project."""
    return Path.home() / "buzz-agents" / name


def default(here: Path) -> Path:
    """Return the folder to offer to someone who is `here`."""
    return own_folder("work") if holds_a_home(here) else here


def check_for_sandbox(folder: Path) -> None:
    if holds_a_home(folder):
        raise InvalidInput(
            f"No sandbox can protect {one_line(str(folder), 80)}, which holds your keys and "
            "settings. Choose a project's folder."
        )


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
