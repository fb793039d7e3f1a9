"""Bring a project's generated files up to date. What a person wrote or changed is never touched."""

import codecs
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from buzz_core import patch
from buzz_core.errors import Conflict
from buzz_core.local.files import writing
from buzz_core.personas import secrets
from buzz_core.personas.parsing import file_tree
from buzz_core.personas.parsing.problems import FileProblem, FileProblems
from buzz_core.personas.project.loader import Project
from buzz_core.personas.project.mcp_config import McpConfig
from buzz_core.personas.sync.outputs import TARGETS, outputs_of

_BEGIN = b"<!-- buzz teams sync: begin. Write your own notes outside this block. -->"
_END = b"<!-- buzz teams sync: end -->"
_MARK = re.compile(
    # On a line of its own, so that a sentence can quote one.
    rb"(?:(?<![^\r\n])|(?<=\A\xef\xbb\xbf))[ \t]*"
    rb"<!-- buzz teams sync: (begin|end)[^\r\n]*?-->(?=[ \t]*(?:[\r\n]|\Z))",
    re.I,
)
_UNREADABLE_SOURCE = "It stays as it is until the files that cannot be read are mended."
_UNNEEDED = "Nothing that is synced needs it."
_NOT_OURS = "A person wrote or changed it. Move it away to have it generated."


