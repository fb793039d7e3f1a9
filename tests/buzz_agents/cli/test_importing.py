import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml
from mcp import Client, StdioServerParameters
from msgspec.structs import replace

from buzz_agents.config.settings import AgentLimits
from buzz_agents.hosting.agents import AgentHost
from buzz_agents.hosting.own_relay import existing_own_keys
from buzz_core.client.api.jobs import JobApi
from buzz_core.client.api.memory import MemoryApi
from buzz_core.client.identity import Identity
from buzz_core.protocol.agents.memory import MemoryCipher
from tests.support.agent import acp_log, own_variables, prompts_in, skill, write_pack
from tests.support.programs import SCRIPTED_RUNTIME, run
from tests.support.relay import person
from tests.support.waiting import until
from tests.support.window import window


@pytest.fixture
async def owner(relay, home, tmp_path):
    async with window(home, relay=relay.address.websocket, name="Ada") as ada:
        await ada.sees("Message #general")
    owner = await relay.workspace("Ada", Identity(existing_own_keys(home)))
    (tmp_path / "work").mkdir()
    return owner


@pytest.fixture
def agents(relay, tmp_path):
    def call(line, runtime=SCRIPTED_RUNTIME, **variables):
        words = shlex.split(line)
        if words[0] == "import":
            words += [f"--runtime={shlex.join(runtime)}", f"--folder={tmp_path / 'work'}"]
        return run("buzz", "--as-me", f"--relay={relay.address}", "agents", *words, **variables)

    return call


async def answer(owner, channel, agent, text):
    await until(
        lambda: agent["pubkey"] in channel.members and owner.state.people.keys_named(agent["name"])
    )
    question = await owner.send(channel, f"@{agent['name']} {text}")
    return (await until(lambda: channel.messages_after(question, agent["pubkey"])))[0].text.strip()


async def test_a_pack_is_imported_with_consent_and_exported_with_no_secret(
    relay, owner, agents, home, tmp_path
):
    work, host = tmp_path / "work", AgentHost(owner.client, home, False)
    lab = await owner.client.create_channel("lab", private=False)
    await owner.load(lab)
    server = {"name": "docs", "command": "docs", "env": {"API_KEY": "hunter2", "AT": "${DOCS_AT}"}}
    fields = {
        "subscribe": ["lab", "nowhere"],
        "model": "small",
        "hooks": {"on_start": "./hooks/go.sh"},
        "mcp_servers": [server],
    }
    files = skill("triage") | {"hooks/go.sh": "echo agreed >> ran", "instructions.md": "Be brief."}
    files["hooks/shared.sh"] = "echo sourced"
    pack = write_pack(tmp_path / "pack", {"scout": fields, "lev": {}}, files)

    asked = json.loads((await agents(f"import {pack}")).complaint)["message"]
    assert "scout: MCP server docs" in asked and "| echo agreed >> ran" in asked
    assert "| echo sourced" in asked and host.all() == []
    trusted = f"import {pack} " + re.search(r"--trust-commands \w+", asked)[0]
    lacking = await agents(trusted)
    assert lacking.code and "needs DOCS_AT" in lacking.err and "#nowhere" in lacking.err
    assert [each.name for each in host.running()] == ["Lev"]

    (pack / "hooks/go.sh").write_text("echo changed >> ran")
    assert "| echo changed" in (await agents(trusted)).complaint
    scout = (await agents("start Scout", DOCS_AT="there")).json
    assert await answer(owner, lab, scout, "hello") == "You said: hello"
    assert (work / "ran").read_text() == "agreed\n"
    assert (work / ".agents/skills/triage/SKILL.md").exists()
    assert "You are scout" in prompts_in(work)[0] and "Be brief." in prompts_in(work)[0]
    variables = own_variables(acp_log(work, "session/new")[0]["mcpServers"][0])
    assert variables == {"API_KEY": "hunter2", "AT": "there"}
    peer = await relay.peer(owner.identity)
    records = await peer.read({"kinds": [30175, 30176], "authors": [owner.me]})
    assert {each.value("d") for each in records} == {"scout", "lev", "crew"}

    identity = host.identity_of(host.named("Scout"))
    memories = MemoryApi(
        await relay.http_client(identity), MemoryCipher.of_agent(identity.keys, owner.me)
    )
    for name, text in (("core", "Use tabs."), ("mem/plans", "Ship it.")):
        await memories.write(name, text, None)
    secrets = ("hunter2", identity.keys.nsec, identity.attestation.to_json(), str(relay.address))
    for level, kept in {"none": 0, "core": 1, "everything": 2}.items():
        out = tmp_path / f"{level}.agent.json"
        flag = "" if level == "none" else f"--memory {level}"
        assert (await agents(f"export Scout --to agent.json --out {out} {flag}")).json["written"]
        assert len(json.loads(out.read_text())["memory"].get("entries", [])) == kept
        assert not any(secret in out.read_text() for secret in secrets)
    await agents(f"export Scout --to pack --out {tmp_path / 'again'}")
    exported = (tmp_path / "again/agents/scout.persona.md").read_text()
    assert "${API_KEY}" in exported and "hunter2" not in exported

    await agents("delete Scout --yes")
    for flag, slugs in (("", []), ("--with-memory", ["core", "mem/plans"])):
        (copy,) = (await agents(f"import {out} --channel lab --no-start {flag}")).json
        assert (copy["respond_to"], copy["running"]) == ("owner-only", False)
        cipher = MemoryCipher.of_owner(owner.identity.keys, copy["pubkey"])
        assert [x.slug for x in await MemoryApi(owner.client.http, cipher).all()] == slugs
    assert copy["pubkey"] != scout["pubkey"]


