"""A thread's jobs: drawn live, kept in view, and cancelled with a key."""

from contextlib import asynccontextmanager

import pytest

from buzz_core.protocol.agents import jobs
from buzz_core.protocol.agents.jobs import Job, JobRequest
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat import messages
from buzz_core.protocol.kinds import Kind
from buzz_tui import clock
from buzz_tui.widgets.room.job_tree import spend_label
from tests.support.waiting import until


class JobThread:
    """Ada's window on a thread, and Bo, who does the jobs in it."""

    def __init__(self, ada, bo, root):
        self.ada, self.bo, self.root = ada, bo, root

    async def ask(self, task, parent=None, by=None):
        request = JobRequest(
            channel=self.bo.general.id,
            assignee=self.bo.me,
            task=task,
            thread=self.root.id,
            parent=parent and parent.id,
        )
        asker = by or (self.bo if parent else self.ada.workspace)
        return Job(await asker.client.publish(request.template()))

    async def update(self, job, kind, text="", **options):
        await self.bo.client.publish(job.update(kind, text, **options))

    async def states(self):
        found = await self.bo.client.http.query(
            jobs.events_under(self.bo.general.id, [self.root.id])
        )
        return {job.details.task: job.state for job in jobs.build_trees(found).values()}

    async def row_says(self, task, *phrases):
        def holds():
            rows = (row for row in self.ada.text.splitlines() if task in row)
            return any(all(phrase in row for phrase in phrases) for row in rows)

        await until(holds, lambda: self.ada.text)


@pytest.fixture
def job_thread(in_general, bo):
    @asynccontextmanager
    async def opening(size=(80, 24)):
        root = await bo.send(bo.general, "Time to ship")
        async with in_general(size=size) as ada:
            await ada.sees("Time to ship")
            await ada.press("ctrl+t")
            await ada.sees("Thread")
            yield JobThread(ada, bo, root)

    return opening


async def test_a_row_follows_its_job_and_ticks_while_it_is_open(job_thread, monkeypatch):
    async with job_thread() as workflow_api:
        job = await workflow_api.ask("Tag the release")
        await workflow_api.row_says("Bo Tag the release", "waiting")
        await workflow_api.update(job, Kind.JOB_ACCEPTED)
        await workflow_api.update(job, Kind.JOB_PROGRESS, spend=Spend(1, 12_300, 0))
        await workflow_api.row_says("Tag the release", "working", "12k tok")
        await (
            workflow_api.ada.picture()
        )  # No redraw is due now, so only a tick can show the new time.
        monkeypatch.setattr(clock, "now", lambda: job.request.created_at + 754)
        await workflow_api.row_says("Tag the release", "12:34")

        await workflow_api.ada.press("escape")
        await workflow_api.ada.sees("╰ 1 job open")
        await workflow_api.update(job, Kind.JOB_RESULT, "Tagged", spend=Spend(1, 100, 0.25))
        await workflow_api.ada.stops_seeing("job open")
        await workflow_api.ada.press("ctrl+t")
        await workflow_api.row_says("Tag the release", "done", " 0:0", "$0.25")
        assert "f8" not in workflow_api.ada.words


async def test_the_key_cancels_the_only_job_once_confirmed(job_thread):
    async with job_thread() as workflow_api:
        await workflow_api.ada.press("f8")
        await workflow_api.ada.sees("There is nothing to cancel in this thread.")
        await workflow_api.ask("Tag the release")
        await workflow_api.ada.sees("f8 cancels")
        await workflow_api.ada.press("f8")
        await workflow_api.ada.sees("Cancel this job?", "Bo: Tag the release")
        await workflow_api.ada.press("escape")
        assert await workflow_api.states() == {"Tag the release": "waiting"}
        await workflow_api.ada.press("f8", "enter")
        await workflow_api.row_says("Tag the release", "cancelled")
        await workflow_api.ada.sees("Cancelled by Ada.")
        assert await workflow_api.states() == {"Tag the release": "cancelled"}


