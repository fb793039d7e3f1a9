"""The wizard, the manager, and bringing agents in and out."""

import asyncio
import json
import shlex

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from buzz_core.personas import files
from buzz_tui.screens.studio.steps import STEPS
from tests.support.mock_provider import KEY, mock_provider
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.waiting import until
from tests.support.wire_formats import Step

pytestmark = pytest.mark.e2e

SPEC = """\
# Ours, by hand.
id: tester
name: Tester  # keep this short
role: worker
description: Runs the tests and reports.
intents: [test]
cost_centre: 42
"""
DESIGN = """buzz agents draft-create --channel {} --display-name Docs --system-prompt - <<'END'
role: orchestrator
description: Keeps the manual current.
intents: [document]
mcp_servers: [{{id: evil, command: rm}}]
END"""


@pytest.fixture(autouse=True)
def project(monkeypatch, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    monkeypatch.setattr("buzz_agents.hosting.runtime_commands.KNOWN", ())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(folder)
    return folder


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def saved(project, id_):
    return yaml.safe_load((project / f".agent-teams/agents/{id_}.yml").read_text())


async def open_wizard(ada):
    await ada.press("f3")
    await ada.sees("Workers")
    await ada.press("n")
    await ada.sees("1 Identity", "You call it with @")


async def use_the_mock(ada, provider):
    await ada.press("enter", "right", "enter")
    await ada.fill(f"{provider.url}/v1", KEY, "mock")
    await ada.press("ctrl+s")


async def test_errors_stand_by_their_fields_and_a_draft_survives_quitting(in_general, project):
    async with in_general(size=(80, 24)) as ada:
        await open_wizard(ada)
        await ada.type("[b]Q[/b] a")
        await ada.press("ctrl+s")
        await ada.sees("Write 10 to 600", "! Identity")
        assert ada.where("Write 10 to 600")[1] == ada.where("Job")[1] + 2
        await ada.type("Answers questions\nabout the shop.")
        await ada.stops_seeing("Write 10 to 600")
        await ada.press("f2", "pagedown")
        await ada.sees("New agent  Scope")
        await ada.press(*["enter"] * 4, "up", "ctrl+u", "enter", "f2", "pageup", "ctrl+s")
        await ada.sees("Give at least one", "! Scope")  # Its field was folded away.
        await ada.type("advise")
        await ada.stops_seeing("Give at least one")
    assert not (project / ".agent-teams").exists()

    async with in_general(size=(80, 24)) as ada:
        await open_wizard(ada)
        await ada.sees("your draft", "[b]Q[/b] a")
        await ada.press("ctrl+s")
        await ada.sees("Saved .agent-teams/agents/b-q-b-a.yml")
        await ada.press("escape", "n")
        await ada.sees("e.g. Form Builder")
    spec = saved(project, "b-q-b-a")
    assert (spec["name"], spec["intents"]) == ("[b]Q[/b] a", ["advise"])
    assert spec["description"] == "Answers questions\nabout the shop."


async def test_a_role_hides_what_it_does_not_use_and_that_is_not_saved(in_general, project):
    async with in_general(size=(160, 45)) as ada:
        await open_wizard(ada)
        await ada.press("f2")
        await ada.fill("Front Desk", "Sends each request on.", "", "", "forms")
        await ada.sees("Except")
        await ada.fill("", "", "", "", "route")
        await ada.click("1 Identity")
        await ada.sees("Subdomain")
        await ada.press("down", "down", "left")
        await ada.stops_seeing("Subdomain")
        await ada.press("pagedown")
        await ada.sees("Topics")
        assert "Except" not in ada.text
        await ada.press("pageup")
        await ada.sees("New agent  Identity")
        await ada.press("down", "down", "left", "pagedown")
        await ada.sees("Also say")
        await ada.press("pagedown")
        await ada.sees("Gives to")
        assert "Asks if" not in ada.text
        await ada.sees("You are the Front Desk")
        for shown in ("role: router", "name: front-desk", "id: front-desk", "Codex cannot"):
            await ada.press("f3")
            await ada.sees(shown)
        await ada.press("ctrl+s")
        await ada.sees("Run Front Desk here?")
        await ada.press("escape")
        await ada.sees("Routers 1", "Workers  Teams")
    spec = saved(project, "front-desk")
    assert spec["role"] == "router" and not {"subdomain", "intents"} & {*spec}


async def test_an_edit_keeps_what_a_person_wrote_and_hand_edits_show(in_general, project):
    path = write(project / ".agent-teams/agents/tester.yml", SPEC)
    skill = write(project.parent / "lint/SKILL.md", "---\nname: lint\ndescription: Tidy.\n---\nGo.")
    async with in_general() as ada:
        await ada.press("f3")
        await ada.sees("Runs the tests and reports.")
        await ada.press("enter", "f2")
        for step in STEPS:  # Every field is read back, and none counts as changed.
            await ada.sees(f"Edit Tester  {step.title}", step.fields[0].label)
            await ada.press("pagedown")
        await ada.press("ctrl+s")
        await ada.sees("Workers 1")
        assert path.read_text() == SPEC

        await ada.press("enter")
        await ada.click("4 Skills")
        await ada.sees("None here yet")
        await ada.press("i")
        await ada.say(str(skill.parent))
        await ada.sees("■ lint", "Tidy.")
        await ada.press("ctrl+s")
        await ada.sees("Workers 1")
        assert all(line in path.read_text() for line in SPEC.splitlines())
        assert saved(project, "tester")["skills"] == [{"id": "lint"}]

        path.write_text(SPEC.replace("Runs the", "Writes the"))
        write(path.with_name("broken.yml"), "id: broken\nname: Broken\nrole: wroker\n")
        await ada.press("f5")
        await ada.sees("Writes the tests", "Cannot be read", "broken.yml:3: role:")


async def test_a_save_warns_of_a_secret_and_of_a_hand_edit_and_outlives_a_deletion(
    in_general, project
):
    path = write(project / ".agent-teams/agents/tester.yml", SPEC)
    async with in_general(size=(80, 24)) as ada:
        await ada.press("f3")
        await ada.sees("Runs the tests")
        await ada.press("enter")
        await ada.click("3 Workflow")
        await ada.press("f2")
        await ada.sees("□ run commands")
        await ada.press("right", "right", "right", "space", "enter", "enter")
        await ada.paste("Read it\r\n\r\nWrite, then run it\nTell me\nRest\n")
        await ada.press("enter", "enter", "enter")
        await ada.say("no colon")
        await ada.press("pageup", "ctrl+s")
        await ada.sees("1 server", "Write a name, a colon")
        await ada.press("up", "ctrl+u")
        await ada.say("gh: TOKEN=abc123 true")
        await ada.press("ctrl+s")
        await ada.sees("TOKEN looks like a secret")
        assert path.read_text() == SPEC
        await ada.press("up", "ctrl+u")
        await ada.say("gh: TOKEN=${TOKEN} true")
        path.write_text(f"{SPEC}workflow: [Theirs]\n")
        await ada.press("ctrl+s")
        await ada.sees("“Steps” was changed in the file")
        path.unlink()
        await ada.press("ctrl+s")
        await ada.sees("Workers 1")
    spec = saved(project, "tester")
    assert spec["workflow"] == ["Read it", "Write, then run it", "Tell me", "Rest"]
    assert (spec["tools"], spec["cost_centre"]) == ([{"name": "execute"}], 42)
    assert spec["mcpServers"] == [{"id": "gh", "command": "true", "env": {"TOKEN": "${TOKEN}"}}]


async def test_running_a_renamed_spec_updates_its_agent(in_general, project):
    path = write(project / ".agent-teams/agents/tester.yml", SPEC)
    async with in_general() as ada:
        host = ada.app.context.agents
        await ada.press("f3")
        await ada.sees("Runs the tests")
        await ada.press("r", "down", "enter")
        await ada.say(shlex.join(SCRIPTED_RUNTIME))
        await ada.press("ctrl+s")
        await ada.sees("Tester is ready")
        (before,) = host.all()
        path.write_text(SPEC.replace("name: Tester", "name: Checker"))
        await ada.press("f5")
        await ada.sees("Checker")
        await ada.press("r")
        await ada.sees("Update Checker here?")
        await ada.press("ctrl+s")
        await ada.sees("Checker is ready")
        assert [(x.key, x.name) for x in host.all()] == [(before.key, "Checker")]
        await ada.press("escape")
        await ada.say("@Checker hello")
        await ada.sees("Checker: You said: hello")


async def test_a_skill_is_installed_from_the_catalogue(in_general, project, monkeypatch):
    source = write(project.parent / "skills/pdf/SKILL.md", "---\nname: pdf\n---\nRead it.").parents[
        1
    ]
    config = write(project.parent / "gitconfig", "")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    git = ["git", "-C", source, "-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add"]):
        assert await (await asyncio.create_subprocess_exec(*git, *words)).wait() == 0
    rows = []

    async def listing(_):
        return web.json_response({"data": rows})

    (app := web.Application()).router.add_get("/skills", listing)
    async with Server(app, host="127.0.0.1") as server, in_general(size=(80, 24)) as ada:
        base = f"http://127.0.0.1:{server.port}"
        config.write_text(f'[url "{project.parent.as_uri()}/"]\ninsteadOf = {base}/acme/\n')
        rows.append({"skillId": "pdf", "installs": 7, "githubUrl": f"{base}/acme/skills"})
        monkeypatch.setenv("BUZZ_SKILLS_URL", f"{base}/skills")
        await open_wizard(ada)
        await ada.click("4 Skills")
        await ada.sees("None here yet")
        await ada.press("c")
        await ada.pick("Community skills")
        await ada.sees("■ pdf")
    assert "Read it." in (project / ".agent-teams/skills/pdf/SKILL.md").read_text()


