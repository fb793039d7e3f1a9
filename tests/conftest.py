import asyncio
import gc
import os
import signal
import sys
from contextlib import ExitStack
from functools import partial

import pytest

from buzz_agents.hosting.local_agents import stop_all_agents
from buzz_agents.hosting.own_relay import stop_own_relay
from buzz_agents.watcher import control
from tests.support import other_relay
from tests.support.relay import running_relay
from tests.support.warm import warm_python

_TERMINAL_VARIABLES = (
    *("NO_COLOR", "TMUX", "DISPLAY", "WAYLAND_DISPLAY", "TERM_SESSION_ID", "SSH_CONNECTION"),
    *("VISUAL", "EDITOR", "PULSE_SERVER"),
)
_PROVIDERS = ("ANTHROPIC_", "OPENAI_", "OPENROUTER_", "DATABRICKS_", "MCP_HOOK")
_WARM_PYTHON = pytest.StashKey[str]()


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="Start every program from nothing.")


def pytest_configure(config):
    # A background job starts with SIGINT ignored, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(config, "workerinput"):
        config.stash[_WARM_PYTHON] = config.workerinput["warm_python"]
    else:
        config.add_cleanup((stack := ExitStack()).close)
        config.stash[_WARM_PYTHON] = stack.enter_context(warm_python())
    gc.set_threshold(50_000)  # At the usual 700, collecting is a fifth of a window's time.


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return min(2 * os.cpu_count(), 16)  # A test spends half of its time waiting.


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["warm_python"] = node.config.stash[_WARM_PYTHON]


@pytest.fixture(autouse=True)
def warm(request, monkeypatch):
    is_marked = any(request.node.get_closest_marker(name) for name in ("cold", "interop"))
    if not is_marked and not request.config.option.cold:
        monkeypatch.setattr(sys, "executable", request.config.stash[_WARM_PYTHON])


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the developer's workspace, keys, runtimes or terminal settings."""
    for name in list(os.environ):
        if name.startswith(("BUZZ_", "TEXTUAL", *_PROVIDERS)) or name in _TERMINAL_VARIABLES:
            monkeypatch.delenv(name)
    monkeypatch.setenv("BUZZ_HOME", str(tmp_path / "home"))
    # A test that stamps events in bulk leaves this ahead of every other process's clock.
    monkeypatch.setattr("buzz_core.protocol.tags._last_stamp", 0)
    monkeypatch.setenv("BUZZ_SPEECH_MODELS", str(tmp_path / "no-models"))  # So none is downloaded.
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
        control.stop(home)
        stop_all_agents(home)
        stop_own_relay(home)


@pytest.fixture
def home(homes):
    return homes("home")


@pytest.fixture
def start_relay(tmp_path):
    """What `relay` is, unless BUZZ_TEST_RELAY_URL names another."""
    return partial(running_relay, tmp_path / "relay")


@pytest.fixture
async def relay(request, start_relay, tmp_path, homes):
    needed = [name for mark in request.node.iter_markers("needs") for name in mark.args]
    async with other_relay.next_one(needed) if other_relay.IS_NAMED else start_relay() as running:
        yield running
        # Before `homes` does, and off the loop: an agent waits for its relay as it stops.
        for agents in tmp_path.glob("*/agents"):
            await asyncio.to_thread(stop_all_agents, agents.parent)


def pytest_sessionfinish(session):
    gc.freeze()  # pytest ends with ten full collections.
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("FAIL_ON_SKIP") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture
async def bo(relay):
    """A teammate who made #general."""
    workspace = await relay.workspace("Bo")
    workspace.general = await workspace.client.create_or_join("general")
    await workspace.load(workspace.general)
    return workspace
