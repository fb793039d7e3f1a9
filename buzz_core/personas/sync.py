"""Bring a project's generated files up to date. What a person wrote or changed is never touched."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from buzz_core import patch
from buzz_core.errors import Conflict
from buzz_core.local.files import writing
from buzz_core.personas import sheet, tree
from buzz_core.personas.mcp_config import McpConfig
from buzz_core.personas.outputs import TARGETS, outputs_of
from buzz_core.personas.problems import Problem, Problems
from buzz_core.personas.project import Project

_BEGIN = b"<!-- buzz teams sync: begin. Write your own notes outside this block. -->"
_END = b"<!-- buzz teams sync: end -->"
_MARK = re.compile(rb"<!-- buzz teams sync: (begin|end)[^\n]*?-->")
_NOT_OURS = "A person wrote or changed it. Move it away to have it generated."


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"
    """Only what sync wrote, and nobody has changed since."""
    KEEP = "keep"
    """It is not as sync would have it, and is not sync's to change."""
    SKIP = "skip"


@dataclass(frozen=True)
class Change:
    path: str
    action: Action
    old: bytes | None = None
    new: bytes | None = None
    reason: str = ""
    agent: str = ""
    fingerprint: str | None = None
    """What to record once it is made, if the result is ours."""

    @property
    def writes(self) -> bool:
        return self.action in (Action.CREATE, Action.UPDATE, Action.DELETE)

    def diff(self) -> str:
        if b"\0" in (self.old or b"") + (self.new or b""):
            return "(This is not text.)"
        return patch.changes(
            *((data or b"").decode(errors="replace") for data in (self.old, self.new))
        )


@dataclass(frozen=True)
class Plan:
    project: Project
    changes: list[Change]
    notes: list[str]

    def count(self, action: Action) -> int:
        return sum(change.action is action for change in self.changes)

    def unsynced(self) -> set[str]:
        return {
            each.agent for each in self.changes if each.agent and each.action is not Action.SKIP
        }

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
                elif change.action is not Action.KEEP:
                    state.files.pop(change.path, None)
        finally:
            if state.files != before:
                state.files = dict(sorted(state.files.items()))
                self.project.save_state()


def plan(project: Project) -> Plan:
    if project.is_unsettled:
        raise Problems(project.problems)
    outputs, planner = outputs_of(project), _Planner(project)
    changes = [
        *(
            x
            for path, data in outputs.files.items()
            for x in planner.file(path, data, outputs.agent_of.get(path, ""))
        ),
        *(x for path, text in outputs.blocks.items() for x in planner.block(path, text)),
        *(x for config, wanted in outputs.servers.items() for x in planner.servers(config, wanted)),
    ]
    if not project.problems:  # A file may be left over only because its source cannot be read.
        changes += (
            x
            for path in project.state.files
            if path not in outputs.files
            for x in planner.leftover(path)
        )
    order = list(Action)
    return Plan(
        project, sorted(changes, key=lambda x: (order.index(x.action), x.path)), outputs.notes
    )


