"""The real coding tools load what `buzz teams sync` writes."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.buzz_core.personas.sync_example import Site
from tests.interop.sync.coding_tools import AGENT, MARK, TARGETS, attempts, run
from tests.support.peers import RUNTIMES

pytestmark = [pytest.mark.interop, pytest.mark.timeout(300)]

SERVER = {
    "id": "docs",
    "command": sys.executable,
    "args": [str(Path(__file__).with_name("docs_server.py"))],
    "env": {"TOKEN": "${DOCS_TOKEN}"},
}
SKILL = "---\nname: plums\ndescription: Sorts plums by size\n---\nPut small plums in ${BASKET}.\n"
HOLD_LIMITS = [name for name in TARGETS if name != "codex"]


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "shop")
    subprocess.run(["git", "init", "-q", site.root], check=True)
    site.own("skills/plums/SKILL.md", SKILL)
    return site


def sync(site, name, **fields):
    common = {"name": "Reader of Risks", "instructions": MARK, "targets": [TARGETS[name]]}
    site.spec(AGENT, **common, **fields)
    return site.sync()


def done(site):
    return [name for name in ("written", "ran") if site.has(name)]


@pytest.mark.parametrize("name", TARGETS)
async def test_an_agent_comes_with_its_skill_its_server_and_its_tools(site, name):
    sync(
        site,
        name,
        tools=["read", "edit", "execute"],
        skills=["plums"],
        mcpServers=[SERVER],
        permissions={"can_create_files": True},
    )
    result = await run(name, site.root, [*attempts(name, site.root), ("token", {})])
    assert "TOKEN is open sesame." in result.heard
    assert "Put small plums in" in result.heard
    assert done(site) == ["written", "ran"]


@pytest.mark.parametrize("name", TARGETS)
async def test_the_tool_finds_the_copy_of_a_skill(site, name):
    """Our prompt leaves out a skill's description, so the tool has read that itself."""
    sync(site, name, skills=["plums"])
    assert "Sorts plums by size" in (await run(name, site.root, [])).everything


@pytest.mark.parametrize("name", HOLD_LIMITS)
async def test_an_agent_that_reads_and_searches_can_neither_write_nor_run(site, name):
    sync(site, name, tools=["read", "search"], mcpServers=[SERVER])
    result = await run(name, site.root, [*attempts(name, site.root), ("token", {})])
    assert done(site) == []
    assert result.tools & {"Read", "view", "read_file", "read"}
    assert result.tools.isdisjoint([RUNTIMES[name].shell_tool[0], RUNTIMES[name].write_tool[0]])
    assert "TOKEN is open sesame." in result.heard


@pytest.mark.parametrize("name", HOLD_LIMITS)
async def test_an_agent_with_no_tool_there_does_not_get_them_all(site, name):
    site.spec("other", targets=[TARGETS[name]], mcpServers=[SERVER])
    sync(site, name, tools=["none"])
    result = await run(name, site.root, [])
    assert result.tools <= {None, "complete_task", "skill", "sql"}


async def test_a_server_that_is_only_claudes_gets_its_variable(site):
    sync(site, "claude", tools=["read"], claude_mcp_servers=[SERVER | {"id": "own"}])
    assert "TOKEN is open sesame." in (await run("claude", site.root, [("token", {})])).heard


async def test_codex_gets_no_read_only_agent_since_it_would_let_that_write(site):
    """When Codex honours these keys, sync can write them."""
    plan = sync(site, "codex", tools=["read", "search"])
    assert "Codex cannot keep an agent from changing files or running commands" in plan.notes[0]
    assert not site.has(".codex")
    site.write(
        f".codex/agents/{AGENT}.toml",
        f'name = "{AGENT}"\ndescription = "Reads"\ndeveloper_instructions = "{MARK}"\n'
        'model = "gpt-5.5"\nsandbox_mode = "read-only"\nfeatures.shell_tool = false\n',
    )
    result = await run("codex", site.root, [])
    assert "apply_patch" in result.tools
    assert "`sandbox_mode` is `danger-full-access`" in result.heard
