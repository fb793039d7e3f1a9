"""Repositories on disk."""

import pytest

from buzz_core.protocol.repos import RepoName
from relay.git.repo_store import GC_LOCK, RepoStore, locked
from relay.refusal import Refusal

OWNER = "a" * 64


def test_erasing_removes_one_repository_and_can_be_repeated(tmp_path):
    repo_store = RepoStore(tmp_path)
    doomed, other = RepoName(OWNER, "app"), RepoName(OWNER, "app.git")
    repo_store.erase(doomed)
    repo_store.ensure(doomed)
    kept = repo_store.ensure(other)

    repo_store.erase(doomed)
    repo_store.erase(doomed)

    assert list((tmp_path / OWNER).iterdir()) == [kept]


def test_erasing_does_not_wait_for_a_repacking(tmp_path):
    repo_store, name = RepoStore(tmp_path), RepoName(OWNER, "app")
    path = repo_store.ensure(name)
    with locked(path, GC_LOCK), pytest.raises(Refusal, match="still at work"):
        repo_store.erase(name)
    assert path.exists()