async def test_an_agents_own_timeouts_survive_export_and_import(owner, agents, home, tmp_path):
    host, out = AgentHost(owner.client, home, False), tmp_path / "scout.agent.json"
    limits = AgentLimits(agents=2, idle_timeout=45, max_turn_duration=600)
    scout = await host.create("Scout", "Watch", SCRIPTED_RUNTIME, tmp_path, None, limits=limits)
    assert (await agents(f"export Scout --to agent.json --out {out}")).json["written"]

    await host.delete(scout)
    assert (await agents(f"import {out} --no-start")).json
    copy = host.named("Scout")
    assert copy.key != scout.key and copy.limits == limits

    await host.update(replace(copy, limits=AgentLimits(daily_turns=7)))
    assert (await agents(f"import {out} --no-start")).json
    assert host.get(copy.key).limits == replace(limits, daily_turns=7)


async def test_an_import_runs_no_command_and_joins_no_channel_that_its_owner_left_out(
    owner, agents, tmp_path
):
    lab, other = [await owner.client.create_channel(x, private=False) for x in ("lab", "other")]
    await owner.load(lab)
    # A hook's file is copied with the persona, and this one is also where servers are read from.
    fields = {"subscribe": ["other"], "hooks": {"on_start": ".mcp.json"}}
    files = {".mcp.json": json.dumps({"mcpServers": {"docs": {"command": "docs"}}})}
    pack = write_pack(tmp_path / "pack", {"scout": fields}, files)
    (scout,) = (await agents(f"import {pack} --without-commands --channel lab")).json
    assert await answer(owner, lab, scout, "hello") == "You said: hello"
    (session,) = acp_log(tmp_path / "work", "session/new")
    assert [each["name"] for each in session["mcpServers"]] == ["buzz"]
    assert scout["pubkey"] not in await owner.client.queries.members(other.id)


async def test_records_reach_the_relay_and_stay_private_until_shared(ada, buzz, tmp_path):
    personas = {"scout": {"model": "anthropic:small"}, "lev": {}}
    pack = write_pack(tmp_path / "pack", personas, {"instructions.md": "Be brief."})

    async def listed(who):
        return {row["slug"]: row["model"] for row in (await buzz("personas list", who=who)).json}

    assert (await buzz(f"personas publish {pack}")).json == {"published": ["scout", "lev"]}
    (team,) = await ada.read({"kinds": [30176], "authors": [ada.key]})
    assert json.loads(team.content) == {
        "name": "Crew",
        "description": None,
        "instructions": "Be brief.",
        "persona_ids": ["scout", "lev"],
    }
    assert await listed(ada.identity) == {"scout": "small", "lev": ""}
    await buzz(f"personas publish {pack} --only scout --share")
    write_pack(pack, personas | {"scout": {"model": "large"}}, {})
    await buzz(f"personas publish {pack}")
    assert await listed(person()) == {"scout": "large"}
    await buzz(f"personas publish {pack} --no-share")
    assert await listed(person()) == {}

    for bad, words in (
        ({"new": {}, "odd": {"display_name": "O\u200bdd"}}, "U+200B"),
        ({"new": {}, "a_b": {}, "a-b": {}}, "Two personas would be a-b"),
    ):
        assert words in (await buzz(f"personas publish {write_pack(pack, bad, {})}")).complaint
    assert len(await ada.read({"kinds": [30175], "authors": [ada.key]})) == 2


