"""A router, workers and an aggregator as real processes. Only their models are scripted."""

import sys
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

import pytest
from mcp import Client, StdioServerParameters

from buzz_core.client.api.jobs import JobApi
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.protocol.agents.jobs import JobRequest, JobState
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.relay_info import JOBS
from tests.support.agent import Scout, acp_messages
from tests.support.programs import run, variables_for
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

SPECS = {
    "Router": "role: router",
    "Ui": "role: worker\ndomain: frontend\nrouting: {keywords: [form]}",
    "Api": "role: worker\ndomain: backend\nrouting: {keywords: [webhook]}",
    "Joiner": "role: aggregator",
}
BOTH = "add a form and a webhook"


@pytest.fixture
async def scout(relay, tmp_path):
    return await Scout.enrol(relay, tmp_path / "work")


@pytest.fixture
def team(relay, scout, tmp_path):
    (specs := tmp_path / "project/.agent-teams/agents").mkdir(parents=True)
    for name, more in SPECS.items():
        head = f"id: {name.lower()}\nname: {name}\ndescription: Does its part\n"
        (specs / f"{name.lower()}.yml").write_text(head + more)

    @asynccontextmanager
    async def running(gates=None, flags=(), **scripts):
        agents = {}
        async with AsyncExitStack() as stack:
            for name, script in scripts.items():
                gate = (gates or {}).get(name, Gate())
                agent = agents[name] = await scout.sibling(relay, name, gate)
                (agent.folder / "job.txt").write_text(script)
                own = [f"--route-team={tmp_path / 'project'}"] * (name == "Router")
                own.append(f"--respond-to={gate.mode}")
                agent.process = await stack.enter_async_context(agent.running(*own, *flags))
            yield agents

    return running


async def tree(scout):
    roots = await JobApi(scout.owner.client.queries).newest(scout.channel.id, 50)
    names = scout.owner.state.people
    return [(n, names[x.details.assignee].name, x) for root in roots for n, x in root.walk()]


async def states_become(scout, *wanted):
    found = []

    async def are_so():
        found[:] = sorted((n, name, job.state) for n, name, job in await tree(scout))
        return found == sorted(wanted)

    await until(are_so, lambda: f"{found}")


def answers_to(scout, question):
    said = [post.message for post in scout.channel.thread(question.root)][1:]
    return [each for each in said if not each.is_notice]


@pytest.mark.needs(JOBS)
async def test_one_message_runs_two_workers_and_one_answer_names_their_conflict(scout, team):
    scripts = {"Ui": "say Made it.\nFiles: `a.ts`, shared.py", "Api": "say Ok.\nFiles: ./shared.py"}
    async with team(Router="", Joiner="say All done.", **scripts) as agents:
        router = agents["Router"]
        question = await router.ask(BOTH)
        (answer,) = await until(lambda: answers_to(scout, question))
        await states_become(scout, *((0, name, JobState.DONE) for name in ("Ui", "Api", "Joiner")))
        assert answer.author == agents["Joiner"].key and answer.mentions == (scout.owner.me,)
        clash = "Possible conflict: Api and Ui each report a change to shared.py."
        assert answer.text == f"@Ada All done.\n\n{clash}"
        assert (await router.words(question, 1))[0].splitlines() == [
            "To Api and Ui, in parallel.",
            "- Api: Its topics include “webhook”.",
            "- Ui: Its topics include “form”.",
        ]
        (joining,) = agents["Joiner"].prompts
        assert "Result from Ui:" in joining and "Result from Api:" in joining
        assert BOTH in agents["Ui"].prompts[0]
        assert [job.spend.cost for _, _, job in await tree(scout)] == [0.25] * 3

        alone = await router.ask("only the form")
        (direct,) = await until(lambda: answers_to(scout, alone))
        assert direct.author == agents["Ui"].key and direct.text.startswith("@Ada Made it.")
        assert "Nobody fits" in (await router.words(await router.ask("lunch"), 1))[0]
        assert router.prompts == [] and len(answers_to(scout, question)) == 1
    as_ada = variables_for(scout.owner.identity, scout.owner.relay)
    feed = (await run("buzz", "feed", "get", "--types=agent_activity", **as_ada)).json
    assert {43001, 43004} <= {row["kind"] for row in feed}


