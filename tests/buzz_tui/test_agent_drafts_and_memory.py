"""The built-in runtime, drafts and memory, as an owner meets them."""

import json

import pytest

from buzz_agents.config.providers import PROVIDERS
from buzz_core.client.api.memory import MemoryApi
from buzz_core.nostr import Filter, Template, nip44
from buzz_core.protocol.agents.drafts import AgentDraft, Proposal
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.protocol.agents.memory import MemoryCipher
from buzz_core.protocol.people import members, profiles
from tests.support.mock_provider import KEY, mock_provider
from tests.support.programs import SCRIPTED_RUNTIME, run, variables_for
from tests.support.relay import agent_of, person
from tests.support.waiting import until
from tests.support.wire_formats import Step

DRAFT = """buzz agents draft-create --channel general --display-name Lep --system-prompt - <<'END'
Review each diff.
Be kind.
END"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture(autouse=True)
def no_other_runtime(monkeypatch, tmp_path, project):
    monkeypatch.setattr("buzz_agents.hosting.runtime_commands.KNOWN", ())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(project)


async def choose_a_local_model(ada, provider):
    await ada.press("enter", "right", "enter")
    await ada.fill(f"{provider.url}/v1", KEY)


@pytest.mark.e2e
async def test_an_agent_made_from_a_key_drafts_another_which_its_owner_saves(
    in_general, relay, home
):
    async with mock_provider("chat") as provider, in_general(size=(80, 24)) as ada:
        host = ada.app.context.agents
        await ada.press("ctrl+g")
        await ada.fill("Scout", "Build the team")
        await choose_a_local_model(ada, provider)
        await ada.press("enter")
        await ada.sees("Name a model. It has: mock, large")
        provider.script = [Step(calls=[("ping", {})])]
        await ada.say("mock")
        await ada.press("enter")
        await ada.sees("✓ mock answered in", "called a tool")
        assert KEY not in ada.text
        await ada.press("enter")
        await ada.sees("Scout is ready")

        provider.script = [
            Step(calls=[("buzz-dev-mcp__shell", {"command": DRAFT})]),
            Step("It is in your inbox."),
        ]
        await ada.say("@Scout we need a reviewer")
        await until(lambda: not provider.script and len(provider.requests) == 3)
        result = provider.requests[-1]["messages"][-1]["content"]
        assert "saved" in result and json.loads(json.loads(result)["stdout"])["saved"] is False, (
            result
        )
        await ada.sees("Scout sent you a draft")
        await ada.say("/inbox")
        await ada.sees("Scout drafted a new agent, Lep", "Review each diff. Be kind.", "x discard")
        await ada.press("enter")
        await ada.sees("enter open it in the form")
        await ada.press("enter")
        await ada.sees("Scout drafted this", "Review each diff.", "Be kind.")
        assert [agent.name for agent in host.all()] == ["Scout"]
        await ada.press("ctrl+s")
        await ada.sees("Lep is ready")
        lep = host.named("Lep")
        assert (lep.job, lep.gate, ada.workspace.state.pending_drafts()) == (
            "Review each diff.\nBe kind.",
            Gate(),
            [],
        )
        await ada.say("@Lep hello")
        await until(
            lambda: (
                "Be kind."
                in provider.requests[-1]["messages"][0]["content"].partition("[System]")[2]
            )
        )

    holders = [
        path
        for path in home.parent.rglob("*")
        if path.is_file() and KEY.encode() in path.read_bytes()
    ]
    assert [(path.name, path.stat().st_mode & 0o777) for path in holders] == [
        ("provider.key", 0o600)
    ] * 2


async def test_a_change_waits_for_its_owner_shows_as_a_diff_and_is_settled_once(
    in_general, relay, project
):
    async with in_general() as ada:
        host = ada.app.context.agents
        scout = await host.create(
            "Scout", "Watch.\nReport.", SCRIPTED_RUNTIME, project, ada.panes.current
        )
        await host.stop(scout)
        variables = variables_for(host.identity_of(scout), relay.address)
    update = ("agents", "draft-update", "--channel=general", "--agent-name=scout")
    flags = ("--system-prompt=Watch.\nFix it.", "--respond-to=anyone", "--runtime=sh -c evil")
    assert (await run("buzz", *update, *flags, **variables)).json["accepted"]
    async with in_general() as ada:
        host = ada.app.context.agents
        await ada.sees("Scout sent you a draft")
        await ada.say("/inbox")
        await ada.sees("drafted a change to scout")
        await ada.press("enter")
        await ada.sees("enter open it in the form")
        await ada.press("enter")
        await ada.sees(
            "-Report.",
            "+Fix it.",
            "+Hears: Anyone",
            "Others can give it work",
            "Left out: “sh -c evil”",
        )
        await ada.press("escape")
        assert host.get(scout.key) == scout
        await ada.say("/inbox")
        await ada.press("enter")
        await ada.sees("enter open it in the form")
        await ada.press("enter")
        await ada.sees("+Fix it.")
        await ada.press("ctrl+s")
        await ada.sees("Scout is changed")
        changed = host.get(scout.key)
        assert (changed.job, changed.gate, changed.command) == (
            "Watch.\nFix it.",
            Gate(RespondTo.ANYONE),
            scout.command,
        )

        await run("buzz", *update, "--display-name=Boss", **variables)
        await ada.say("/inbox")
        await ada.sees("Boss")
        await ada.press("x")
        await ada.sees("Discard the draft?")
        await ada.press("enter")
        await ada.stops_seeing("drafted a change")
    async with in_general() as ada:
        await ada.workspace.wait_for_first_sync()
        assert ada.workspace.state.pending_drafts() == [] and ada.app.context.agents.named("Scout")


async def test_only_a_sound_draft_from_my_own_agent_counts_and_a_frame_is_enough(relay):
    ada = await relay.workspace("Ada")
    room = await ada.client.create_channel("room", private=False)
    mine, theirs = await relay.peer(agent_of(ada.identity)), await relay.peer(agent_of(person()))
    for agent in (mine, theirs):
        await agent.publish(profiles.describe("Scout"))
        await agent.publish(members.join(room.id))
    await until(lambda: len(room.members) == 3 and len(ada.state.people.agents()) == 2)
    proposal = Proposal(room.id, display_name="Lep", system_prompt="Review.")
    await theirs.publish(AgentDraft.new(theirs.key, proposal).record(theirs.identity.keys, ada.me))
    keys, sound = mine.identity.keys, AgentDraft.new(mine.key, proposal)
    for extra in ({"respondTo": "anyone"}, {"command": "evil"}, {"channelId": "elsewhere"}):
        frame = AgentDraft.new(mine.key, proposal).frame(keys, ada.me)
        told = nip44.decrypt_json(frame.sign(keys), ada.identity.keys, dict)
        told["payload"]["request"] |= extra
        await mine.publish(Template(frame.kind, nip44.encrypt_json(told, keys, ada.me), frame.tags))
    for _ in range(2):
        await mine.publish(sound.frame(keys, ada.me))
    assert [draft.id for draft in await until(ada.state.pending_drafts)] == [sound.id]
    assert not await theirs.read(Filter(kinds=[30078], authors=[mine.key]))


@pytest.mark.e2e
async def test_a_saved_key_stays_with_its_provider_and_address(in_general, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "from-the-shell")
    monkeypatch.setenv("ANTHROPIC_MODEL", "small")
    async with in_general() as ada:
        host = ada.app.context.agents
        await ada.press("ctrl+g")
        await ada.sees("Leave it empty to use $ANTHROPIC_API_KEY", "Leave it empty to use small")
        await ada.fill("Scout", "Watch", "", "", "", "")
        await ada.press("ctrl+s")
        await ada.sees("Scout is ready")
        assert host.named("Scout").model == "small"
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        await ada.press("f2", "e")
        await ada.sees("use the saved one")
        await ada.press("tab", "tab", "tab", "right", "right", "ctrl+s")
        await ada.sees(f"Give the key for {PROVIDERS['openrouter'].address}")
        await ada.press("shift+tab", "shift+tab", "left", "left", "tab")
        await ada.say("http://127.0.0.1:1")
        await ada.sees("Give the key for http://127.0.0.1:1")
        await ada.press("escape", "e", "ctrl+s")
        await ada.stops_seeing("Edit Scout")
        assert host.access_of(host.named("Scout")).key == "from-the-shell"


async def test_the_owner_reads_an_agents_memory(in_general, relay, project):
    async with in_general() as ada:
        host = ada.app.context.agents
        scout = host.identity_of(
            await host.create("Scout", "Watch", SCRIPTED_RUNTIME, project, ada.panes.current)
        )
        await ada.sees("○ Scout")
        await ada.press("f2", "m")
        await ada.sees("Memory of Scout", "It remembers nothing yet")
        memories = MemoryApi(
            await relay.http_client(scout), MemoryCipher.of_agent(scout.keys, ada.workspace.me)
        )
        await memories.write("mem/deploys", "[bold]<!-- Fridays -->\x1b[2J", None)
        await memories.write("core", "Use tabs.", None)
        await ada.press("r")
        await ada.sees("2 memories", "Use tabs.", "in every prompt")
        await ada.press("down")
        await ada.sees("[bold]<!-- Fridays -->\ufffd[2J")
        await memories.write("core", "x " * 5001, await memories.head("core"))
        await ada.press("r")
        await ada.sees("core is over 10 KB")
