"""Where an agent's jobs go, and what the end of another's job costs it."""

import asyncio
from contextlib import closing
from dataclasses import replace

import pytest

from buzz_agents.harness.jobs.delegation import Delegation
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import AgentRequest, RequestState
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import LeaseTerm
from buzz_core.client.live_client import LiveClient
from buzz_core.protocol import tags
from buzz_core.protocol.agents.jobs import Job, JobRequest
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.kinds import Kind
from tests.support.agent import Scout


async def cancelled():
    raise asyncio.CancelledError


async def spent():
    return Spend(1, 100, 0.5)


async def test_what_anothers_job_fetches_and_a_cancelled_turn_reports(relay, tmp_path, monkeypatch):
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

            # A cancelled turn reports its spend, unless its job is to have another turn.
            for state, cost in ((RequestState.REQUEUED, 0), (RequestState.ENDED, 0.5)):
                given = await ada.client.publish(
                    replace(brief, assignee=scout.key, task=state.name).template()
                )
                request = AgentRequest(
                    event=given,
                    channel=brief.channel,
                    text="",
                    tag="",
                    is_addressed=True,
                    is_from_person=True,
                    is_inline=False,
                )
                request = request.for_job(given, root.id)
                request.state, request.prompted_at = state, tags.next_timestamp()
                with pytest.raises(asyncio.CancelledError):
                    await delegation.work_on(request, cancelled, spent)
                assert (await delegation.lookups.load(given.id)).spend.cost == cost


@pytest.mark.e2e
async def test_a_job_goes_by_default_under_what_the_turn_is_for(relay, tmp_path):
    scout = await Scout.enrol(relay, tmp_path / "work")
    wanted = tags.channel_filter(scout.channel.id, [Kind.JOB_REQUEST])
    async with scout.running("--permission-mode=bypass-permissions"):
        question = await scout.ask("run buzz jobs create --to Ada --content Sign")
        await scout.answer_to(question)
    (job,) = await scout.owner.client.http.query(wanted)
    assert JobRequest.parse(job).thread == question.id