@pytest.mark.needs(JOBS)
async def test_a_job_reports_what_it_spent_however_it_ends(scout, team):
    async with team(flags=["--permission-mode=bypass-permissions"], Ui="waste No key") as agents:
        asked = JobRequest(channel=scout.channel.id, assignee=agents["Ui"].key, task="Go")
        await scout.owner.client.publish(asked.template())
        await states_become(scout, (0, "Ui", JobState.FAILED))
        ((_, _, job),) = await tree(scout)
        assert job.spend.cost == 0.5 * len(agents["Ui"].prompts) > 0

        api = JobApi(scout.owner.client.queries)

        given = scout.owner.identity.sign(replace(asked, task="Again").template())
        (agents["Ui"].folder / "job.txt").write_text(
            f"run buzz jobs complete {given.id} --content A"
        )
        await scout.owner.client.sync.send(given)

        async def has_spent():
            return (job := await api.get(given.id)).spend.cost and job

        assert (await until(has_spent)).final_text == "A"


@pytest.mark.needs(JOBS)
async def test_a_worker_that_is_killed_fails_its_job_and_is_reported_missing(scout, team):
    scripts = {"Router": "", "Joiner": "say Half done.", "Ui": "say Made it.", "Api": "hang"}
    async with team(flags=["--job-timeout=6"], **scripts) as agents:
        question = await agents["Router"].ask(BOTH)
        await until(lambda: agents["Api"].prompts)

        async def has_outlived_its_timeout():
            return any(job.updates[4:] for _, name, job in await tree(scout) if name == "Api")

        await until(has_outlived_its_timeout)
        await states_become(scout, (0, "Api", JobState.WORKING), (0, "Ui", JobState.DONE))
        agents["Api"].process.kill()
        (answer,) = await until(lambda: answers_to(scout, question))
    assert "Missing: the job of Api is failed. It said nothing for 6 seconds" in answer.text


@pytest.mark.needs(JOBS)
async def test_an_orchestrator_splits_waits_and_is_cancelled_with_its_children(scout, team):
    as_ada = variables_for(scout.owner.identity, scout.owner.relay)

    async def jobs(*words):
        return (await run("buzz", "jobs", *words, **as_ada)).json

    async with team(Lead="split Ui Api", Ui="say Made it.", Api="fail no key") as agents:
        first = (await jobs("create", "--channel=lab", "--to=Lead", "--content=Ship it"))["job"]
        ended = [(0, "Lead", JobState.DONE), (1, "Ui", JobState.DONE), (1, "Api", JobState.FAILED)]
        await states_become(scout, *ended)
        result = (await jobs("get", first))[0]["result"]
        assert "Made it." in result and "Missing: the job of Api is failed" in result
        assert len(agents["Lead"].prompts) == 2 and "Your job: Ship it" in agents["Lead"].prompts[1]

        for name in ("Ui", "Api"):
            (agents[name].folder / "job.txt").write_text("hang")
        second = (await jobs("create", "--channel=lab", "--to=Lead", "--content=Again"))["job"]
        await until(lambda: agents["Ui"].prompts[1:] and agents["Api"].prompts[1:])
        assert len(await jobs("list", "--channel=lab", "--open")) == 3
        await jobs("cancel", second)
        assert [row["state"] for row in await jobs("get", second)] == ["cancelled"] * 3
        for name in ("Ui", "Api"):
            await until(lambda name=name: acp_messages(agents[name].folder, "session/cancel"))


@pytest.mark.needs(JOBS)
async def test_a_stranger_reaches_no_owner_only_agent_by_a_router_or_a_job(relay, scout, team):
    bo = await relay.workspace("Bo")
    await bo.load(lab := await bo.client.create_or_join("lab"))
    gates = {"Router": Gate(RespondTo.ANYONE)}
    async with team(gates, Router="", Ui="say Made it.") as agents:
        await until(lambda: bo.state.people[agents["Router"].key].name == "Router")
        await until(lambda: agents["Router"].key in lab.members)
        question = await bo.send(lab, "@Router the form")
        (answer,) = await until(lambda: answers_to(scout, question))
        assert answer.mentions == (bo.me,) and "I answer only my owner, Ada" in answer.text
        await JobApi(bo.client.queries).assign(
            "Ui", "the form", channel="lab", within=None, timeout=0
        )
        await states_become(scout, *[(0, "Ui", JobState.FAILED)] * 2)
        assert agents["Ui"].prompts == []


