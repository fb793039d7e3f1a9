"""Overwritten and deleted refs, kept as hidden refs so that gc spares them and backups copy them.

All that is known of one is in its name: refs/buzz-kept/NANOSECONDS/CAUSE/ACTOR/heads/main.
"""

import hashlib
import re
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from buzz_core.protocol.git.kept_refs import KeepReason, KeptRef
from relay import limits
from relay.git.process import run
from relay.git.repo_store import KEPT, list_refs, refs_in

_WAS_DEFAULT = "-default"
_NAME = re.compile(rf"{KEPT}(\d+)/({'|'.join(KeepReason)})({_WAS_DEFAULT})?/([0-9a-f]{{64}})/(.+)")
_MOST_COMMITS_TRACED = 200


class KeptRefEntry(NamedTuple):
    name: str
    """The hidden ref's full name."""
    kept: KeptRef
    was_default: bool

    @property
    def has_expired(self) -> bool:
        return self.kept.expires_at <= time.time()


def name_for(ref: str, cause: KeepReason, actor: str, nanoseconds: int, *, is_default: bool) -> str:
    label = f"{cause}{_WAS_DEFAULT}" if is_default else cause
    return f"{KEPT}{nanoseconds:020}/{label}/{actor}/{ref.removeprefix('refs/')}"


def entries_in(path: Path) -> list[KeptRefEntry]:
    """Newest first, with any that have expired and are not yet removed."""
    entries = []
    for name, commit in list_refs(path, "--sort=-refname", KEPT).items():
        if match := _NAME.fullmatch(name):
            nanoseconds, cause, was_default, actor, rest = match.groups()
            id_ = hashlib.sha256(name.encode()).hexdigest()[:10]
            at = int(nanoseconds) // 10**9
            expiry = at + limits.KEPT_REF_SECONDS
            kept = KeptRef(id_, f"refs/{rest}", commit, KeepReason(cause), actor, at, expiry)
            entries.append(KeptRefEntry(name, kept, bool(was_default)))
    return entries


def remove(path: Path, entries: Iterable[KeptRefEntry]) -> None:
    commands = "".join(f"delete {entry.name}\0\0" for entry in entries)
    run("--git-dir", path, "update-ref", "-z", "--stdin", stdin=commands)


def other_holders(path: Path, entries: Collection[KeptRefEntry]) -> list[str]:
    """Return the refs, and the ids of other kept refs, that hold commits which these lost."""
    refs = refs_in(path)
    tips = {entry.kept.commit for entry in entries}
    current = {refs.commits.get(x) for x in (refs.head, *(entry.kept.ref for entry in entries))}
    walk = ("--git-dir", path, "rev-list", "--stdin")
    wanted = "".join(f"{tip}\n" for tip in tips)
    unwanted = "".join(f"^{commit}\n" for commit in current if commit)
    lines = run(*walk, "--parents", stdin=wanted + unwanted).splitlines()
    lost = {commit: parents for commit, *parents in map(str.split, lines)}
    # Whatever holds a lost commit holds one of the oldest.
    oldest = [commit for commit, parents in lost.items() if not any(x in lost for x in parents)]
    traced = [*oldest, *run(*walk, "--no-walk", stdin=wanted).split()][:_MOST_COMMITS_TRACED]
    if not traced:
        return []
    holders = list_refs(path, *(f"--contains={commit}" for commit in traced))
    ids = {entry.name: entry.kept.id for entry in entries_in(path)}
    leaving = {entry.name for entry in entries}
    return [ids.get(name, name) for name in holders if name not in leaving]
