"""A team's jobs, each in a checkout, and their merging."""

from contextlib import closing

import pytest

from buzz_agents.checkouts.in_use import InUseLock
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.protocol.agents.jobs import JobRequest, JobState
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.records import TaskState
from tests.support.project import CART, state_of, until_there
from tests.support.team import BOTH, Team, delegating
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

CLASH = "Conflict: git could not merge the changes to cart.py by Api and Ui."


@pytest.fixture
def team(relay, dev):
    return Team(relay, dev)


def sets(line, text):
    return f"sed -i 's/^line {line}$/{text}/' cart.py"


async def test_parallel_jobs_are_merged_and_a_reported_clash_is_none(dev, team):
    before, meet = state_of(dev.folder), dev.logs / "meet"
    await team.enrol(
        Router="",
        Api=f"{sets(2, 'api')}; :>hook; :>{meet}; echo Files: cart.py, untouched",
        Ui=f"{until_there(meet)}; ls hook; {sets(18, 'ui')}; echo Files: cart.py",
        Joiner="grep -v line cart.py",
    )
    async with team.running():
        root = await team["Router"].ask(BOTH)
        assert await team.answer_to(root) == "@Ada api\nui"
        assert (await team.job_of("Api")).files == ["cart.py", "hook"]
        assert (await team.job_of("Ui")).files == ["cart.py"]
        assert not any("`Files:" in x or "onflict:" in x for x in dev.prompts)
        await team.only_open(root)
        assert team.steps(root) == ["Api's job", "Ui's job"]
        await dev.task_when(root, file_count=2)
        assert await dev.control(root, TaskControl.UNDO) == "Undid “Ui's job”."
        await team["Joiner"].works("true", root)
        assert team.read(root, "cart.py") == CART.replace("line 2\n", "api\n")
    assert state_of(dev.folder) == before


async def test_a_clash_that_nobody_reports_is_told_until_it_is_resolved(dev, team):
    scripts = {name: f"{sets(2, name)}; echo Done" for name in ("Api", "Ui")}
    await team.enrol(Router="", Joiner="echo All is well.", **scripts)
    async with team.running():
        root = await team["Router"].ask(BOTH)
        assert await team.answer_to(root) == f"@Ada All is well.\n\n{CLASH}"
        assert CLASH in dev.prompts[-1]
        assert "<<<<<<< task\nApi\n=======\nUi\n>>>>>>> job\n" in team.read(root, "cart.py")
        await dev.task_when(root, conflicts=("cart.py",))

        await team.enrol(Joiner="sed -i '/^[<=>]/d' cart.py; echo Resolved.")
        second = await team["Router"].ask(BOTH)
        assert await team.answer_to(second) == "@Ada Resolved." and CLASH in dev.prompts[-1]
        await dev.task_when(second, conflicts=(), file_count=1)


async def test_a_clash_with_a_deletion_is_told_though_the_turn_settles_it(dev, team):
    scripts = {"Api": "rm cart.py; echo Done", "Ui": f"{sets(2, 'ui')}; echo Done"}
    await team.enrol(Router="", Joiner="echo All is well.", **scripts)
    async with team.running():
        root = await team["Router"].ask(BOTH)
        told = f"{CLASH} One side deleted or moved it, and it is kept."
        assert await team.answer_to(root) == f"@Ada All is well.\n\n{told}"
        await dev.task_when(root, conflicts=(), file_count=1)


async def test_nested_jobs_start_from_what_their_lead_went_on_to_change(dev, team):
    go = dev.logs / "go"
    await team.enrol(
        Router="",
        Lead=delegating("Api", before=f"{until_there(go)}; echo 1 >plan", after="cat form"),
        Api=delegating("Ui", before="cat plan plan >hook", after="echo Passed on"),
        Ui="cat hook plan >form; echo Done",
    )
    async with team.running():
        root = await team["Router"].ask("ship it")
        await team.job_of("Api", JobState.WORKING)
        go.touch()
        assert await team.answer_to(root) == "@Ada 1\n1\n1"
        assert (await team.job_of("Lead")).files == ["form", "hook", "plan"]
        await team.only_open(root)
        assert team.steps(root) == ["ship it", "Api's job"]


