"""Calling a provider as Buzz's desktop does."""

import json
from pathlib import Path

from msgspec.structs import replace

from buzz_agents.hosting.agents import AgentHost
from buzz_agents.hosting.deployments import RemoteTarget
from buzz_agents.hosting.from_persona import ImportOptions, import_persona
from buzz_core.local.files import home
from buzz_core.personas.model import Bundle, Capability, McpServerSpec, Persona
from tests.support.agent import Scout, acp_log, skill
from tests.support.programs import SCRIPTED_RUNTIME, run
from tests.support.waiting import until

API_KEY = "test-only-9d41c7"
DOCS_TOKEN = "test-only-docs-5b20e1"
AWKWARD = "-n \"a\" 'b' $HOME $(HOME) $$ `id` %h \\\nnext line, é"


def agent_for(identity, relay_url, **launch):
    return {
        "name": "Scout",
        "relay_url": str(relay_url),
        "private_key_nsec": identity.keys.nsec,
        "auth_tag": identity.attestation.to_json(),
        "respond_to": "owner-only",
        "launch": {
            "command": SCRIPTED_RUNTIME[0],
            "args": [SCRIPTED_RUNTIME[1], AWKWARD],
            "env": {"MODEL_API_KEY": API_KEY, "AWKWARD": AWKWARD},
            **launch,
        },
    }


async def ask(provider, written, **variables):
    return (await run(f"buzz-backend-{provider}", stdin=written, **variables)).json


async def deploy(provider, agent, config, **variables):
    request = {"op": "deploy", "request_id": "1", "agent": agent, "provider_config": config}
    reply = await ask(provider, json.dumps(request).encode(), **variables)
    assert agent["private_key_nsec"] not in str(reply) and API_KEY not in str(reply)
    return reply


async def remove(provider, key, config, **variables):
    request = {"op": "remove", "removal": {"pubkey": key}, "provider_config": config}
    return await ask(provider, json.dumps(request).encode(), **variables)


async def check_it_works(scout, workdir):
    """It answers, its variables and arguments arrived as they were, and its key is in none."""
    assert await scout.words(await scout.ask("environment"), 1) == ["You said: environment"]
    variables, arguments = json.loads((workdir / "environment.json").read_text())
    assert (variables["AWKWARD"], arguments[1:]) == (AWKWARD, [AWKWARD])
    assert variables["MODEL_API_KEY"] == API_KEY
    assert not scout.identity.keys.secret_is_in(str(variables))


async def persona_agent(relay, folder, server="cat", files=None, **fields):
    """Import an agent with a skill, an MCP server and a hook, to all of which its owner agrees."""
    owner = await relay.workspace("Ada")
    channel = await owner.client.create_channel("lab", private=False)
    await owner.load(channel)
    persona = Persona(
        id="far",
        name="Far",
        description="Reads the docs",
        skills=[Capability("review")],
        mcp_servers=[McpServerSpec("docs", server, env={"TOKEN": "${DOCS_TOKEN}"})],
        hooks={"on_start": "hooks/start.sh"},
        **fields,
    )
    if persona.tools:  # A list gives only the servers that it names.
        persona.tools = [*persona.tools, Capability("mcp__docs")]
    texts = skill("review") | {"hooks/start.sh": "#!/bin/sh\ntouch started; true\n"}
    files = {path: text.encode() for path, text in texts.items()} | (files or {})
    host = AgentHost(owner.client, home(), is_own_workspace=False)
    (folder := folder / "here").mkdir()
    command = [Path(SCRIPTED_RUNTIME[0]).name, SCRIPTED_RUNTIME[1]]
    choices = ImportOptions(
        command=command, model="", folder=folder, channels=[channel], allows_commands=True
    )
    agent = await import_persona(host, persona, Bundle(personas=[persona], files=files), choices)
    await until(lambda: owner.state.people[agent.key].name == "Far")
    return host, agent, Scout(owner, channel, host.identity_of(agent), folder, "Far")


async def moved(host, agent, provider, config, variables=("DOCS_TOKEN",)):
    place = RemoteTarget(provider, config, str(host.client.relay), variables)
    await host.update(replace(agent, place=place))
    return host.get(agent.key)


async def check_its_persona_came(scout, workdir):
    assert await scout.words(await scout.ask("hello"), 1) == ["You said: hello"]
    assert (workdir / "started").exists()
    assert "Do it well" in (workdir / ".agents/skills/review/SKILL.md").read_text()
    (session,) = acp_log(workdir, "session/new")
    (docs,) = (each for each in session["mcpServers"] if each["name"] == "docs")
    assert {"name": "TOKEN", "value": DOCS_TOKEN} in docs["env"]
