"""A remote's real host is found, however its URL is written."""

import subprocess

import pytest

from buzz_agents.landing.remotes import Remote, host_and_path
from buzz_agents.landing.repository import Repository


@pytest.mark.parametrize(
    "url", ["hub:ada/shop", "git@Work:ada/shop", "ssh://git@home/ada/shop", "mine:shop"]
)
def test_short_forms_and_ssh_aliases_are_resolved(tmp_path, monkeypatch, url):
    monkeypatch.delenv("GIT_SSH_COMMAND", raising=False)
    (config := tmp_path / "ssh_config").write_text("Host Work home\n  HostName hub.example\n")
    for command in (
        ("init", "-q"),
        ("remote", "add", "origin", url),
        ("config", "core.sshCommand", f"ssh -F '{config}'"),
        ("config", "url.https://hub.example/.insteadOf", "hub:"),
        ("config", "url.git@Work:ada/.insteadOf", "mine:"),
    ):
        subprocess.run(["git", *command], cwd=tmp_path, check=True)
    written, *_, real = Remote.chosen(Repository(tmp_path), "", "main", lambda _: ()).addresses()
    assert (written, host_and_path(real)) == (url, ("hub.example", "ada/shop"))
