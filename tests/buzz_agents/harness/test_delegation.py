"""Where an agent's jobs go, and what the end of another's job costs it."""

from contextlib import closing

import pytest

from buzz_agents.harness.jobs.delegation import Delegation
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import LeaseTerm
from buzz_core.client.live_client import LiveClient
from buzz_core.protocol import tags
from buzz_core.protocol.agents.jobs import Job, JobRequest
from buzz_core.protocol.kinds import Kind
from tests.support.agent import Scout


async def test_the_tree_of_anothers_job_is_not_fetched(relay, tmp_path, monkeypatch):
    scout = await Scout.enrol(relay, tmp_path / "work")
    ada, root = scout.owner, await scout.owner.send(scout.channel, "Time to ship")
    brief = JobRequest(channel=scout.channel.id, assignee=ada.me, task="Tag it", thread=root.id)
    job = Job(await ada.client.publish(brief.template()))
    ending, asked = await ada.client.publish(job.update(Kind.JOB_RESULT, "Tagged")), []

    async with LiveClient.connect(ada.relay, scout.identity) as client:
        await client.wait_for_first_sync()
        query = client.http.query

        async def counting(*filters):
            asked.extend(each for each in filters if job.id in str(each))
            return await query(*filters)

        monkeypatch.setattr(client.http, "query", counting)
        with closing(Ledger(tmp_path / "ledger.db")) as ledger:
            publisher = Publisher(
                client=client, term=LeaseTerm(60, "here", None, is_at_launch=True)
            )
            delegation = Delegation(
                client=client, ledger=ledger, publisher=publisher, checkouts=None, cancels=None
            )
            assert await delegation.group_of(ending) == [] and len(asked) == 1
            delegation.note_request(job.request)
            await delegation.gather(ending, None, None)
            assert len(asked) == 1 and ending.id in ledger


@pytest.mark.e2e
async def test_a_job_goes_by_default_under_what_the_turn_is_for(relay, tmp_path):
    scout = await Scout.enrol(relay, tmp_path / "work")
    wanted = tags.channel_filter(scout.channel.id, [Kind.JOB_REQUEST])
    async with scout.running("--permission-mode=bypass-permissions"):
        question = await scout.ask("run buzz jobs create --to Ada --content Sign")
        await scout.answer_to(question)
    (job,) = await scout.owner.client.http.query(wanted)
    assert JobRequest.parse(job).thread == question.id
