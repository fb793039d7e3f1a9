"""Repositories on disk."""

from buzz_core.protocol.repos import RepoName
from relay.git.depot import Depot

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
