"""Repositories on disk."""

import pytest

from buzz_core.protocol.git.repos import RepoName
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


def test_a_repository_that_cannot_be_removed_holds_up_no_other(tmp_path):
    repo_store = RepoStore(tmp_path)
    stuck, other = RepoName(OWNER, "app"), RepoName(OWNER, "my.app")
    repo_store.ensure(stuck).rename(tmp_path / "elsewhere")
    repo_store.path(stuck).symlink_to(tmp_path / "elsewhere")  # `rmtree` refuses a link.
    repo_store.ensure(other)
    for _ in range(2):
        with pytest.raises(Refusal, match="cannot remove app"):
            repo_store.erase(stuck)
    repo_store.erase(other)
    assert len(list((tmp_path / OWNER).iterdir())) == 1
