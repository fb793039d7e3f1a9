"""One key, run from several folders."""

import asyncio
import os
import shutil
import signal
import sqlite3
import sys
from contextlib import AsyncExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.hosting.agents import AgentHost
from buzz_core.local.files import agent_folder, home
from buzz_core.local.process_lock import ProcessLock
from buzz_core.nostr import nip44
from buzz_core.protocol.agents import directory, leases
from buzz_core.protocol.agents.gates import Gate
from buzz_core.protocol.agents.leases import LeaseClaim
from buzz_core.protocol.chat import messages, presence
from buzz_core.protocol.kinds import Kind
from buzz_tui.screens.agents.summary import agent_details
from tests.support.agent import Scout, acp_messages
from tests.support.buzz_imitation import imitated_buzz
from tests.support.processes import running
from tests.support.programs import relay_process, run, unused_port, variables_for
from tests.support.proxy import relay_behind_proxy
from tests.support.relay import clients_of
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

QUICK = "--takeover-timeout=2"
NEVER = "--takeover-timeout=3600"
STANDS_BY = "Standing by"


def twin_of(scout, name="second"):
    (folder := scout.folder.with_name(f"{name}-work")).mkdir()
    return replace(scout, folder=folder, home=scout.folder.with_name(name))


def copy_state_to(twin):
    """A sandbox's home has links to the owner's toolchains. As with rsync, no socket is copied."""
    here, there = (agent_folder(twin.key, each) for each in (home(), twin.home))
    shutil.copytree(here, there, symlinks=True, ignore=shutil.ignore_patterns("*.sock"))


def answers(scout, question):
    """By thread and not by date, since an agent's clock may be behind."""
    said = (x.message for x in scout.channel.thread(question.id) if hasattr(x, "message"))
    return [each.text.strip() for each in said if each.author == scout.key and not each.is_notice]


async def answered(scout, text):
    question = await scout.ask(f"say {text}")
    await until(lambda: answers(scout, question), lambda: f"{scout.said(question)}")
    await scout.wait_until_idle()
    return question


async def standbys_are(scout, *twins):
    def told():
        report = scout.owner.agent_activity.activity[scout.key].report
        return report and [each.partition(":")[2] for each in report.standbys]

    await until(lambda: told() == [str(each.home or home()) for each in twins], told)


async def claim(scout):
    record = await scout.owner.client.queries.current(leases.claim_of(scout.key))
    return nip44.decrypt_json(record, scout.identity.keys, LeaseClaim)


def runtime_of(scout):
    return acp_messages(scout.folder, "session/prompt")[-1]["process"]


async def heartbeats(relay, scout, count):
    """Wait until the harnesses have sent this many more."""
    peer = await relay.peer(scout.identity)
    id_, _ = await peer.subscribe(leases.heartbeats_of(scout.key))
    for _ in range(count):
        await peer.expect("EVENT", id_)


