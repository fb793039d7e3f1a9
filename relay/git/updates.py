"""The one way in which refs change, for a push, a merge and a restore.

The relay does this itself, and not through receive-pack. Only once the commits are here can it tell
an advance from a rewrite, and a hook could not be relied on: git skips one that it cannot run.
"""

import time
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from buzz_core.protocol.git.kept_refs import KeepReason
from buzz_core.protocol.git.repos import Refs
from buzz_core.text import one_line
from relay import limits
from relay.git import kept, maintenance
from relay.git.permissions import RefUpdate, RepoPermissions
from relay.git.process import GitProcessError, run
from relay.git.quarantine import Quarantine
from relay.git.repo_store import KEPT, REFS_LOCK, locked, refs_in, set_default_branch

NOTHING = "0" * 40


class RefMove(NamedTuple):
    ref: str
    old: str
    new: str

    @property
    def mildest_update(self) -> RefUpdate:
        """What it is, as far as that is known without the commits. An advance may be a rewrite."""
        if self.new == NOTHING:
            return RefUpdate.DELETE
        if self.old == NOTHING:
            return RefUpdate.CREATE
        return RefUpdate.REWRITE if self.ref.startswith("refs/tags/") else RefUpdate.ADVANCE


class UpdateResult(NamedTuple):
    updates: dict[str, RefUpdate]
    """What happened to each ref that changed."""
    failures: dict[str, str]


class RefsRejected(Exception):
    """No ref has changed."""

    def __init__(self, reasons: Mapping[str, str]) -> None:
        self.reasons = reasons
        """The reason for each ref that is at fault."""


def why_invalid_name(ref: str) -> str | None:
    """Return what is wrong with a ref's name, if anything. Git checks the rest of its form."""
    if not (ref.startswith("refs/") and ref.isprintable()) or "/-" in ref:
        return "a ref's name is printable UTF-8 under refs/, and no part of it starts with a dash"
    if len(ref.encode()) > limits.REF_BYTES:
        return f"a ref's name is at most {limits.REF_BYTES} bytes"
    if ref.count("/") < 2:
        return "a ref's name has at least three parts, like refs/heads/main"
    if _folded(ref).startswith(KEPT):
        return f"{KEPT} is the relay's own; use `buzz repos kept`"
    return None


def push(
    quarantine: Quarantine, moves: Sequence[RefMove], permissions: RepoPermissions, actor: str
) -> UpdateResult:
    path = quarantine.repository
    with locked(path, REFS_LOCK):
        outcome = _RefTransaction(path, refs_in(path), permissions, actor, quarantine).apply(moves)
        maintenance.repack_if_due(path)
    return outcome


def merge(
    quarantine: Quarantine, refs: Refs, move: RefMove, permissions: RepoPermissions, actor: str
) -> None:
    """The caller has held `REFS_LOCK` since it read `refs`, and has checked the merge's rules."""
    path = quarantine.repository
    _RefTransaction(path, refs, permissions, actor, quarantine, is_merge=True).apply([move])
    maintenance.repack_if_due(path)


def restore(
    path: Path,
    targets: Sequence[tuple[str, kept.KeptRefEntry]],
    permissions: RepoPermissions,
    actor: str,
) -> UpdateResult:
    """Point each ref at what an entry kept. What it pointed at is kept in turn."""
    with locked(path, REFS_LOCK):
        refs = refs_in(path)
        moves = [RefMove(ref, refs.commits.get(ref, NOTHING), x.kept.commit) for ref, x in targets]
        outcome = _RefTransaction(path, refs, permissions, actor, None).apply(moves)
        # Deleting the default branch is the other way to choose a new one.
        may_choose = not permissions.why_not(RefUpdate.DELETE, refs.head, default_branch=refs.head)
        for ref, entry in targets:
            if entry.was_default and ref == entry.kept.ref != refs.head and may_choose:
                set_default_branch(path, ref)
    return outcome


def error_message_of(failure: GitProcessError, path: Path) -> str:
    """Return git's error message, without the relay's paths."""
    words = failure.stderr.replace(str(path.absolute()), "").replace(str(path), "")
    return one_line(words.replace("fatal: ", "").replace("prepare: ", ""), 400)