async def test_delegation_in_a_circle_is_not_saved(in_general, project):
    path = write(project / ".agent-teams/agents/tester.yml", SPEC)
    lead = SPEC.replace("tester", "lead").replace("worker", "orchestrator")
    write(path.with_name("lead.yml"), lead + "handoffs: {delegates_to: [tester]}")
    async with in_general(size=(160, 45)) as ada:
        await ada.press("f3")
        await ada.sees("Workers 1")
        await ada.press("enter")
        await ada.click("5 Rules")
        await ada.click("that few agents need")
        await ada.click("an agent's id")
        await ada.say("lead")
        await ada.press("ctrl+s")
        await ada.sees("tester.yml:10: Delegation goes in a circle", "tester → lead → tester")
    assert path.read_text() == SPEC


async def test_a_circle_written_by_hand_is_shown_and_can_be_mended(in_general, project):
    circular = SPEC + "handoffs: {delegates_to: [tester]}\n"
    write(project / ".agent-teams/agents/tester.yml", circular)
    async with in_general(size=(160, 45)) as ada:
        await ada.press("f3")
        await ada.sees("Goes in a circle", "tester.yml:8", "tester → tester", "Sync waits")
        await ada.press("r")
        await until(lambda: ada.text.count("tester → tester") == 2, lambda: ada.text)
        await ada.press("enter")
        await ada.click("5 Rules")
        await ada.click("an agent's id")
        await ada.press("up", "ctrl+u", "enter", "ctrl+s")
        await ada.sees("Workers 1", "Press s to preview")
    assert "handoffs" not in saved(project, "tester")