class SyncAction(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"
    """Only what sync wrote, and nobody has changed since."""
    KEEP = "keep"
    """It differs from what sync would write, but sync may not change it."""
    SKIP = "skip"


@dataclass(frozen=True)
class FileChange:
    path: str
    action: SyncAction
    old: bytes | None = None
    new: bytes | None = None
    reason: str = ""
    agent: str = ""
    fingerprint: str | None = None
    """The hash to record once the change is made, if sync owns the result."""

    @property
    def writes(self) -> bool:
        return self.action in (SyncAction.CREATE, SyncAction.UPDATE, SyncAction.DELETE)

    def diff(self) -> str:
        if b"\0" in (self.old or b"") + (self.new or b""):
            return "(This is not text.)"
        old, new = ((data or b"").decode(errors="replace") for data in (self.old, self.new))
        return patch.changes(old, new)


@dataclass(frozen=True)
class SyncPlan:
    project: Project
    changes: list[FileChange]
    notes: list[str]

    def count(self, action: SyncAction) -> int:
        return sum(change.action is action for change in self.changes)

    def unsynced(self) -> set[str]:
        return {x.agent for x in self.changes if x.agent and x.action is not SyncAction.SKIP}

    def apply(self) -> None:
        root, state = self.project.root, self.project.state
        for change in (each for each in self.changes if each.writes):
            if _current(root, change.path) != change.old:
                raise Conflict(f"{change.path} has changed since the preview. Look again.")
        before = dict(state.files)
        try:
            for change in self.changes:
                _make(root, change)
                if change.fingerprint:
                    state.files[change.path] = change.fingerprint
                elif change.action is not SyncAction.KEEP:
                    state.files.pop(change.path, None)
            state.files = {x: y for x, y in state.files.items() if os.path.lexists(root / x)}
        finally:
            if state.files != before:
                state.files = dict(sorted(state.files.items()))
                self.project.save_state()


def plan(project: Project) -> SyncPlan:
    if project.is_sync_blocked:
        raise FileProblems(project.problems)
    outputs, planner = outputs_of(project), _Planner(project)
    changes: list[FileChange] = []
    for path, data in outputs.files.items():
        agent = outputs.agent_of.get(path, "")
        is_partial = bool(project.problems) and agent in outputs.lacking
        planned = planner.file(path, data, agent)
        changes += map(_kept_until_readable, planned) if is_partial else planned
    changes += planner.blocks(outputs.blocks)
    for config, wanted in outputs.servers.items():
        changes += planner.servers(config, wanted)
    if not project.problems:  # A file may be left over only because its source cannot be read.
        for path in project.state.files:
            if path not in outputs.files:
                changes += planner.leftover(path)
    changes = list(map(_without_new_secret, changes))
    order = list(SyncAction)
    changes.sort(key=lambda change: (order.index(change.action), change.path))
    return SyncPlan(project, changes, outputs.notes + planner.notes)


def _without_new_secret(change: FileChange) -> FileChange:
    """Generated files get committed. A line that is there already is not sync's doing."""
    if not (change.writes and change.new):
        return change
    had = set((change.old or b"").splitlines())
    added = b"\n".join(b"" if line in had else line for line in change.new.splitlines())
    if not (found := secrets.find(added.decode(errors="replace"))):
        return change
    reason = f"It would hold {found}. Take that out of its source, or write ${{NAME}}."
    return FileChange(change.path, SyncAction.KEEP, change.old, change.old, reason, change.agent)


class _Excluded(NamedTuple):
    """A file that sync must leave alone."""

    report: list[FileChange]
    """Empty for a link to a source, or to a file that is planned already."""


class _Planner:
    def __init__(self, project: Project) -> None:
        self._project, self._written = project, project.state.files
        self._root = Path(os.path.realpath(project.root))
        self._planned: set[str] = set()
        self._folders: dict[str, str] = {}
        self.notes: list[str] = []

    def file(self, path: str, new: bytes, agent: str) -> list[FileChange]:
        old = self._read(path, agent)
        if isinstance(old, _Excluded):
            return old.report
        new_hash = _hash(new)
        if old is None:
            return [FileChange(path, SyncAction.CREATE, old, new, "", agent, new_hash)]
        old_hash = _hash(old)
        if old_hash == new_hash:
            # A skill that a person had copied there themselves stays theirs.
            fingerprint = old_hash if agent or path in self._written else None
            return [FileChange(path, SyncAction.SKIP, old, new, "", agent, fingerprint)]
        if old_hash == self._written.get(path):
            return [FileChange(path, SyncAction.UPDATE, old, new, "", agent, new_hash)]
        return [FileChange(path, SyncAction.KEEP, old, new, _NOT_OURS, agent)]

    def leftover(self, path: str) -> Iterator[FileChange]:
        is_ours = file_tree.is_inside(path) and any(x.owns(path) for x in TARGETS.values())
        if not is_ours or not isinstance(old := self._read(path), bytes):
            return
        if _hash(old) == self._written[path] and not (self._root / path).is_symlink():
            yield FileChange(path, SyncAction.DELETE, old, reason=_UNNEEDED)
        else:
            self.notes.append(f"{path} is no longer synced. It stays, as a person changed it.")

    def blocks(self, texts: dict[str, str]) -> Iterator[FileChange]:
        by_file: dict[str, str] = {}
        for path, text in texts.items():  # CLAUDE.md is often a link to AGENTS.md.
            file = self._real(path) or path
            by_file[file] = by_file.get(file) or text
        for path, text in by_file.items():
            if not text and path not in self._written:
                continue
            old = self._read(path)
            if isinstance(old, _Excluded):
                yield from old.report
                continue
            change = self._with_block(path, old, _MARK.sub(b"", text.encode()))
            is_partial = bool(self._project.problems) and path in self._written
            yield _kept_until_readable(change) if is_partial else change

    def servers(self, config: McpConfig, wanted: dict[str, Any]) -> list[FileChange]:
        old = self._read(config.path)
        if isinstance(old, _Excluded):
            return old.report
        try:
            text = file_tree.decode(old or b"", config.path)
            if config.preferred and os.path.lexists(self._root / config.preferred):
                other = McpConfig(config.preferred, config.key)
                return self.servers(other, config.lacking(text, wanted))
            new = config.with_servers((old or b"").decode(), wanted).encode()
        except FileProblem as problem:
            return [FileChange(config.path, SyncAction.KEEP, old, old, str(problem))]
        return [FileChange(config.path, _action(old, new), old, new)]

    def _with_block(self, path: str, old: bytes | None, text: bytes) -> FileChange:
        data = old or b""
        marks, ending = list(_MARK.finditer(data)), b"\r\n" if b"\r\n" in data else b"\n"
        block = b"\n\n".join([_BEGIN, text, _END]).replace(b"\n", ending) if text else b""
        try:
            file_tree.decode(data, path)
        except FileProblem as problem:
            return FileChange(path, SyncAction.KEEP, old, old, problem.reason)
        if [mark[1].lower() for mark in marks] not in ([], [b"begin", b"end"]):
            reason = "Its `buzz teams sync` marks are not one pair. Delete the block, with both."
            return FileChange(path, SyncAction.KEEP, old, old, reason)
        before, ours, after = data, b"", b""
        if marks:
            start, end = marks[0].start(), marks[1].end()
            before, ours, after = data[:start], data[start:end], data[end:]
            if not text:
                before, after = before.removesuffix(ending), after.removeprefix(ending)
        elif text:
            after = ending
            if data:  # A blank line parts the block from what a person wrote.
                before += ending if data.endswith(b"\n") else ending + ending
        new = before + block + after
        if ours and _hash(ours) not in (_hash(block), self._written.get(path)):
            reason = "A person changed our block. Move that out, and delete the block."
            return FileChange(path, SyncAction.KEEP, old, new, reason)
        if _hash(ours) == _hash(block):  # Its line endings may differ from the file's.
            new = data
        fingerprint = _hash(block) if text else None
        return FileChange(path, _action(old, new), old, new, fingerprint=fingerprint)

    def _read(self, path: str, agent: str = "") -> bytes | _Excluded | None:
        """Return a file's bytes, or `None` if it does not exist."""
        real = self._real(path)
        if real is None:
            reason = "It is a link that leads out of the project."
            return _Excluded([FileChange(path, SyncAction.KEEP, reason=reason, agent=agent)])
        if real in self._planned or real.startswith(f"{self._project.folder}/"):
            return _Excluded([])
        self._planned.add(real)
        try:
            return _current(self._root, path)
        except FileProblem as error:
            return _Excluded([FileChange(path, SyncAction.KEEP, reason=error.reason, agent=agent)])

    def _real(self, path: str) -> str | None:
        """Return where a path leads, if that is among the project's own files."""
        folder, _, name = path.rpartition("/")
        if folder not in self._folders:
            self._folders[folder] = os.path.realpath(self._root / folder)
        real, top = f"{self._folders[folder].rstrip('/')}/{name}", str(self._root).rstrip("/")
        if os.path.islink(real):  # noqa: PTH114 - unlike Path's, it never raises
            real = os.path.realpath(real)
        within = real.removeprefix(f"{top}/")
        return None if within == real or ".git" in within.split("/") else within


def _kept_until_readable(change: FileChange) -> FileChange:
    """Keep a file that would lose a part only because that part's source is unreadable."""
    if change.action in (SyncAction.UPDATE, SyncAction.DELETE):
        return replace(change, action=SyncAction.KEEP, reason=_UNREADABLE_SOURCE, fingerprint=None)
    return change


def _action(old: bytes | None, new: bytes) -> SyncAction:
    if new == (old or b""):
        return SyncAction.SKIP
    if old is None:
        return SyncAction.CREATE
    return SyncAction.UPDATE if new else SyncAction.DELETE


def _current(root: Path, path: str) -> bytes | None:
    file = root / path
    try:
        file.stat()
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        raise FileProblem(
            path, "A file stands where its folder should be. Move that away."
        ) from None
    except OSError as error:
        raise FileProblem.unreadable(path, error) from None
    return file_tree.read_bytes(file, file_tree.MAX_FILE_BYTES, path)


def _make(root: Path, change: FileChange) -> None:
    path = root / change.path
    if change.action is SyncAction.DELETE:
        with writing(path):
            Path(os.path.realpath(path)).unlink()
        with suppress(OSError):
            for folder in path.relative_to(root).parents[:-2]:
                (root / folder).rmdir()
    elif change.writes:
        file_tree.save(path, change.new or b"")


def _hash(data: bytes) -> str:
    """Git and editors change line ends, BOMs and trailing spaces. Those are not edits."""
    if b"\0" not in data:
        data = b"\n".join(map(bytes.rstrip, data.removeprefix(codecs.BOM_UTF8).splitlines()))
    return hashlib.sha256(data).hexdigest()[:32]
