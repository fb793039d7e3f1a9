"""An agent that is run here, exported or kept on the relay gains no tool."""

from pathlib import Path

import pytest

from buzz_agents.hosting import from_persona
from buzz_core.errors import InvalidInput
from buzz_core.personas import consent, convert, files, records, tools
from buzz_core.personas.formats import pack
from buzz_core.personas.model import Bundle, Capability, Persona
from tests.support.deploying import persona_agent

SOURCES = {
    ".claude/a.md": "---\nname: a\ndescription: b\ntools: Read, mcp__db__query, mcp__docs\n"
    "mcpServers: [db: {command: db}, docs: {command: docs}, other: {command: o}]\n---\nLook.\n",
    ".github/a.agent.md": "---\nmcp-servers: {db: {command: db, tools: [query]}, "
    "docs: {command: docs}, other: {command: o, tools: []}}\n---\nLook.\n",
    "a.toml": 'name = "a"\ndeveloper_instructions = "Look."\n[mcp_servers]\n'
    'db = {command = "db", enabled_tools = ["query"]}\ndocs = {command = "docs"}\n'
    'other = {command = "o", enabled = false}\n',
}


@pytest.fixture
async def run(relay, tmp_path, home):
    host, agent, scout = await persona_agent(relay, tmp_path)
    choices = from_persona.ImportOptions(
        command=agent.command, model="", folder=scout.folder, allows_commands=True
    )

    async def imported(bundle):
        return host, await from_persona.import_persona(host, bundle.personas[0], bundle, choices)

    return imported


def listing(*names):
    listed = [Capability(name) for name in names]
    return Bundle(personas=[Persona(id="a", name="A", description="Looks", tools=listed)])


async def test_it_gets_only_the_servers_that_it_may_use_in_whole(run):
    for path, text in SOURCES.items():
        bundle = files.parse(text.encode(), Path(path))
        host, agent = await run(bundle)
        stored = pack.read(pack.open_(host.folder_of(agent.key).pack_file))
        assert [server.id for server in stored.personas[0].all_servers] == ["docs"]
        shown = from_persona.as_run_here(bundle)
        assert consent.commands_of(shown.personas[0], shown) == ["MCP server docs: docs"]
        assert [x.partition(".")[0] for x in from_persona.server_warnings(bundle)] == [
            f"a runs without the MCP server {id_}" for id_ in ("db", "other")
        ]


async def test_an_export_has_the_tools_of_its_source(run):
    for names in (["none"], ["web"], ["read", "edit"]):
        await run(listing(*names))
        host, agent = await run(listing())  # A file that names no tools lifts no limit.
        exported = await from_persona.bundle_of(host, agent, with_memory=False)
        assert [tool.name for tool in exported.personas[0].tools] == names
        with pytest.raises(InvalidInput, match="would gain rights"):
            convert.convert(exported, "pack")


async def test_its_record_on_the_relay_holds_its_limits(run):
    host, _ = await run(listing())
    for names, is_read_only in [(["read", "search"], True), ([], True), (["*"], False)]:
        assert await from_persona.publish(host, listing(*names)) == []
        (found,) = (x for x in await records.on_relay(host.client.queries) if x.id == "a")
        assert tools.is_read_only(found) is is_read_only