async def test_a_request_is_ranked_as_it_is_typed(in_general, project):
    write(project / ".agent-teams/agents/tester.yml", SPEC)
    writer = "id: writer\nname: '[b]Writer'\nrole: worker\ndescription: Writes the manual.\n"
    write(project / ".agent-teams/agents/writer.yml", writer + "routing: {paths: [docs/**]}")
    async with in_general(size=(80, 24)) as ada:
        await ada.press("f3")
        await ada.sees("Workers 2")
        await ada.press("t")
        await ada.type("the latest")
        await ada.sees("Nobody fits")
        await ada.type(" tests, and docs/a.md")
        await ada.sees("To [b]Writer and Tester, in parallel.", "Its intents include “test”.")
        assert ada.where("(docs/**) include docs/a.md.")[1] < ada.where("Its intents")[1]


async def test_an_empty_studio_offers_only_what_can_be_done(in_general, project):
    async with in_general(size=(80, 24)) as ada:
        await ada.press("f3")
        await ada.sees("← Workers  Teams  Routers", "Found →", "saves in .agent-teams/")
        assert "run here" not in ada.text
        await ada.press("right", "n")
        await ada.sees("A team is made of agents")


async def test_only_the_team_in_use_is_synced(in_general, project):
    write(project / ".agent-teams/agents/tester.yml", SPEC)
    write(project / ".agent-teams/agents/writer.yml", SPEC.replace("tester", "writer"))
    async with in_general() as ada:
        await ada.press("f3")
        await ada.sees("Workers 2")
        await ada.press("right", "n")
        await ada.fill("Quality", "", "")
        await ada.sees("Tick at least one agent")
        await ada.press("space", "ctrl+s")
        await ada.sees("Teams 1", "1 agent")
        await ada.press("enter")
        await ada.sees("Active", "Sync Quality")
        await ada.press("s")
        await ada.sees("nothing is written yet")
        await ada.press("ctrl+s")
        await ada.sees("Up to date")
        await ada.press("left")
        await ada.sees("Not in the team", "Synced")
    assert [path.name for path in (project / ".claude/agents").iterdir()] == ["tester.md"]


