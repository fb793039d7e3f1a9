"""Ask a relay to merge a pull request."""

from typing import Annotated

import msgspec

from buzz_core.nostr.event import HexId
from buzz_core.protocol.git.repos import RepoName


class MergeRequest(msgspec.Struct, frozen=True):
    pull: HexId
    commit: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{40}\Z")]
    """The one that the caller has seen. A pull request that has moved on is not merged."""


class MergeResult(msgspec.Struct, frozen=True):
    ref: str
    commit: str


def path_of(name: RepoName) -> str:
    return f"/git/{name.owner}/{name.id}.git/merge"
