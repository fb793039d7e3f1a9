import pytest

from tests.support.checkouts import Shop


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A repository with one commit, whose owner has no git settings."""
    (tmp_path / "ada").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "ada"))
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    return Shop.with_a_commit(tmp_path)
