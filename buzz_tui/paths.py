"""Parse paths that the user types, and shorten those that are shown."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from buzz_core.text import one_line


def parse(text: str) -> Path:
    """Read a path, also in the quoted form that dropping a file on a terminal gives."""
    text = text.strip().replace("\0", "")
    with suppress(ValueError):
        if not os.path.lexists(text) and text.startswith(("'", '"', "/")):
            text = words[0] if len(words := shlex.split(text)) == 1 else text
    return Path(os.path.expanduser(text))  # noqa: PTH111 - unlike Path's, it never raises


def display(path: Path) -> str:
    home = Path.home()
    return one_line(str("~" / path.relative_to(home) if path.is_relative_to(home) else path), 4096)