async def test_a_failed_jobs_work_is_kept_and_with_no_aggregator_the_next_turn_merges(dev, team):
    await team.enrol(Router="", Api="echo 1 >hook; echo No key; exit 1", Ui=":>form; echo Done")
    async with team.running():
        root = await team["Router"].ask(BOTH)
        answer = await team.answer_to(root)
        failed, done = await team.job_of("Api", JobState.FAILED), await team.job_of("Ui")
        assert f"Not merged: any work of Api stays in its own task, {failed.id[:8]}." in answer
        assert f"The work is in separate tasks: {done.id[:8]} (Ui)." in answer
        await team.only_open(failed, done)
        assert (await team["Api"].works("ls", root))[1] == "README.md\nacp.jsonl\ncart.py\nform\n"
        await team.only_open(failed, root)
        assert team.read(failed, "hook") == "1\n" and team.checkout(failed).info.is_kept_apart


async def test_a_kill_between_merges_merges_each_once_and_stopped_agents_tidy_later(dev, team):
    scripts = {name: f"{sets(2, name)}; echo Done" for name in ("Api", "Ui")}
    await team.enrol(Router="", Joiner="echo Joined.", **scripts)
    async with team.running("Router", "Api", "Ui"):
        root = await team["Router"].ask(BOTH)
        await team.job_of("Joiner", JobState.WAITING)
    first, second = [team.checkout(await team.job_of(name)) for name in ("Api", "Ui")]
    assert second.try_lock()
    async with team.running("Joiner"):
        await until(lambda: first.info.is_merged)
        team.processes["Joiner"].kill()
    first.update(is_merged=False)  # As if the kill had come a moment sooner.
    second.unlock()
    async with team.running("Joiner"):
        assert await team.answer_to(root) == f"@Ada Joined.\n\n{CLASH}"
    assert team.steps(root) == ["Api's job", "Ui's job"]
    assert team.read(root, "cart.py").count("<<<<<<<") == 1
    (second.work_folder / "later").touch()
    async with team.running("Api", "Ui"):
        await team.only_open(root, await team.job_of("Ui"))
        await until(lambda: not second.info.is_merged)
        with closing(await until(lambda: InUseLock.take(second))):  # As a shell does.
            await team["Api"].works("true", root)
            await team["Ui"].works("true", root)
            assert team.read(root, "later") == "" and second.info.is_merged
        await team.only_open(root)


async def test_a_job_on_another_machine_is_said_not_to_be_merged(dev, team, tmp_path):
    scripts = {name: f"{sets(2, name)}; echo Done" for name in ("Api", "Ui")}
    await team.enrol(Router="", Joiner="grep -v line cart.py", **scripts)
    team["Ui"].home = tmp_path / "elsewhere"
    async with team.running():
        answer = await team.answer_to(await team["Router"].ask(BOTH))
        job = await team.job_of("Ui")
    assert answer.split("\n\n") == [
        "@Ada Api",
        f"Not merged: the work of Ui is on another machine, in task {job.id[:8]}.",
        "Possible conflict: Api and Ui each report a change to cart.py.",
    ]


