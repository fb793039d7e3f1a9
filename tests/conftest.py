import asyncio
import os

import pytest

from buzz_agents.hosting.local import stop_all_agents
from buzz_agents.hosting.own import stop_own_relay
from tests.support.relay import running_relay

_TERMINAL_VARIABLES = (
    *("NO_COLOR", "TMUX", "DISPLAY", "WAYLAND_DISPLAY", "TERM_SESSION_ID", "SSH_CONNECTION"),
    *("VISUAL", "EDITOR"),
)
_PROVIDERS = ("ANTHROPIC_", "OPENAI_", "OPENROUTER_", "DATABRICKS_", "MCP_HOOK")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the developer's workspace, keys, runtimes or terminal settings."""
    for name in list(os.environ):
        if name.startswith(("BUZZ_", "TEXTUAL", *_PROVIDERS)) or name in _TERMINAL_VARIABLES:
            monkeypatch.delenv(name)
    monkeypatch.setenv("BUZZ_HOME", str(tmp_path / "home"))
    # A test that stamps events in bulk leaves this ahead of every other process's clock.
    monkeypatch.setattr("buzz_core.protocol.tags._last_stamp", 0)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("COLORTERM", "truecolor")


@pytest.fixture
def homes(tmp_path):
    """Make a BUZZ_HOME for each name. Whatever was launched from one is stopped afterwards."""
    made = {tmp_path / "home"}

    def home_of(name):
        made.add(tmp_path / name)
        return tmp_path / name

    yield home_of
    for home in made:
        stop_all_agents(home)
        stop_own_relay(home)


@pytest.fixture
def home(homes):
    return homes("home")


@pytest.fixture
async def relay(tmp_path, homes):
    async with running_relay(tmp_path / "relay") as running:
        yield running
        # Before `homes` does, and off the loop: an agent waits for its relay as it stops.
        for agents in tmp_path.glob("*/agents"):
            await asyncio.to_thread(stop_all_agents, agents.parent)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("FAIL_ON_SKIP") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
