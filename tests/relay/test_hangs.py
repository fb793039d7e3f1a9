"""On PostgreSQL, a process or a server that stops answering does no lasting harm."""

import os
import signal
import threading
from contextlib import ExitStack, closing

import psycopg
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from buzz_core.nostr import Filter
from buzz_core.protocol import tags
from buzz_core.protocol.agents.jobs import Job, JobRequest
from buzz_core.protocol.chat import messages
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members
from relay import limits
from relay.background import workflow_engine
from relay.store.postgres.connections import AsyncTimedConnection, TimedConnection
from relay.store.postgres.schema import WRITER_LOCK
from relay.workflows import steps
from relay.workflows.webhook_client import WebhookClient
from relay.write.cluster import ClusterWriter
from tests.support.relay import running_relay
from tests.support.waiting import until
from tests.support.workflows import Flow, say

pytestmark = pytest.mark.interop


@pytest.fixture
def url(postgres):
    return postgres.new_database()


async def test_one_that_hangs_with_the_lock_stops_no_read_and_is_cut_off(
    tmp_path, url, monkeypatch
):
    monkeypatch.setattr(limits, "HUNG_SECONDS", 1)
    async with running_relay(tmp_path, database=url) as relay:
        ada = await relay.peer()
        room = await ada.create()
        with closing(psycopg.connect(url)) as hung:
            hung.execute(f"SELECT pg_advisory_xact_lock({WRITER_LOCK})")
            assert await ada.read(Filter(kinds=[0])) == []
            hung.execute("SELECT 'not cut off yet'")
            hung.pgconn.exec_(b"COPY audit FROM STDIN")
            await ada.publish(messages.post(room, "hello"))


async def test_a_server_that_hangs_gives_an_error_and_service_resumes(
    tmp_path, postgres, url, monkeypatch
):
    monkeypatch.setattr(limits, "DATABASE_SECONDS", 2)
    backends = f"SELECT pid FROM pg_stat_activity WHERE datname = '{url.rpartition('/')[2]}'"
    async with running_relay(tmp_path, database=url) as relay:
        ada = await relay.peer()
        room = await ada.create()
        event = ada.identity.sign(messages.post(room, "later"))
        frozen = [pid for (pid,) in postgres.sql(backends)]
        try:
            for pid in frozen:
                os.kill(pid, signal.SIGSTOP)
            assert await ada.submit(event) == (False, "error: database error")
        finally:
            for pid in frozen:
                os.kill(pid, signal.SIGCONT)

        async def is_accepted():
            return await ada.submit(event) == (True, "")

        await until(is_accepted)


async def test_stopping_does_not_wait_for_a_server_that_hangs(tmp_path, postgres, url, monkeypatch):
    def waiting():
        return sum(not x.closed and x.pgconn.is_busy() for x in connections)

    def noted(database, *arguments, **options):
        connections.add(database)
        return wait(database, *arguments, **options)

    connections, wait = set(), AsyncTimedConnection.wait
    monkeypatch.setattr(AsyncTimedConnection, "wait", noted)
    monkeypatch.setattr(limits, "DATABASE_SECONDS", 3600)
    backends = f"SELECT pid FROM pg_stat_activity WHERE datname = '{url.rpartition('/')[2]}'"
    with ExitStack() as frozen:
        async with running_relay(tmp_path, database=url) as relay:
            ada = await relay.peer()
            event = ada.identity.sign(messages.post(await ada.create(), "unanswered"))
            await until(lambda: len(connections) == 2)  # The feed's watcher, and the election.
            server = int((postgres.folder / "data/postmaster.pid").read_text().split()[0])
            for pid in (*(pid for (pid,) in postgres.sql(backends)), server):
                os.kill(pid, signal.SIGSTOP)
                frozen.callback(os.kill, pid, signal.SIGCONT)
            answers = []
            relay.community.submit(event, ada.key, 0, answers.append)
            await until(lambda: waiting() == 2)
        assert [str(each) for each in answers] == ["error: database error"]


@pytest.fixture
def lose_an_answer(monkeypatch):
    """Call it within a write: that commit is made, but the relay is told that it failed."""
    commit, doomed = TimedConnection.commit, set()

    def commit_unanswered(database):
        commit(database)
        if threading.current_thread() in doomed:
            doomed.clear()
            database.close()
            raise psycopg.OperationalError("the connection is lost")

    monkeypatch.setattr(TimedConnection, "commit", commit_unanswered)
    return lambda: doomed.add(threading.current_thread())


async def test_a_calls_answer_that_is_saved_twice_skips_no_step(
    tmp_path, url, monkeypatch, lose_an_answer
):
    def take_unanswered(*arguments):
        if not tries:
            lose_an_answer()
        tries.append(finish_call(*arguments))

    async def answer(_):
        return web.Response()

    finish_call, tries = steps.finish_call, []
    monkeypatch.setattr(steps, "finish_call", take_unanswered)
    monkeypatch.setattr(workflow_engine, "_RETRY_SECONDS", 0)
    async with (
        RawTestServer(answer) as mock,
        running_relay(tmp_path, database=url, webhook_client=WebhookClient(True)) as relay,
    ):
        ada = await relay.peer()
        call = {"action": "call_webhook", "url": f"http://127.0.0.1:{mock.port}/hook"}
        flow = await Flow.save(
            relay, ada.identity, await ada.create(), call, say("after"), on="webhook"
        )
        await flow.workflow_api.trigger(flow.id)
        await flow.reaches("completed")
        assert await flow.posts() == ["after"]


async def test_one_that_has_missed_a_jobs_update_does_not_fail_it(tmp_path, url, monkeypatch):
    async with running_relay(tmp_path, database=url) as one:
        ada, bo = await one.peer(), await one.peer()
        room = await ada.create()
        await ada.publish(members.add(room, bo.key))
        request = JobRequest(channel=room, assignee=bo.key, task="Do it", timeout=600)
        job = Job(await ada.publish(request.template()))
        monkeypatch.setattr(ClusterWriter, "_wake", lambda *_: None)
        async with running_relay(tmp_path, database=url) as deaf:
            await deaf.community.writer.flush()  # A write of its start would fetch the update.
            await bo.publish(job.update(Kind.JOB_ACCEPTED))
            deaf.community._timers._jobs._expire(job.id)
            await deaf.community.writer.flush()
        assert await ada.read(tags.channel_filter(room, [Kind.JOB_ERROR])) == []
