from graphlib import TopologicalSorter

import grimp
import pytest

from buzz_agents.cli import preloaded
from buzz_core.protocol.chat import messages
from buzz_core.protocol.people import profiles
from tests.support.programs import run, variables_for

SLOW_TO_LOAD = {
    *("acp", "aiohttp", "cryptography", "email", "filelock", "filetype", "http", "mcp", "PIL"),
    *("pydantic", "rich", "tempfile", "textual", "websockets", "yaml"),
}


def test_no_module_imports_itself_by_any_path():
    """Late imports and those for type checking count too."""
    graph = grimp.build_graph("buzz_agents", "buzz_core", "buzz_tui", "relay", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules)


@pytest.mark.cold
async def test_sending_a_message_loads_no_slow_library(relay):
    ada = await relay.peer()
    room = await ada.create("lab")
    await ada.publish(profiles.describe("Ada"))
    root = await ada.publish(messages.post(room, "hello"))
    send = ("messages", "send", "--channel=lab", f"--reply-to={root.id}", "--content=Done, @Ada")
    variables = variables_for(ada.identity, relay.address)
    sent = await run("buzz", *send, PYTHONPROFILEIMPORTTIME="1", **variables)
    loaded = {line.rpartition(" ")[2] for line in sent.err.splitlines()}
    assert sent.code == 0 and "click" in loaded
    assert not loaded & SLOW_TO_LOAD


@pytest.mark.cold
async def test_no_everyday_group_loads_a_slow_library():
    groups = ", ".join(f"buzz_agents.cli.commands.{each}" for each in preloaded.COMMANDS)
    probe = await run("python", "-c", f"import sys, {groups}; print(*sys.modules)")
    assert "click" in probe.out.split()
    assert not SLOW_TO_LOAD & set(probe.out.split())
