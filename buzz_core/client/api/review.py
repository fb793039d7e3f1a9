"""What a task, a patch or a pull request changes, file by file."""

import hashlib
import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from buzz_core.client.api.repositories import TicketState
from buzz_core.client.api.tasks import TaskApi
from buzz_core.client.storage import review_copies
from buzz_core.client.transport import git_logins
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import NotFound
from buzz_core.local import git
from buzz_core.local.files import private_folder
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.git.tickets import Tip
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.tasks.records import TaskRecord

_LISTING_BYTES = 1024 * 1024
_DIFF = ("diff", "--no-color", "--no-ext-diff", "--no-textconv", "--find-renames", "--full-index")
_NUMSTAT = re.compile(rb"(-|\d+)\t(-|\d+)\t(?:\0([^\0]+)\0)?([^\0]+)\0")
_FILE_START = re.compile(r"^(?=diff --git )", re.MULTILINE)
_PATH = re.compile(r'^(?:\+\+\+ "?b/|rename to "?|diff --git .* "?b/)(.*?)("?)\t?$', re.MULTILINE)
_OLD_PATH = re.compile(r'^rename from "?(.*?)("?)$', re.MULTILINE)
_RAW = re.compile(rb":(\d+ \d+ \w+ \w+) (?:R\d+\0[^\0]+|\w)\0([^\0]+)\0")
_ORIGINAL_BYTES = 4 * 2**20
_NEXT_MAIL = re.compile(r"\n(?:-- \n.*\n+)?From [0-9a-f]{40} ")
_ESCAPE = re.compile(rb'\\(?:([0-3][0-7]{2})|(["\\]))')
_SIGNATURE = re.compile(r"^-- \n[^-+ \\\n].{0,80}\n*\Z", re.MULTILINE)


@dataclass(frozen=True)
class ChangedFile:
    path: str
    added: int
    removed: int
    is_binary: bool
    read: Callable[[int], Awaitable[bytes]]
    """Its diff, cut one byte after a limit."""
    renamed_from: str | None = None
    version: str = ""
    """Differs whenever its diff does."""

    async def diff(self, max_bytes: int) -> tuple[str, bool]:
        """Return its diff, and whether there is more than `max_bytes` of it."""
        data = await self.read(max_bytes)
        return data[:max_bytes].decode(errors="replace"), len(data) > max_bytes


@dataclass(frozen=True)
class ChangeSet:
    files: list[ChangedFile]
    remark: str = ""
    """What a reviewer must know about how complete this is."""
    original: Callable[[str], Awaitable[str | None]] | None = None
    """Gives a file as it was, by the id in its diff."""


async def changes_of(
    state: TicketState, http: HttpClient, folder: Path, earlier_commit: str = ""
) -> ChangeSet:
    if state.ticket.event.kind == Kind.PATCH:
        return ChangeSet(files_in(_without_signature(state.ticket.event.content)))
    if state.tip is None:
        return ChangeSet([])
    tip = replace(state.tip, commit=earlier_commit) if earlier_commit else state.tip
    return await _Mirror(state.ticket.repo, http, folder).changes(tip, state.ticket.target_ref)


def task_changes(api: TaskApi, record: TaskRecord, diff: bytes) -> ChangeSet:
    originals: dict[str, str] = {}

    async def original(id_: str) -> str | None:
        if not originals:
            originals.update(await api.originals(record))
        return originals.get(id_)

    return ChangeSet(files_in(diff.decode(errors="replace")), original=original)


def files_in(patch: str) -> list[ChangedFile]:
    async def read(text: str, limit: int) -> bytes:
        return text.encode()[: limit + 1]

    before, *parts = _FILE_START.split(patch)
    files = []
    if not parts and "\n@@" in before:
        parts = [before]
    for part in parts:
        head, _, hunks = part.partition("\n@@")
        path, is_quoted = (_PATH.findall(head) or [("(unnamed)", "")])[-1]
        path = _unquoted(path) if is_quoted else path
        hunks = _NEXT_MAIL.split(hunks, maxsplit=1)[0]
        is_binary = "\nGIT binary patch" in head or "\nBinary files " in head
        counts = hunks.count("\n+"), hunks.count("\n-")
        old_path, is_quoted = (_OLD_PATH.findall(head) or [("", "")])[0]
        renamed_from = (_unquoted(old_path) if is_quoted else old_path) or None
        version = hashlib.sha256(part.encode()).hexdigest()[:16]
        files.append(
            ChangedFile(path, *counts, is_binary, partial(read, part), renamed_from, version)
        )
    return files


def _without_signature(mail: str) -> str:
    """The signature is git's version. A removed line `- ` looks the same, but for what follows."""
    if mail.partition("\n")[0].endswith("\r"):  # Git ends only a file's own lines so.
        mail = mail.replace("\r\n", "\n")
    return _SIGNATURE.sub("", mail)