@pytest.mark.needs(JOBS)
async def test_jobs_wait_out_a_restart_and_count_toward_the_chain_limit(relay, scout):
    giver = await scout.sibling(relay, "Job Giver", Gate())
    (scout.folder / "job.txt").write_text("say Done.")
    async with scout.running():
        pass
    (key_file := giver.folder / "key").write_text(giver.identity.keys.nsec)
    key_file.chmod(0o600)
    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", "buzz_agents.tools.posting"],
        env=variables_for(giver.identity, relay.address) | {"BUZZ_PRIVATE_KEY_FILE": str(key_file)},
    )
    async with Client(server) as tools:
        for _ in range(2):
            task = {"agent": "Scout", "description": "Count", "channel": "lab"}
            assert not (await tools.call_tool("dispatch_task", task)).is_error
        async with scout.running("--max-agent-turns=1"):
            await states_become(scout, (0, "Scout", JobState.DONE), (0, "Scout", JobState.WAITING))
            waiting = (await tree(scout))[1][2]
            await until(
                lambda: "I have paused" in str(list(scout.channel.thread(waiting.details.thread)))
            )
        assert len(scout.prompts) == 1
        theirs = await tools.call_tool("complete_subtask", {"job": waiting.id, "summary": "x"})
        assert theirs.is_error and "only the assignee" in theirs.content[0].text
        own = await JobApi(scout.owner.client.queries).assign(
            "job-giver", "Go", channel="lab", within=None, timeout=0
        )
        await tools.call_tool(
            "complete_subtask", {"job": own.id, "summary": "Gone", "files": ["a"]}
        )
    done = await JobApi(scout.owner.client.queries).get(own.id)
    assert (done.final_text, done.files) == ("Gone", ["a"])


@pytest.mark.needs(JOBS)
async def test_an_answer_comes_despite_a_guest_a_failed_turn_or_an_odd_tag(scout, team):
    async with team(Router="", Api="finish Wired.", Ui="say Made it.") as agents:
        alone = await agents["Router"].ask("the webhook")
        assert (await until(lambda: answers_to(scout, alone)))[0].text == "@Ada Wired."

        odd = {"cause": "nope", "asker": scout.owner.me, "answers": True, "thread": alone.id}
        brief = JobRequest(channel=scout.channel.id, assignee=agents["Ui"].key, task="Go", **odd)
        await scout.owner.client.publish(brief.template())
        await states_become(scout, (0, "Api", JobState.DONE), (0, "Ui", JobState.DONE))

        await scout.owner.client.add_member(scout.channel, agents["Ui"].key, Role.GUEST)
        both = await agents["Router"].ask(BOTH)
        assert (await until(lambda: answers_to(scout, both)))[0].text == "@Ada Wired."
        assert "Ui: It could not be given its part" in (await agents["Router"].words(both, 1))[0]


@pytest.mark.needs(JOBS)
async def test_a_job_is_kept_alive_while_its_agent_is_busy_with_something_else(scout, team):
    jobs = JobApi(scout.owner.client.queries)
    async with team(Lead="split Ada") as agents:
        given = await jobs.assign("Lead", "Ship", channel="lab", within=None, timeout=6)

        async def waits():
            return (job := await jobs.get(given.id)).final_text.startswith("Waiting") and job

        (child,) = (await until(waits)).children
        await agents["Lead"].busy()
        await jobs.update(child.id, Kind.JOB_RESULT, "Approved")

        async def has_spoken_twice():
            return (await jobs.get(given.id)).updates[3:]

        await until(has_spoken_twice)
        await agents["Lead"].ask("!cancel")
        await states_become(scout, (0, "Lead", JobState.FAILED), (1, "Ada", JobState.DONE))
        assert (await jobs.get(given.id)).final_text == "My owner cancelled this."
