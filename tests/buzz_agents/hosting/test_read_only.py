"""A read-only persona's agent stays so, whatever is done with it."""

import pytest
from msgspec.structs import replace

from buzz_agents.config.settings import AgentLimits, SandboxMode
from buzz_agents.hosting.from_persona import ImportOptions, bundle_of, import_persona
from buzz_core.errors import InvalidInput
from buzz_core.personas import convert, files, tools
from buzz_core.personas.model import Bundle, Capability, Persona
from tests.support.deploying import persona_agent
from tests.support.programs import SCRIPTED_RUNTIME


@pytest.fixture
async def made(relay, tmp_path, home):
    return await persona_agent(relay, tmp_path, tools=[Capability("read"), Capability("search")])


@pytest.mark.e2e
async def test_it_runs_read_only_after_an_edit(made, monkeypatch):
    host, agent, scout = made
    monkeypatch.setenv("DOCS_TOKEN", "private")
    await host.update(replace(agent, command=[*SCRIPTED_RUNTIME], limits=AgentLimits(agents=1)))
    await host.start(agent := host.get(agent.key))
    try:
        assert await scout.words(await scout.ask("hello"), 1) == ["You said: hello"]
    finally:
        await host.stop(agent)
    assert list(scout.folder.iterdir()) == []  # Its hook has tried to make a file.
    with pytest.raises(InvalidInput, match=r"It is read-only.*Turn its sandbox on"):
        await host.update(replace(agent, limits=AgentLimits(sandbox=SandboxMode.OFF)))


@pytest.mark.parametrize("format_", ["claude", "copilot", "opencode"])
async def test_its_export_is_read_only(made, format_, tmp_path):
    host, agent, _ = made
    exported = convert.convert(await bundle_of(host, agent, with_memory=False), format_)
    (folder := tmp_path / {"copilot": ".github"}.get(format_, f".{format_}") / "agents").mkdir(
        parents=True
    )
    (path,) = exported.save(folder)
    assert tools.is_read_only(files.read(path).personas[0])


async def test_it_is_not_exported_to_a_format_that_would_drop_the_limit(made):
    host, agent, _ = made
    bundle = await bundle_of(host, agent, with_memory=False)
    for format_ in ("pack", "agent.json"):
        with pytest.raises(InvalidInput, match="would gain rights"):
            convert.convert(bundle, format_)


async def test_only_a_file_that_gives_it_more_tools_lifts_the_limit(made):
    host, agent, scout = made
    choices = ImportOptions(command=agent.command, model="", folder=scout.folder)
    for given, is_read_only in [([], True), ([Capability("edit")], False), ([], False)]:
        persona = Persona(id="far", name="Far", description="Reads", tools=given)
        again = await import_persona(host, persona, Bundle(personas=[persona]), choices)
        assert (again.key, again.read_only) == (agent.key, is_read_only)