def _unquoted(path: str) -> str:
    """Git writes the bytes of a name that is not plain ASCII as escapes."""
    return _ESCAPE.sub(_unescaped, path.encode()).decode(errors="replace")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if escape[1] else escape[2]


class _Mirror:
    """A copy of the history that holds only the files that have been looked at.

    It fetches from this relay alone: a pull request's own URLs could point anywhere.
    """

    def __init__(self, name: RepoName, http: HttpClient, folder: Path) -> None:
        self._identity = http.identity
        self._relay = http.relay
        self._url = name.clone_url(http.relay)
        self._folder = review_copies.path_of(name, folder)

    async def changes(self, tip: Tip, target: str | None) -> ChangeSet:
        await self._fetch(tip)
        base, remark = await self._base(tip, target)
        listing = await self._git(*_DIFF, "--numstat", "-z", base, tip.commit)
        raw = await self._git(*_DIFF, "--raw", "--no-abbrev", "-z", base, tip.commit)
        ids = {name: found.decode() for found, name in _RAW.findall(raw)}
        files = [
            replace(self._file(base, tip.commit, *row), version=ids.get(row[-1], tip.commit))
            for row in _NUMSTAT.findall(listing)
        ]
        if len(listing) > _LISTING_BYTES:
            remark = f"Only the first {len(files):,} files are listed. Clone it to see the rest."
        return ChangeSet(files, remark, self._original)

    async def _original(self, id_: str) -> str | None:
        data = await self._git("cat-file", "blob", id_, limit=_ORIGINAL_BYTES)
        return data.decode(errors="replace") if len(data) <= _ORIGINAL_BYTES else None

    async def _fetch(self, tip: Tip) -> None:
        # A full disk or a kill may have left it half made.
        if not all((self._folder / part).exists() for part in ("HEAD", "objects/pack")):
            private_folder(self._folder)
            await self._git("init", "--bare", "--template=")
        fetch = ("fetch", "--quiet", "--no-tags", "--filter=blob:none", "origin")
        # A deleted branch `fix`, if kept, would be in the way of a new `fix/login`.
        await self._git(*fetch, "--prune", "+refs/heads/*:refs/heads/*")
        try:
            reviewed = f"+{tip.commit}:refs/reviewed/{tip.commit}"
            await self._git(*fetch, "+HEAD:refs/default", reviewed)
        except git.GitFailed:
            raise NotFound(
                f"Commit {tip.commit[:10]} is not in this repository. Ask its author to push it."
            ) from None

    async def _base(self, tip: Tip, target: str | None) -> tuple[str, str]:
        if target is None:
            return await self._base_on("refs/default", "the default branch", tip)
        name = target.removeprefix("refs/heads/")
        try:  # This takes only a ref's exact name, where `merge-base` would also read `main~3`.
            await self._git("show-ref", "--verify", "--quiet", target)
        except git.GitFailed:
            base, remark = await self._base(tip, None)
            gone = f"There is no branch {name}, so this is against the default one."
            return base, f"{gone} {remark}".strip()
        return await self._base_on(target, name, tip)

    async def _base_on(self, ref: str, name: str, tip: Tip) -> tuple[str, str]:
        """The base that the author names could hide commits, so it serves only after a merge."""
        try:
            fork = (await self._git("merge-base", ref, tip.commit)).decode().strip()
        except git.GitFailed:
            return await self._empty_tree(), f"It shares no history with {name}."
        if fork != tip.commit:
            return fork, ""
        if tip.merge_base:
            return tip.merge_base, f"It is in {name} already."
        parents = (await self._git("rev-parse", f"{tip.commit}^@")).decode().split()
        remark = f"It is in {name} already. This shows only its last commit."
        return parents[0] if parents else await self._empty_tree(), remark

    async def _empty_tree(self) -> str:
        return (await self._git("hash-object", "-t", "tree", os.devnull)).decode().strip()

    def _file(
        self, base: str, tip: str, added: bytes, removed: bytes, old: bytes, new: bytes
    ) -> ChangedFile:
        def read(limit: int) -> Awaitable[bytes]:
            paths = map(os.fsdecode, filter(None, (old, new)))
            return self._git(*_DIFF, base, tip, "--", *paths, limit=limit)

        is_binary = added == b"-"
        counts = (0, 0) if is_binary else (int(added), int(removed))
        renamed_from = old.decode(errors="replace") or None
        return ChangedFile(new.decode(errors="replace"), *counts, is_binary, read, renamed_from)

    async def _git(self, *arguments: str, limit: int = _LISTING_BYTES) -> bytes:
        settings = [
            ("remote.origin.url", self._url),
            ("core.quotePath", "false"),
            *git_logins.settings_for(self._relay, self._identity, self._url),
        ]
        return await git.output_of(
            "--git-dir", self._folder, *arguments, limit=limit, settings=settings
        )
