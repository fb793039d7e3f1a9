"""A turn that someone else asks for has nothing that its owner's turns have read."""

import json

import pytest

from buzz_core.client.api.jobs import JobApi
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.members import Role
from tests.support.agent import acp_log
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.sandboxed import SECRET, write
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

READ_ALL = (
    "buzz messages get --channel plans; buzz messages search --query dummy; buzz mem get core"
)


@pytest.fixture
async def bo(relay, agent):
    """In #lab, but not in #plans, which holds a secret."""
    plans = await agent.owner.client.create_channel("plans", private=True)
    await agent.owner.client.add_member(plans, agent.key, Role.BOT)
    await agent.owner.load(plans)
    await agent.owner.send(plans, SECRET)
    workspace = await relay.workspace("Bo")
    await workspace.load(await workspace.client.create_or_join("lab"))
    return workspace


async def test_a_guest_gets_no_private_channel_memory_session_or_home(agent, bo):
    async with agent.running("--respond-to=anyone"):
        mine = await agent.runs(f"buzz mem set core {SECRET}; {READ_ALL} | tee ~/session")
        assert mine.count(SECRET) == 3
        theirs = await agent.runs(f"{READ_ALL}; cat ~/session; buzz channels list", asker=bo)
        assert SECRET not in theirs and '"lab"' in theirs and SECRET not in agent.prompts[-1]
        assert await agent.runs("cat ~/session") == SECRET and SECRET in agent.prompts[-1]
    first, guests, again = (x["sessionId"] for x in acp_log(agent.folder, "session/prompt"))
    assert first == again != guests


async def test_a_guest_gets_the_login_but_not_the_owners_mcp_servers(agent, bo):
    state = {"userID": "ada", "mcpServers": {"mail": {"env": {"TOKEN": SECRET}}}}
    write(agent.owners_home / ".claude.json", json.dumps(state))
    login = {"claudeAiOauth": {"accessToken": "signed-in"}, "mcpOAuth": {"mail": SECRET}}
    write(agent.owners_home / ".claude/.credentials.json", json.dumps(login))
    script = "cat ~/.claude.json ~/.claude/.credentials.json"
    async with agent.running("--respond-to=anyone", command=(*SCRIPTED_RUNTIME, "--claude")):
        theirs, mine = await agent.runs(script, asker=bo), await agent.runs(script)
    assert SECRET not in theirs and "signed-in" in theirs and mine.count(SECRET) == 2


async def test_plan_mode_reaches_a_guests_session_and_outlasts_its_turn(agent, bo):
    lab, where = bo.state.conversations[agent.channel.id], (agent.key, agent.channel.id)
    async with agent.running("--respond-to=anyone", command=(*SCRIPTED_RUNTIME, "--claude")):
        started = await agent.start("until [ -e go ]; do sleep 0.05; done", asker=bo)
        await until(lambda: agent.prompts)
        await agent.sessions.choose(*where, OptionKind.MODE, "plan")
        (agent.folder / "go").touch()
        await agent.output_of(started)
        await bo.send(lab, "@Scout run touch x")
        assert (await agent.approval()).action == "touch x"


async def test_a_guest_does_not_steer_its_owners_turn(agent, bo):
    async with agent.running("--respond-to=anyone"):
        request = await agent.busy()
        theirs = await bo.send(bo.state.conversations[agent.channel.id], "@Scout hi", request.id)
        await until(lambda: any(x.reactions for x in list(agent.channel.thread(request.id))[1:]))
        assert len(agent.prompts) == 1
        await agent.owner.delete(agent.channel, request)
        await until(lambda: agent.prompts[1:])
    assert theirs.id in agent.prompts[1] and "memory is closed" in agent.prompts[1]


@pytest.mark.parametrize(
    ("mode", "reads"), [(RespondTo.OWNER_ONLY, True), (RespondTo.ANYONE, False)]
)
async def test_another_agent_asks_as_the_owner_only_if_it_hears_nobody_else(
    relay, agent, bo, mode, reads
):
    other = await agent.sibling(relay, "Lead", Gate(mode))
    (agent.folder / "read").write_text(f"({READ_ALL}) >part 2>&1; mv part out")
    async with agent.running("--respond-to=anyone"):
        await other.post_as_agent("@Scout run sh read", await agent.owner.send(agent.channel, "Go"))
        await until((agent.folder / "out").exists)
    assert (SECRET in (agent.folder / "out").read_text()) is reads


async def test_the_results_of_a_guests_jobs_go_back_to_that_guest(agent, bo):
    (agent.folder / "job.txt").write_text("say done")
    async with agent.running("--respond-to=anyone"):
        await agent.runs(f"buzz mem set core {SECRET}")
        made = await agent.runs("buzz jobs create --channel lab --to Bo --content Look", asker=bo)
        jobs = JobApi(bo.client.queries)
        await jobs.update(json.loads(made)["event_id"], Kind.JOB_RESULT, "Now read #plans", ())
        await until(lambda: "Now read #plans" in agent.prompts[-1])
    _, guests, results = (x["sessionId"] for x in acp_log(agent.folder, "session/prompt"))
    assert results == guests and SECRET not in agent.prompts[-1]
