"""Read and write git's settings, with git's own parser and no repository's say in it."""

import os
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

Setting = tuple[str, str]

FOR_COMMITS = r"user\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol)|pull\.(rebase|ff)"

_SECONDS = 5
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def parse(text: bytes) -> list[Setting]:
    return _entries(_config("--file", "-", "--no-includes", "--list", "-z", given=text))


def for_commits(folder: Path) -> list[Setting]:
    """Return the owner's that shape a commit there. Others may hold secrets or commands."""
    wanted = ("--global", "--includes", "-z", "--get-regexp", f"^({FOR_COMMITS})$")
    return _entries(_config(*wanted, folder=folder))


def text_of(settings: Iterable[Setting]) -> bytes:
    lines = []
    for name, value in settings:
        section, _, rest = name.partition(".")
        subsection, _, key = rest.rpartition(".")
        heading = f'{section} "{subsection.translate(_ESCAPES)}"' if subsection else section
        lines.append(f'[{heading}]\n\t{key} = "{value.translate(_ESCAPES)}"\n')
    return os.fsencode("".join(lines))


def _config(*arguments: str, given: bytes = b"", folder: Path = Path("/")) -> bytes:
    """Of git's commands only this one is run outside the sandbox, since it starts no program."""
    with suppress(OSError, subprocess.TimeoutExpired):
        command = ["git", "config", *arguments]
        return subprocess.run(
            command, input=given, capture_output=True, timeout=_SECONDS, cwd=folder
        ).stdout
    return b""


def _entries(listing: bytes) -> list[Setting]:
    """A name with no value is true."""
    entries = (entry.partition("\n") for entry in os.fsdecode(listing).split("\0") if entry)
    return [(name, value if has_value else "true") for name, has_value, value in entries]
