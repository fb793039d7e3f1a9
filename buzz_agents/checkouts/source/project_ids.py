"""A project's id is its first commit, which is the same in each clone."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from buzz_agents.checkouts.source.owner_repository import OwnerRepository


def id_of(owner: OwnerRepository, cache: Path) -> str:
    """Only the commits since the last call are read."""
    of_path = hashlib.sha256(os.fsencode(owner.root)).hexdigest()
    if not owner.head or owner.shallow_commits:
        return of_path
    known_head = first = ""
    with suppress(OSError, ValueError):
        known_head, first = (bytes.fromhex(x).hex() for x in (cache / of_path).read_text().split())
    if not len(known_head) == len(first) == len(owner.head):
        known_head = ""
    if known_head != owner.head:
        first = owner.first_commit(but_for=known_head) or first
        with suppress(OSError):
            cache.mkdir(exist_ok=True)
            (cache / of_path).write_text(f"{owner.head} {first}")
    return first