@dataclass(frozen=True)
class _RefTransaction:
    path: Path
    refs: Refs
    permissions: RepoPermissions
    actor: str
    quarantine: Quarantine | None
    """The objects of a push or a merge. A restore brings none."""
    is_merge: bool = False

    def apply(self, moves: Sequence[RefMove]) -> UpdateResult:
        """Every check comes first, then the objects, then the kept refs, and the refs last."""
        self._check_names(moves)
        moves = [move for move in moves if move.old != move.new]
        if not moves:
            return UpdateResult({}, {})
        later = _in_place_of_deleted(moves)
        first = [move for move in moves if move not in later]
        try:
            self._check_history(moves)
            self._write(first, is_trial=True)
        except GitProcessError as failure:
            why = error_message_of(failure, self.path)
            raise RefsRejected({move.ref: why for move in moves}) from None
        updates = self._classify(moves)
        _reject({ref: self._why_not(update, ref) for ref, update in updates.items()})
        if self.quarantine:
            self.quarantine.install()
        self._write(self._to_keep(moves, updates))
        self._write(first)
        try:
            self._write(later)
        except GitProcessError as failure:
            why = error_message_of(failure, self.path)
            return UpdateResult({x.ref: updates[x.ref] for x in first}, {x.ref: why for x in later})
        return UpdateResult(updates, {})

    def _why_not(self, update: RefUpdate, ref: str) -> str | None:
        if self.is_merge and update is RefUpdate.ADVANCE:
            return self.permissions.why_not_merge(ref)
        return self.permissions.why_not(update, ref, default_branch=self.refs.head)

    def _check_names(self, moves: Sequence[RefMove]) -> None:
        commits = self.refs.commits
        _reject({move.ref: why_invalid_name(move.ref) for move in moves})
        if len({move.ref for move in moves}) < len(moves):
            _reject({move.ref: "a ref can be changed only once at a time" for move in moves})
        stale = (move.ref for move in moves if move.old != commits.get(move.ref, NOTHING))
        _reject(dict.fromkeys(stale, "someone has changed it meanwhile; fetch, and try again"))
        # Where “Main” is the same file as “main”, creating one would overwrite the other.
        if (self.path / "head").exists():
            taken = {_folded(ref) for ref in commits}
            twins = (x.ref for x in moves if x.ref not in commits and _folded(x.ref) in taken)
            _reject(dict.fromkeys(twins, "another ref's name differs only in case; rename it"))

    def _check_history(self, moves: Sequence[RefMove]) -> None:
        if tips := "".join(f"{move.new}\n" for move in moves if move.new != NOTHING):
            self._git("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all", stdin=tips)

    def _classify(self, moves: Sequence[RefMove]) -> dict[str, RefUpdate]:
        is_ancestor = cache(self._is_ancestor)
        updates = {move.ref: move.mildest_update for move in moves}
        for ref, old, new in moves:
            if updates[ref] is RefUpdate.ADVANCE and not is_ancestor(old, new):
                updates[ref] = RefUpdate.REWRITE
        return updates

    def _is_ancestor(self, old: str, new: str) -> bool:
        try:
            self._git("merge-base", "--is-ancestor", old, new)
        except GitProcessError:
            return False
        return True

    def _to_keep(self, moves: Sequence[RefMove], updates: Mapping[str, RefUpdate]) -> list[RefMove]:
        causes = {RefUpdate.REWRITE: KeepReason.FORCED, RefUpdate.DELETE: KeepReason.DELETED}
        if self.quarantine is None:  # A restore.
            causes = dict.fromkeys((RefUpdate.ADVANCE, RefUpdate.REWRITE), KeepReason.REPLACED)
        now = time.time_ns()
        keeping = []
        for ref, old, _ in moves:
            if cause := causes.get(updates[ref]):
                is_default = cause is KeepReason.DELETED and ref == self.refs.head
                name = kept.name_for(ref, cause, self.actor, now, is_default=is_default)
                keeping.append(RefMove(name, NOTHING, old))
        return keeping

    def _write(self, moves: Collection[RefMove], *, is_trial: bool = False) -> None:
        if not moves:
            return
        commands = "".join(f"update {ref}\0{new}\0{old}\0" for ref, old, new in moves)
        settings = ("-c", "core.fsync=none") if is_trial else ()
        script = f"start\0{commands}prepare\0{'abort' if is_trial else 'commit'}\0"
        self._git(*settings, "update-ref", "--no-deref", "-z", "--stdin", stdin=script)

    def _git(self, *arguments: str, stdin: str = "") -> None:
        variables = self.quarantine.variables if self.quarantine else None
        run("--git-dir", self.path, *arguments, stdin=stdin, variables=variables)


def _in_place_of_deleted(moves: Sequence[RefMove]) -> set[RefMove]:
    """One transaction of git's cannot delete `fix` and create `fix/login`, or the reverse."""
    deleted = {move.ref for move in moves if move.new == NOTHING}
    folders = {folder for ref in deleted for folder in _folders_of(ref)}
    created = (move for move in moves if move.old == NOTHING)
    return {x for x in created if x.ref in folders or not deleted.isdisjoint(_folders_of(x.ref))}


def _folders_of(ref: str) -> Iterable[str]:
    return (ref[:place] for place, character in enumerate(ref) if character == "/")


def _folded(ref: str) -> str:
    return unicodedata.normalize("NFC", ref).casefold()


def _reject(reasons: Mapping[str, str | None]) -> None:
    if found := {ref: why for ref, why in reasons.items() if why}:
        raise RefsRejected(found)