@contextmanager
def frozen(process):
    os.kill(process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(process.pid, signal.SIGCONT)


def has_unread_request(runtime):
    """Whether bytes are waiting at a connected socket in its sandbox's network."""
    rows = map(str.split, Path(f"/proc/{runtime.pid}/net/tcp").read_text().splitlines()[1:])
    return any(row[3] == "01" and int(row[4].partition(":")[2], 16) for row in rows)


def with_clock(folder, seconds):
    """The variables for a machine whose clock is off, in the harness and in its sandbox."""
    (folder := folder / f"clock{seconds}").mkdir()
    (folder / "sitecustomize.py").write_text(
        "import time\n"
        "real, real_ns = time.time, time.time_ns\n"
        f"time.time = lambda: real() + {seconds}\n"
        f"time.time_ns = lambda: real_ns() + {seconds} * 10**9\n"
    )
    inside = {"BUZZ_ACP_ALLOW_VARIABLE": "PYTHONPATH", "BUZZ_ACP_ALLOW_READ": str(folder)}
    return os.environ | inside | {"PYTHONPATH": str(folder)}


async def test_one_answers_and_the_other_takes_over_when_it_stops(relay, enrolled):
    first, second = enrolled, twin_of(enrolled)
    watcher = await relay.peer()
    statuses, _ = await watcher.subscribe({"kinds": [Kind.PRESENCE], "authors": [first.key]})
    async with first.running(NEVER):
        async with second.running(ready=STANDS_BY) as standby:
            assert ProcessLock(agent_folder(second.key, second.home)).running().ready
            await standbys_are(first, second)
            owner, host = first.owner, AgentHost(first.owner.client, home(), False)
            shown = agent_details(owner, owner.state.people[first.key], host).plain
            assert "Standby" in shown.partition("Active")[2]
            early = await answered(first, "early")
            assert psutil.Process(standby.pid).children() == []
        await standbys_are(first)
        assert {presence.status_of(x) for x in await watcher.live(statuses)} == {"online"}

        async with second.running(ready=STANDS_BY):
            await standbys_are(first, second)
            assert "A standby takes over" in (await first.words(await first.ask("!shutdown"), 1))[0]
            late = await answered(second, "late")
            await standbys_are(second)
            assert first.owner.state.people.is_present(first.key)
    assert (answers(first, early), answers(first, late)) == (["early"], ["late"])
    assert (len(first.prompts), len(second.prompts)) == (1, 1)


async def test_of_three_that_start_at_once_one_answers(enrolled):
    scouts = [twin_of(enrolled, name) for name in "abc"]
    async with AsyncExitStack() as stack:
        starts = (each.running(NEVER, ready=f"Online|{STANDS_BY}") for each in scouts)
        await asyncio.gather(*map(stack.enter_async_context, starts))
        where = (await claim(enrolled)).where
        (active,) = (each for each in scouts if where.endswith(str(each.home)))
        await standbys_are(active, *(each for each in scouts if each is not active))
        asked = [await answered(active, number) for number in range(2)]
        assert sum(len(each.prompts) for each in scouts) == 2
    assert [answers(active, each) for each in asked] == [["0"], ["1"]]


async def test_a_copy_of_the_folder_is_another_and_takes_over_after_a_kill(enrolled):
    first, copy = enrolled, twin_of(enrolled)
    async with AsyncExitStack() as stack:
        process = await stack.enter_async_context(first.running(QUICK))
        copy_state_to(copy)
        done = await answered(first, "done")
        await stack.enter_async_context(copy.running(NEVER, ready=STANDS_BY))
        process.kill()
        await process.wait()
        missed = await answered(copy, "missed")
        await stack.enter_async_context(first.running(ready=STANDS_BY))
    assert (answers(first, done), answers(first, missed)) == (["done"], ["missed"])
    assert (len(first.prompts), len(copy.prompts)) == (1, 1)


async def test_the_same_folder_waits_for_nothing_and_keeps_its_sessions(enrolled):
    flags, moved = (NEVER, "--agent-arg=--loads"), replace(enrolled, home=enrolled.folder / "moved")
    async with enrolled.running(*flags) as process:
        await answered(enrolled, "one")
        process.kill()
    async with enrolled.running(*flags):
        await answered(enrolled, "two")
    copy_state_to(moved)
    async with moved.running(*flags):
        await answered(moved, "three")
    assert len(acp_messages(enrolled.folder, "session/load")) == 2


async def test_one_that_was_frozen_ends_its_turn_and_stands_by(enrolled):
    first, second = enrolled, twin_of(enrolled)
    async with first.running(QUICK) as process, AsyncExitStack() as stack:
        cut_short = await first.ask("run true")
        await first.approval()
        with frozen(process):  # Before it has heard of any standby.
            missed = await first.ask("say missed")
            starting = second.running(NEVER, "--permission-mode=bypass-permissions")
            successor = await stack.enter_async_context(starting)
            await until(lambda: answers(first, cut_short) and answers(first, missed))
        await standbys_are(second, first)
        await until(lambda: not running(runtime_of(first)))
        assert first.owner.state.people.is_present(first.key) and len(first.prompts) == 1
        successor.terminate()
        await answered(first, "back")
    assert answers(first, cut_short) == ["The owner said yes"]
    assert answers(first, missed) == ["missed"] and len(first.prompts) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="it looks at sockets in /proc")
async def test_a_runtime_that_never_asks_cannot_post_once_its_harness_is_frozen(enrolled):
    first, second = enrolled, twin_of(enrolled)
    (second.folder / "go").touch()
    async with first.running(QUICK) as process, second.running(NEVER, ready=STANDS_BY):
        await first.busy(f"unasked {first.channel.id}")
        with frozen(process):
            await until((second.folder / "sent").exists)
            (first.folder / "go").touch()
            runtime = running(runtime_of(first))
            await until(lambda: has_unread_request(runtime))  # Its signer is frozen too.
        await standbys_are(second, first)
        await until(lambda: not running(runtime_of(first)))
    posts = await first.owner.client.http.query(messages.written_by(first.key, first.channel.id, 0))
    assert [each.content for each in posts].count("unasked") == 1


async def test_one_that_is_cut_off_ends_its_turn_without_being_told(tmp_path):
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        first = await Scout.enrol(relay, tmp_path / "work")
        second, bypass = twin_of(first), "--permission-mode=bypass-permissions"
        async with (
            first.running(QUICK, at=proxy.address),
            second.running(NEVER, bypass, ready=STANDS_BY),
        ):
            await standbys_are(first, second)
            question = await first.ask("run true")
            await first.approval()
            proxy.drop(stay_down=True)
            await until(lambda: answers(first, question))
            await until(lambda: not running(runtime_of(first)))
            proxy.is_down = False
            await standbys_are(second, first)
            await answered(second, "later")
    assert answers(first, question) == ["The owner said yes"] and len(first.prompts) == 1