@pytest.mark.parametrize("how", ["router", "no name", "discard"])
async def test_stopping_a_thread_stops_its_jobs_and_nothing_gathers_them(dev, team, how):
    begun = dev.logs / "begun"
    hangs = f":>hook; :>{begun}; {until_there(dev.logs / 'never')}"
    await team.enrol(Router="", Joiner="echo Joined.", Api=hangs, Ui=":>form; echo Done")
    async with team.running():
        root, _ = await team["Ui"].works("echo 1 >plan")
        await team["Router"].ask(BOTH, root.id)
        done = await team.job_of("Ui")
        await until(begun.exists)
        if how == "router":
            await team["Router"].ask("!cancel", root.id)
        elif how == "no name":
            await dev.owner.client.queries.send(dev.channel.id, "!cancel", reply_to=root.id)
        else:
            await dev.control(root, TaskControl.DISCARD)

        async def stopped():
            found = (await team.jobs.under(dev.channel.id, root.id)).values()
            return next((x for x in found if x.ending and x.state is not JobState.DONE), None)

        job = await until(stopped)
        assert job.final_text == "My owner cancelled this."
        await dev.task_when(job)
        _, listed = await team["Ui"].works("ls form hook plan 2>/dev/null", root)
        assert listed == ("" if how == "discard" else "form\nplan\n")
        assert team.read(job, "hook") == ""
        if how != "discard":
            assert len(await team.jobs.under(dev.channel.id, root.id)) == 2
        else:
            assert team.read(done, "form") == ""


async def test_a_lead_that_was_asked_in_words_warns_of_a_conflict_and_is_cancelled(dev, team):
    scripts = {name: f"{sets(2, name)}; echo Done" for name in ("Api", "Ui")}
    await team.enrol(Lead="echo Fine.", **scripts)
    root = await dev.owner.send(dev.channel, "The cart")
    gives = [f"buzz jobs create --within {root.id} --to {x} --content part" for x in scripts]
    async with team.running():
        await team["Lead"].works("\n".join(gives), root)
        await until(lambda: CLASH in [x.text for x in team["Lead"].said(root)])
        await team.enrol(Api=until_there(dev.logs / "never"))
        await team["Lead"].works(gives[0], root)
        await team.job_of("Api", JobState.WORKING)
        command = await team["Lead"].ask("!cancel", root.id)
        assert await team["Lead"].words(command, 1) == ["Cancelled."]
        await team.job_of("Api", JobState.CANCELLED)


async def test_a_guest_reads_what_was_asked_for_them_and_reaches_no_other_work(relay, dev):
    team = Team(relay, dev, Gate(RespondTo.ANYONE))
    await team.enrol(Router="", Joiner="echo Joined.", Api=":>hook; exit 1", Ui="ls; :>form")
    bo, cy = [await relay.workspace(name) for name in ("Bo", "Cy")]
    for guest in (bo, cy):
        await guest.load(await guest.client.create_or_join("lab"))
    lab = bo.state.conversations[dev.channel.id]
    async with team.running():
        root = await bo.send(lab, f"@Router {BOTH}")
        await team.answer_to(root)
        failed = await team.job_of("Api", JobState.FAILED)
        assert "form" in await dev.diff_of(root, reader=bo)
        await until(lambda: any(x.id == failed.id for x in bo.state.tasks.all()))

        # It names a cause in another thread, and an asker who has not asked.
        other = await bo.send(lab, "Something else")
        ending = (await team.job_of("Ui")).ending
        odd = {"thread": other.id, "cause": ending.id, "asker": cy.me}
        given = await bo.client.publish(
            JobRequest(channel=lab.id, assignee=team["Ui"].key, task="Go", **odd).template()
        )
        await until(lambda: (x := dev.task(given)) and x.state is TaskState.READY)
        assert "form" not in (await team.job_of("Ui")).final_text
        assert dev.task(given).latest.askers == (bo.me,)

        # A reply to a job is no way into the job's checkout.
        _, printed = await team["Ui"].works("ls", failed, asker=bo)
        assert "hook" not in printed and "cart.py" in printed


async def test_a_job_with_no_thread_is_a_task_of_its_own(dev, team):
    await team.enrol(Ui="ls; :>form")
    async with team.running():
        for task in ("One", "Two"):
            asked = {"asker": dev.owner.me, "answers": True}
            brief = JobRequest(channel=dev.channel.id, assignee=team["Ui"].key, task=task, **asked)
            await dev.task_when(await dev.owner.client.publish(brief.template()), file_count=1)
            assert "form" not in (await team.job_of("Ui")).final_text
