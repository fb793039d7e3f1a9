"""Repositories on disk."""

import pytest

from buzz_core.protocol.repos import RepoName
from relay.git.depot import GC_LOCK, Depot, locked
from relay.refusal import Refusal

OWNER = "a" * 64


def test_erasing_removes_one_repository_and_can_be_repeated(tmp_path):
    depot = Depot(tmp_path)
    doomed, other = RepoName(OWNER, "app"), RepoName(OWNER, "app.git")
    depot.erase(doomed)
    depot.ensure(doomed)
    kept = depot.ensure(other)

    depot.erase(doomed)
    depot.erase(doomed)

    assert list((tmp_path / OWNER).iterdir()) == [kept]


def test_erasing_does_not_wait_for_a_repacking(tmp_path):
    depot, name = Depot(tmp_path), RepoName(OWNER, "app")
    path = depot.ensure(name)
    with locked(path, GC_LOCK), pytest.raises(Refusal, match="still at work"):
        depot.erase(name)
    assert path.exists()