class _Planner:
    def __init__(self, project: Project) -> None:
        self._project, self._written = project, project.state.files
        self._root = Path(os.path.realpath(project.root))
        self._planned: set[Path] = set()

    def file(self, path: str, new: bytes, agent: str) -> Iterator[Change]:
        for old in self._opened(path, agent):
            if isinstance(old, Change):
                yield old
            elif old is None or _hash(old) in (_hash(new), self._written.get(path)):
                action = (
                    Action.CREATE
                    if old is None
                    else Action.SKIP
                    if _hash(old) == _hash(new)
                    else Action.UPDATE
                )
                # A skill that a person had copied there themselves stays theirs.
                is_ours = action is not Action.SKIP or bool(agent) or path in self._written
                yield Change(
                    path, action, old, new, agent=agent, fingerprint=_hash(new) if is_ours else None
                )
            else:
                yield Change(path, Action.KEEP, old, new, _NOT_OURS, agent)

    def leftover(self, path: str) -> Iterator[Change]:
        if tree.is_inside(path) and any(target.owns(path) for target in TARGETS.values()):
            for old in self._opened(path):
                if isinstance(old, bytes) and _hash(old) == self._written[path]:
                    yield Change(
                        path, Action.DELETE, old, reason="Nothing that is synced needs it now."
                    )

    def block(self, path: str, text: str) -> Iterator[Change]:
        if text or (path in self._written and not self._project.problems):
            for old in self._opened(path):
                yield (
                    old
                    if isinstance(old, Change)
                    else self._with_block(path, old, _MARK.sub(b"", text.encode()))
                )

    def servers(self, config: McpConfig, wanted: dict[str, Any]) -> Iterator[Change]:
        for old in self._opened(config.path):
            if isinstance(old, Change):
                yield old
                continue
            try:
                sheet.decoded(old or b"", config.path)
                new = config.with_servers((old or b"").decode(), wanted).encode()
            except Problem as problem:
                yield Change(config.path, Action.KEEP, old, old, str(problem))
            else:
                yield Change(config.path, _action(old, new), old, new)

    def _with_block(self, path: str, old: bytes | None, text: bytes) -> Change:
        data = old or b""
        marks, ending = list(_MARK.finditer(data)), b"\r\n" if b"\r\n" in data else b"\n"
        block = b"\n\n".join([_BEGIN, text, _END]).replace(b"\n", ending) if text else b""
        if b"\0" in data or [mark[1] for mark in marks] not in ([], [b"begin", b"end"]):
            return Change(
                path,
                Action.KEEP,
                old,
                old,
                "It is not UTF-8, or our two marks are not a pair. Fix that.",
            )
        if marks:
            before, ours, after = (
                data[: marks[0].start()],
                data[marks[0].start() : marks[1].end()],
                data[marks[1].end() :],
            )
        else:
            gap = ending * (bool(data) + bool(data and not data.endswith(b"\n")))
            before, ours, after = (data + gap, b"", ending) if text else (data, b"", b"")
        if marks and not text:
            before, after = before.removesuffix(ending), after.removeprefix(ending)
        new = before + block + after
        if ours and _hash(ours) not in (_hash(block), self._written.get(path, _hash(ours))):
            return Change(
                path,
                Action.KEEP,
                old,
                new,
                "A person changed our block. Move that out, and delete the block.",
            )
        return Change(path, _action(old, new), old, new, fingerprint=_hash(block) if text else None)

    def _opened(self, path: str, agent: str = "") -> Iterator[bytes | Change | None]:
        """Give a file's bytes, or why it is left alone, or nothing if it is another's alias."""
        real = Path(os.path.realpath(self._root / path))
        if real in self._planned or real.is_relative_to(self._root / self._project.folder):
            return
        self._planned.add(real)
        if not real.is_relative_to(self._root) or real.is_relative_to(self._root / ".git"):
            yield Change(
                path, Action.KEEP, reason="It is a link that leads out of the project.", agent=agent
            )
            return
        try:
            yield _current(self._root, path)
        except Problem as problem:
            yield Change(path, Action.KEEP, reason=problem.words, agent=agent)


def _action(old: bytes | None, new: bytes) -> Action:
    if new == (old or b""):
        return Action.SKIP
    return Action.CREATE if old is None else Action.UPDATE if new else Action.DELETE


def _current(root: Path, path: str) -> bytes | None:
    is_there = os.path.exists(root / path)  # noqa: PTH110 - unlike Path's, it never raises
    return sheet.bytes_of(root / path, tree.MAX_FILE_BYTES, path) if is_there else None


def _make(root: Path, change: Change) -> None:
    path = root / change.path
    if change.action is Action.DELETE:
        with writing(path):
            Path(os.path.realpath(path)).unlink()
        with suppress(OSError):
            for folder in path.relative_to(root).parents[:-2]:
                (root / folder).rmdir()
    elif change.writes:
        tree.save(path, change.new or b"")


def _hash(data: bytes) -> str:
    """Git may check a file out with CRLF, which is nobody's edit."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:32]
