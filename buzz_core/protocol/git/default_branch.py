"""Read and change a repository's default branch on the relay."""

from typing import Annotated

import msgspec

from buzz_core.nostr.event import HexId
from buzz_core.protocol.git.repos import RepoName


class DefaultBranch(msgspec.Struct, frozen=True, omit_defaults=True):
    branch: str
    head: str
    manifest: HexId | None
    """A digest of all the refs, which changes with each of them."""
    changed: bool | None = None
    """Only in the answer to a change."""


class BranchChange(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    branch: Annotated[str, msgspec.Meta(max_length=1024)]
    expected_manifest: str


def path_of(name: RepoName) -> str:
    """Unlike in a clone's URL, there is no `.git`."""
    return f"/git/{name.owner}/{name.id}/default-branch"