async def test_a_restart_of_the_relay_changes_nothing_and_idling_stores_nothing(tmp_path):
    def audit_length():
        with closing(sqlite3.connect(tmp_path / "relay" / "relay.db")) as database:
            return database.execute("SELECT count(*) FROM audit").fetchone()

    port = f"--port={unused_port()}"
    async with AsyncExitStack() as stack:
        process, address = await stack.enter_async_context(relay_process(tmp_path / "relay", port))
        relay = await stack.enter_async_context(clients_of(address))
        first = await Scout.enrol(relay, tmp_path / "work")
        second = twin_of(first)
        async with first.running("--takeover-timeout=4"), second.running(ready=STANDS_BY):
            held = await claim(first)
            process.kill()
            await process.wait()
            await stack.enter_async_context(relay_process(tmp_path / "relay", port))
            await heartbeats(relay, first, 8)
            before = audit_length()
            await heartbeats(relay, first, 6)
            assert audit_length() == before and await claim(first) == held
            await first.owner.state.online()
            question = await answered(first, "still")
    assert answers(first, question) == ["still"] and second.prompts == []


@pytest.mark.parametrize("ahead", [40, -40])
async def test_clocks_need_not_agree(enrolled, tmp_path, ahead):
    first, second = enrolled, twin_of(enrolled)
    bypass = "--permission-mode=bypass-permissions"
    async with (
        first.running(QUICK, env=with_clock(tmp_path, ahead)) as process,
        second.running(NEVER, bypass, env=with_clock(tmp_path, -ahead), ready=STANDS_BY),
    ):
        done = await answered(first, "done")
        cut_short = await first.ask("run true")
        await first.approval()
        assert second.prompts == []
        process.kill()
        await until(lambda: answers(first, cut_short))
        missed = await answered(second, "missed")
    assert (len(first.prompts), len(second.prompts)) == (2, 2)
    assert answers(first, cut_short) == ["The owner said yes"]
    assert (answers(first, done), answers(first, missed)) == (["done"], ["missed"])


async def test_an_answer_that_is_dated_ahead_does_not_pass_for_a_later_one(enrolled, tmp_path):
    first, second = enrolled, twin_of(enrolled)
    async with first.running("--takeover-timeout=1", env=with_clock(tmp_path, 55)) as process:
        question = await answered(first, "one")
        await first.ask("say two", question.id)
        await until(lambda: answers(first, question)[1:])
        await first.wait_until_idle()
        process.kill()
    await first.ask("say three", question.id)
    async with second.running(NEVER):
        await until(lambda: answers(first, question)[2:])
        await second.wait_until_idle()
    assert sorted(answers(first, question)) == ["one", "three", "two"] and len(second.prompts) == 1


async def test_a_new_agent_whose_clock_is_ahead_leaves_nothing_unanswered(enrolled):
    first, second = enrolled, twin_of(enrolled)
    path = agent_folder(first.key, home()) / "ledger.db"
    Ledger(path).close()
    with closing(sqlite3.connect(path)) as ledger, ledger:
        ledger.execute("UPDATE origin SET first_started = first_started + 55")
    async with first.running(QUICK) as process, second.running(NEVER, ready=STANDS_BY):
        process.kill()
        assert answers(first, await answered(second, "missed")) == ["missed"]


async def test_a_harness_that_is_alone_holds_its_turn_while_it_cannot_renew(tmp_path):
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        scout = await Scout.enrol(relay, tmp_path / "work")
        async with scout.running("--takeover-timeout=1", at=proxy.address):
            question = await scout.ask("run true")
            approval = await scout.approval()
            proxy.drop(stay_down=True)
            before = len(proxy.writers)
            await until(lambda: len(proxy.writers) > before + 8)  # Its tries outlast the timeout.
            proxy.is_down = False
            await scout.ask(f"!allow {approval.id}", question.id)
            await until(lambda: answers(scout, question))
    assert answers(scout, question) == ["The owner said yes"] and len(scout.prompts) == 1


async def test_it_works_on_buzzs_relay(tmp_path):
    async with imitated_buzz(tmp_path / "relay") as buzz:
        first = await Scout.enrol(buzz.relay, tmp_path / "work")
        second = twin_of(first)
        async with (
            first.running(NEVER, at=buzz.address) as process,
            second.running(at=buzz.address, ready=STANDS_BY),
        ):
            process.terminate()
            await process.wait()
            assert answers(first, await answered(second, "here")) == ["here"]


async def test_a_banned_agent_stops_for_good(enrolled):
    first, second, owner = enrolled, twin_of(enrolled), enrolled.owner
    async with first.running() as active, second.running(ready=STANDS_BY) as standby:
        await first.busy()
        await owner.client.publish(directory.record(first.key, "Scout", Gate(), deleted=True))
        assert (await active.wait(), await standby.wait()) == (0, 0)
    assert not running(runtime_of(first))
    assert ProcessLock(agent_folder(first.key, home())).is_kept_stopped()
    again = await run(
        "buzz-acp", "--agent-command=true", **variables_for(first.identity, owner.relay)
    )
    assert again.code == 0 and "has banned this agent's key" in again.err