async def test_of_several_jobs_it_asks_which_even_from_the_channel(job_thread):
    async with job_thread() as workflow_api:
        await workflow_api.ask("Tag the release")
        notes = await workflow_api.ask("Write the notes")
        await workflow_api.update(notes, Kind.JOB_ACCEPTED)
        await workflow_api.ask("List the commits", notes)
        await workflow_api.ada.press("escape")
        await workflow_api.ada.sees("3 jobs open")
        await workflow_api.ada.press("f8")
        await workflow_api.ada.pick("Cancel which?", "notes")
        await workflow_api.ada.sees("This also cancels 1 open job under it.")
        await workflow_api.ada.press("enter")
        await workflow_api.ada.sees("╰ 1 job open")
        assert await workflow_api.states() == {
            "Tag the release": "waiting",
            "Write the notes": "cancelled",
            "List the commits": "cancelled",
        }


async def test_a_refusal_is_shown_and_the_job_goes_on(job_thread):
    async with job_thread() as workflow_api:
        await workflow_api.ask("Tag the release", by=workflow_api.bo)
        await workflow_api.ada.sees("f8 cancels")
        await workflow_api.ada.press("f8", "enter")
        await workflow_api.ada.sees("The relay refused", "only who asked")
        assert await workflow_api.states() == {"Tag the release": "waiting"}


@pytest.mark.parametrize("size", [(80, 24), (110, 24)])
async def test_a_big_tree_keeps_what_matters_in_view(job_thread, size):
    async with job_thread(size) as workflow_api:
        failing = await workflow_api.ask("Audit")
        await workflow_api.update(failing, Kind.JOB_ERROR, "No scanner")
        await workflow_api.ask("Deploy")
        for number in range(20):
            await workflow_api.update(
                await workflow_api.ask(f"Chore {number:02}"), Kind.JOB_RESULT, f"Did {number}"
            )
            await workflow_api.bo.send(
                workflow_api.bo.general, f"chatter {number}", workflow_api.root.id
            )
        await workflow_api.ada.sees("✓ Bo Chore 19", "chatter 19", "more; /jobs lists all")
        await workflow_api.ada.sees(
            "✗ Bo Audit", "No scanner", "○ Bo Deploy", "f8 cancels", "Reply"
        )
        assert "Chore 00" not in workflow_api.ada.text
        await workflow_api.ada.type("line\n" * 8 + "last")
        await workflow_api.ada.sees("last", "○ Bo Deploy", "lists all", "chatter 19")


async def test_the_full_list_has_results_and_text_stays_text(job_thread):
    async with job_thread() as workflow_api:
        failing = await workflow_api.ask("[b]x[/b]\x1b[2J\nsecond")
        await workflow_api.update(failing, Kind.JOB_ERROR, "[red]no[/]\x07")
        await workflow_api.update(
            await workflow_api.ask("漢字 " * 30 + "the end"), Kind.JOB_RESULT, "All is well"
        )
        await workflow_api.row_says("[b]x[/b]\ufffd[2J second", "failed")
        await workflow_api.row_says("漢字", "…", "done")
        await workflow_api.ada.sees("[red]no[/]\ufffd")
        await workflow_api.ada.say("/jobs ")
        await workflow_api.ada.sees("in this thread", "end", "All is well", "[red]no[/]\ufffd")


async def test_a_job_that_an_admin_removes_leaves_the_tree(job_thread):
    async with job_thread() as workflow_api:
        await workflow_api.ask("Tag the release")
        rude = await workflow_api.ask("Something rude")
        await workflow_api.ada.sees("Something rude", "2 open")
        await workflow_api.bo.client.publish(rude.update(Kind.JOB_CANCEL))
        await workflow_api.bo.client.publish(messages.moderate(workflow_api.bo.general.id, rude.id))
        await workflow_api.ada.sees("Tag the release", "1 open")
        await workflow_api.ada.stops_seeing("rude")


def test_times_and_spend_stay_short():
    times = [clock.duration_label(seconds) for seconds in (7, 3599, 3720, 90_000)]
    assert times == ["0:07", "59:59", "1h02m", "1d01h"]
    spends = [(0, 0), (950, 0), (999_600, 0), (5, 0.001), (5, 12.5)]
    labels = [spend_label(Spend(1, *each)) for each in spends]
    assert labels == ["", "950 tok", "1.0M tok", "<$0.01", "$12.50"]