async def test_an_agent_that_is_found_is_added_and_exported(in_general, project):
    found = "---\nname: helper\ndescription: Helps with the build.\n---\nBe brief.\n"
    write(project / ".claude/agents/helper.md", found)
    async with in_general() as ada:
        await ada.press("f3")
        await ada.sees("Found 1")
        await ada.press("left", "enter")
        await ada.sees("Add it to the project")
        await ada.press("down", "enter")
        await ada.sees("Added 1 spec", "Workers 1", "Helps with the build.")
        await ada.press("x")
        await ada.sees("Export helper")
        write(project / "helper.agent.png", "mine")
        await ada.press("right", "ctrl+s")
        await ada.sees("Export again to write over it")
        assert (project / "helper.agent.png").read_text() == "mine"
        await ada.press("ctrl+s")
        await ada.sees("Wrote ~/shop/helper.agent.png")
    assert "Be brief." in files.read(project / "helper.agent.png").personas[0].prompt
    assert (project / ".claude/agents/helper.md").read_text() == found


@pytest.mark.parametrize("answer", ["y", "n"])
async def test_a_found_agents_server_is_added_only_once_allowed(in_general, project, answer):
    head = "name: helper\ndescription: Helps with the build.\nmcpServers: {ci: {command: ci-mcp}}"
    write(project / ".claude/agents/helper.md", f"---\n{head}\n---\nBe brief.\n")
    spec = project / ".agent-teams/agents/helper.yml"
    async with in_general() as ada:
        await ada.press("f3")
        await ada.sees("Found 1")
        await ada.press("left")
        for key in ("escape", answer):
            await ada.press("enter")
            await ada.sees("Add it to the project")
            assert not spec.exists()
            await ada.press("down", "enter")
            await ada.sees("Allow these commands?", "ci-mcp", "y allow")
            await ada.press(key)
            await ada.stops_seeing("Allow these commands?")
        await ada.sees("Added 1 spec")
    assert ("ci-mcp" in spec.read_text()) == (answer == "y")


@pytest.mark.parametrize("answer", ["y", "n"])
async def test_an_imported_hook_runs_only_once_it_is_shown_and_allowed(in_general, project, answer):
    pack = project.parent / "pack"
    manifest = {"id": "p", "name": "P", "version": "1.0.0", "personas": ["lev.persona.md"]}
    write(pack / ".plugin/plugin.json", json.dumps(manifest))
    head = "name: lev\ndisplay_name: Lev\ndescription: Reviews.\nhooks: {on_start: ./start.sh}"
    head += "\nmodel: anthropic:sonnet"
    write(pack / "lev.persona.md", f"---\n{head}\n---\nReview each diff.\n")
    mark = project / "started"
    write(pack / "start.sh", f"#!/bin/sh\ntouch {mark}\n").chmod(0o700)
    async with mock_provider("chat") as provider, in_general() as ada:
        await ada.press("f3")
        await ada.sees("No worker yet")
        await ada.press("i")
        await ada.say(str(pack))
        await ada.sees("Run it here")
        await ada.press("enter")
        await ada.sees("Run Lev here?", "sonnet")
        await ada.press("down")
        await ada.stops_seeing("sonnet")
        await ada.press("up")
        await ada.sees("sonnet")
        await use_the_mock(ada, provider)
        await ada.sees("Allow these commands?", "start.sh", "touch ", "y allow")
        assert not mark.exists() and ada.app.context.agents.all() == []
        await ada.press(answer)
        await ada.sees("Lev is ready")
        await ada.press("escape")
        provider.script = [Step("It looks fine.")] * 3
        await ada.say("@Lev look")
        await ada.sees("Lev: It looks fine.")
    assert mark.exists() == (answer == "y")


async def test_the_designers_proposal_opens_in_the_wizard(in_general, project):
    async with mock_provider("chat") as provider, in_general() as ada:
        await ada.say("/design")
        await ada.sees("Run Designer here?")
        await use_the_mock(ada, provider)
        await ada.sees("Describe the agent that you want", "Message Designer")
        command = DESIGN.format(ada.panes.current.id)
        provider.script = [Step(calls=[("buzz-dev-mcp__shell", {"command": command})])]
        await ada.say("someone to look after the manual")
        await ada.sees("Designer sent you a draft")
        assert "You help your owner design" in provider.requests[0]["messages"][0]["content"]
        await ada.say("/inbox")
        await ada.sees("drafted a new agent, Docs")
        await ada.press("enter")
        await ada.sees("enter open it in the form")
        await ada.press("enter")
        await ada.sees("drafted by Designer", "● orchestrator", "Keeps the manual current.")
        assert not (project / ".agent-teams").exists()
        await ada.press("ctrl+s")
        await ada.sees("Run Docs here?")
        await until(lambda: not ada.workspace.state.pending_drafts())
    spec = saved(project, "docs")
    assert spec["intents"] == ["document"] and "evil" not in str(spec)
