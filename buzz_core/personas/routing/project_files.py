"""The names of a project's files, and the names that they define. No other content is kept."""

import asyncio
import os
import re
import stat
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from buzz_core.errors import BuzzError
from buzz_core.local import git
from buzz_core.personas.routing import words

MAX_FILES = 20_000
_MAX_LISTING_BYTES = 16 * 2**20
_MAX_BYTES = 16 * 2**20
_MAX_BYTES_OF_A_FILE = 2**16
_MAX_SYMBOLS_OF_A_FILE = 100
_MAX_PATH_CHARACTERS = 300
_LISTING_SECONDS = 20
_READING_SECONDS = 10
_SETTINGS = [("core.fsmonitor", "false")]  # An agent could name a program there.
_SECRET = re.compile(
    r"(^|/)(\.env[^/]*|\.?secrets?|\.?credentials?|\.ssh|\.aws|\.gnupg|\.netrc|\.npmrc|\.pypirc"
    r"|id_(rsa|dsa|ecdsa|ed25519))([./]|$)|\.(env|pem|key|p12|pfx|jks|keystore|kdbx|tfvars)$",
    re.IGNORECASE,
)
_NOT_ITS_WORK = re.compile(
    r"(^|/)(node_modules|vendor|third_party|__pycache__|\.?venv|\.agent-teams)/"
    r"|^\.[^/]+/(agents?|skills)/|\.(min\.\w+|png|jpe?g|gif|svg|ico|webp|woff2?|ttf)$"
)
_SOURCE = re.compile(
    r"\.(py|[cm]?[jt]sx?|vue|svelte|go|rs|rb|php|java|kt|scala|swift|cs|dart|exs?|lua|sh|sql"
    r"|c|h|cc|cpp|hpp|proto|graphql)$",
    re.IGNORECASE,
)
# A test's symbols are sentences about the code that it tests, and would outweigh that code.
_TEST = re.compile(r"(^|[/._-])(tests?|specs?|e2e)[/._-]|[a-z]Tests?\.")
_DEFINITION = re.compile(
    r"^[ \t]{0,8}(?:(?:export|default|public|private|protected|internal|static|abstract|final"
    r"|async|data|pub|pub\(crate\)) ){0,4}"
    r"(?:def|defmodule|class|function|func(?: \([^)\n]{1,80}\))?|fn|fun|interface|type|struct|enum"
    r"|trait|module|message|(?i:create table(?: if not exists)?)) ([^\W\d]\w{2,59})\b"
    r"|^(?:export )?const ([^\W\d]\w{2,59})\b",
    re.MULTILINE,
)


@dataclass(frozen=True)
class ProjectFile:
    path: str
    symbols: tuple[str, ...] = ()


@dataclass(eq=False)
class ProjectFiles:
    files: list[ProjectFile] = field(default_factory=list)
    named: dict[str, list[int]] = field(default_factory=dict)
    """For a stem, the positions in `files` of those whose path has it."""
    defining: dict[str, list[int]] = field(default_factory=dict)
    """Likewise, of those that have it only in a symbol."""

    def add(self, file: ProjectFile) -> None:
        in_path = words.stems_of_name(os.path.splitext(file.path)[0])  # noqa: PTH122
        for stem in in_path:
            self.named.setdefault(stem, []).append(len(self.files))
        for stem in words.stems_of_name(" ".join(file.symbols)) - in_path:
            self.defining.setdefault(stem, []).append(len(self.files))
        self.files.append(file)


async def read(folder: Path) -> ProjectFiles:
    """It is empty if git cannot list the folder in time, since only git knows what is ignored."""
    paths: list[str] = []
    with suppress(BuzzError, OSError):  # A timeout is an OSError.
        async with asyncio.timeout(_LISTING_SECONDS):
            paths = await _not_ignored(folder)
    return await asyncio.to_thread(_indexed, folder, paths)


async def _not_ignored(folder: Path) -> list[str]:
    with suppress(git.GitFailed):
        listed = await _listed("-C", folder, "ls-files", "--cached", "--others")
        ignored = set(await _listed("-C", folder, "ls-files", "--cached", "--ignored"))
        return [path for path in listed if path not in ignored]
    # With an empty repository from elsewhere, git applies the .gitignore files of any folder.
    with tempfile.TemporaryDirectory() as empty:
        await git.output_of("init", "--quiet", "--bare", "--template=", empty, limit=2**16)
        return await _listed(
            "-C", folder, "--git-dir", empty, "--work-tree=.", "ls-files", "--others"
        )


async def _listed(*arguments: str | Path) -> list[str]:
    listing = await git.output_of(
        *arguments, "-z", "--exclude-standard", limit=_MAX_LISTING_BYTES, settings=_SETTINGS
    )
    return os.fsdecode(listing).split("\0")[:-1]


def _indexed(folder: Path, paths: Sequence[str]) -> ProjectFiles:
    project, root = ProjectFiles(), Path(os.path.realpath(folder))
    room, deadline = _MAX_BYTES, time.monotonic() + _READING_SECONDS
    for path in _by_turns(paths):
        if len(project.files) == MAX_FILES:
            break
        is_usable = path.isprintable() and len(path) <= _MAX_PATH_CHARACTERS
        if not is_usable or _SECRET.search(path) or _NOT_ITS_WORK.search(path):
            continue
        has_symbols = _SOURCE.search(path) and not _TEST.search(path)
        is_read = has_symbols and room > 0 and time.monotonic() < deadline
        text = _start_of(root / path) if is_read else ""
        room -= len(text)
        symbols = dict.fromkeys(x[1] or x[2] for x in _DEFINITION.finditer(text))
        project.add(ProjectFile(path, tuple(symbols)[:_MAX_SYMBOLS_OF_A_FILE]))
    return project


def _by_turns(paths: Sequence[str]) -> Iterator[str]:
    """One from each folder in turn, so that a huge one does not use up the limits."""
    folders: dict[str, list[str]] = {}
    for path in sorted(set(paths)):
        folders.setdefault("/".join(path.split("/")[:-1][:2]), []).append(path)
    waiting = list(folders.values())
    for turn in range(max(map(len, waiting), default=0)):
        waiting = [each for each in waiting if len(each) > turn]
        yield from (each[turn] for each in waiting)


def _start_of(path: Path) -> str:
    """Nothing for a link, which may lead to a secret or out of the project."""
    with suppress(OSError):
        if os.path.realpath(path) == str(path):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(path, flags), "rb") as file:
                if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    data = file.read(_MAX_BYTES_OF_A_FILE).replace(b"\r", b"\n")
                    return data.decode("utf-8-sig", "replace")
    return ""
