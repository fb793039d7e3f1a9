"""The refs that a relay keeps after a forced push or a deletion, and its routes for them."""

from enum import StrEnum
from typing import Annotated

import msgspec

from buzz_core.nostr.event import HexId
from buzz_core.protocol.git.repos import RepoName

MAX_LISTED = 1000


class KeepReason(StrEnum):
    FORCED = "forced"
    DELETED = "deleted"
    REPLACED = "replaced"
    """By a restore."""


class KeptRef(msgspec.Struct, frozen=True):
    id: str
    ref: str
    commit: str
    """Where the ref pointed."""
    cause: KeepReason
    actor: HexId
    created_at: int
    expires_at: int


class KeptRefQuery(msgspec.Struct, frozen=True):
    ref: str | None = None
    """In full, or a branch's or tag's short name."""
    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_LISTED)] = 100
    cursor: str | None = None


class KeptRefListing(msgspec.Struct, frozen=True):
    kept: list[KeptRef]
    cursor: str | None


class RestoreRequest(msgspec.Struct, frozen=True):
    ids: Annotated[list[str], msgspec.Meta(min_length=1)]
    branch: str | None = None
    """A new branch to make, in place of moving the ref itself."""


class RestoreResult(msgspec.Struct, frozen=True):
    restored: dict[str, str]
    """Where each ref now points."""


class DropRequest(msgspec.Struct, frozen=True):
    ids: list[str] = []
    ref: str | None = None
    everything: bool = False


class DropResult(msgspec.Struct, frozen=True):
    dropped: list[str]
    still_in: list[str]
    """Refs, and ids of kept refs, that hold some of the same commits."""
    erased: bool
    """False while the relay is still removing the objects."""


def path_of(name: RepoName, verb: str) -> str:
    return f"/git/{name.owner}/{name.id}.git/kept/{verb}"