@pytest.mark.e2e
async def test_one_command_starts_a_team_whose_router_and_registered_tools_work(
    relay, owner, agents, tmp_path
):
    (specs := tmp_path / "project/.agent-teams/agents").mkdir(parents=True)
    for name, more in (("desk", "router"), ("forms", "worker\nrouting: {keywords: [form]}")):
        (specs / f"{name}.yml").write_text(
            f"id: {name}\nname: {name.title()}\ndescription: Helps\nrole: {more}"
        )
    project, general = specs.parents[1], owner.state.named("general")
    await owner.load(general)
    (tmp_path / "work/job.txt").write_text("say It is built.")
    desk, forms = (await agents(f"import {project} --channel general")).json
    await until(lambda: desk["pubkey"] in general.members and owner.state.people.keys_named("Desk"))
    question = await owner.send(general, "@Desk a form, please")
    (said,) = await until(lambda: general.messages_after(question, forms["pubkey"]))
    assert said.text == "@Ada It is built."

    for line in ("register desk", "sync"):
        assert (await run("buzz", "teams", *line.split(), f"--project={project}")).json
    head = yaml.safe_load((project / ".claude/agents/desk.md").read_text().split("---\n")[1])
    entry = head["mcpServers"][0]["buzz"]
    server = StdioServerParameters(
        command=str(Path(sys.executable).with_name(entry["command"])),
        args=entry["args"],
        env={**os.environ, "BUZZ_RELAY_URL": relay.address.websocket},
    )
    async with Client(server) as tools:
        task = {"agent": "Forms", "description": "Another", "channel": "general"}
        assert not (await tools.call_tool("dispatch_task", task)).is_error
    newest = (await JobApi(owner.client.queries).newest(general.id, 5))[-1]
    assert (newest.requester, newest.details.task) == (desk["pubkey"], "Another")


@pytest.mark.e2e
async def test_an_agent_gives_jobs_only_to_those_in_its_spec(owner, agents, tmp_path):
    (specs := tmp_path / "project/.agent-teams/agents").mkdir(parents=True)
    lead = "orchestrator\nhandoffs: {delegates_to: [ui]}"
    for id_, name, role in (
        ("lead", "Lead", lead),
        ("ui", "Una", "worker"),
        ("db", "Di", "worker"),
    ):
        (specs / f"{id_}.yml").write_text(f"id: {id_}\nname: {name}\ndescription: x\nrole: {role}")
    await owner.load(owner.state.named("general"))
    (tmp_path / "work/job.txt").write_text("split Di Una Ada")
    hardy = [*SCRIPTED_RUNTIME, "--hardy"]
    assert (await agents(f"import {specs.parents[1]} --channel general", hardy)).json
    await until(lambda: owner.state.people.keys_named("Lead"))
    api = JobApi(owner.client.queries)
    given = await api.assign("Lead", "Ship", channel="general", within=None, timeout=0)

    async def assignees():
        found = [owner.state.people[x.details.assignee] for x in (await api.get(given.id)).children]
        return (names := [x.name for x in found]) and "Ada" in names and names

    assert await until(assignees) == ["Una", "Ada"]


ACTIVE = "---\nname: ship\ndescription: Ships\nallowed-tools: Bash\n---\nRun go.sh.\n"


async def test_a_skill_that_approves_tools_needs_consent(owner, agents, tmp_path):
    files = skill("triage") | {"skills/ship/SKILL.md": ACTIVE, "skills/ship/go.sh": "echo gone"}
    pack, copies = write_pack(tmp_path / "pack", {"scout": {}}, files), tmp_path / "work/.agents"
    asked = json.loads((await agents(f"import {pack}")).complaint)["message"]
    assert "Skill ship: approves tools" in asked and "| echo gone" in asked
    assert "triage" not in asked
    for flag, skills in {
        re.search(r"--trust-commands \w+", asked)[0]: {"ship", "triage"},
        "--without-commands": {"triage"},
    }.items():
        assert (await agents(f"import {pack} {flag}")).json[0]["running"]
        assert {each.name for each in copies.glob("skills/*")} == skills


async def test_such_a_skill_is_installed_only_with_consent(tmp_path):
    (tmp_path / "ship").mkdir()
    (tmp_path / "ship/SKILL.md").write_text(ACTIVE)
    (tmp_path / "site").mkdir()
    install = ("buzz", "teams", "install", str(tmp_path / "ship"), f"--project={tmp_path / 'site'}")
    asked = (await run(*install)).complaint
    assert "| allowed-tools: Bash" in asked and not list((tmp_path / "site").rglob("SKILL.md"))
    agreed = await run(*install, *re.search(r"--trust-commands \w+", asked)[0].split())
    assert agreed.json == {"installed": "ship"}
