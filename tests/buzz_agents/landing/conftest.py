import pytest

from tests.support.landing import LandingShop
from tests.support.sandboxed import write


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A repository with one commit, whose owner has set only their name."""
    write(tmp_path / "ada/.gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n")
    monkeypatch.setenv("HOME", str(tmp_path / "ada"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "EMAIL"):
        monkeypatch.delenv(name, raising=False)
    return LandingShop.with_a_commit(tmp_path)
