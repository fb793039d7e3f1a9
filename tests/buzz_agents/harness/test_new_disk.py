"""An agent whose disk is thrown away between launches."""

import json
import shutil
import time
from contextlib import closing
from datetime import date

import msgspec
import pytest

from buzz_agents.harness.state.ledger import Ledger
from buzz_core.local.files import agent_folder, home
from buzz_core.nostr import Keys, nip44
from buzz_core.protocol import tags
from buzz_core.protocol.agents import checkpoints
from buzz_core.protocol.agents.checkpoints import Checkpoint
from buzz_core.protocol.agents.directory import QUEUED
from buzz_core.protocol.agents.jobs import Job, JobRequest
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat import channels, messages, reactions
from buzz_core.protocol.kinds import Kind
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

QUICK = "--takeover-timeout=1"
"""A new disk waits this long for the harness that was killed."""


def wipe(scout):
    shutil.rmtree(agent_folder(scout.key, home()))


def answers(scout, question):
    return [each.text for each in scout.said(question) if not each.is_notice]


async def answered(scout, question):
    await until(lambda: answers(scout, question), lambda: f"{scout.said(question)}")
    await scout.wait_until_idle()
    return answers(scout, question)


async def record(scout):
    return await scout.owner.client.queries.current(checkpoints.of(scout.key))


async def stored(scout):
    return Checkpoint.decrypt(await record(scout), scout.identity.keys)


async def marks_on(scout, question):
    found = await scout.owner.client.http.query(reactions.to(question.id))
    return [each.content for each in found]


async def handle_three(scout, bo):
    """One is answered, one refused and one cancelled."""
    done = await scout.ask("say early")
    await scout.answer_to(done)
    refused = await bo.send(bo.lab, "@Scout let me in")
    await scout.answer_to(refused)
    cancelled = await scout.busy()
    await scout.answer_to(await scout.ask("!cancel", cancelled.id))
    return [done, refused, cancelled]


async def test_it_answers_what_it_missed_and_repeats_nothing(enrolled, bo):
    scout = enrolled
    async with scout.running() as process:
        old = await handle_three(scout, bo)
        await scout.answer_to(await scout.ask("run buzz mem set core 'Use tabs.'"))
        old.append(await scout.ask("!shutdown"))
        assert await process.wait() == 0
    wipe(scout)
    follow_up = await scout.owner.send(scout.channel, "more", old[0].id)
    order = messages.post(scout.channel.id, "@Scout !shutdown", mentions=[scout.key])
    ahead = msgspec.structs.replace(order, created_at=int(time.time()) + 300)
    late = messages.Message.parse(await scout.owner.client.publish(ahead))
    missed = await scout.ask("say missed")
    async with scout.running() as process:
        assert await answered(scout, missed) == ["missed"]
        assert await answered(scout, follow_up) == ["You said: more"]
        assert "let it pass" in (await scout.words(late, 1))[0] and process.returncode is None
    assert [len(scout.said(each)) for each in old[1:]] == [1, 1, 1]
    assert answers(scout, old[0]) == ["early", "You said: more"]
    assert "[Agent Memory — core]\nUse tabs." in scout.prompts[-1]


async def test_after_a_kill_the_channel_says_what_the_checkpoint_does_not(enrolled, bo):
    scout = enrolled
    async with scout.running(QUICK) as process:
        old = await handle_three(scout, bo)
        cut_short = await scout.ask("run true")
        await scout.approval()
        queued = await scout.ask("say queued")
        await until(lambda: marks_on(scout, queued))
        process.kill()
    assert checkpoints.short_id(old[2].id) not in (await stored(scout)).handled
    wipe(scout)
    before = len(scout.prompts)
    async with scout.running("--permission-mode=bypass-permissions"):
        assert await answered(scout, queued) == ["queued"]
        assert await answered(scout, cut_short) == ["The owner said yes"]
    assert [len(scout.said(each)) for each in old] == [1, 1, 1]
    assert "[Retry]" in scout.prompts[before]
    assert await marks_on(scout, queued) == await marks_on(scout, cut_short) == []


async def test_what_was_answered_and_then_queued_again_is_not_answered_twice(enrolled):
    (enrolled.folder / "limit").touch()
    async with enrolled.running("--retry-delay=200", QUICK) as process:
        question = await enrolled.ask("then limited")

        async def waits_for_a_retry():
            return answers(enrolled, question) and await marks_on(enrolled, question) == [QUEUED]

        await until(waits_for_a_retry)
        process.kill()
    wipe(enrolled)
    (enrolled.folder / "limit").unlink()
    async with enrolled.running():
        await answered(enrolled, await enrolled.ask("say later"))
    assert answers(enrolled, question) == ["You said: then limited"]


async def test_an_answer_that_got_ahead_of_its_mark_is_not_repeated(relay, enrolled):
    async with enrolled.running():
        await enrolled.answer_to(await enrolled.ask("say first"))
    wipe(enrolled)
    question, as_scout = await enrolled.ask("say once"), await relay.peer(enrolled.identity)
    await as_scout.publish(reactions.react(question.id, QUEUED))
    thread = messages.Thread.under(question.id)
    await as_scout.publish(messages.post(question.channel, "once", thread=thread))
    async with enrolled.running():
        await answered(enrolled, await enrolled.ask("say later"))
    assert answers(enrolled, question) == ["once"]


async def test_an_open_request_is_taken_up_however_much_was_handled_after_it(relay, enrolled):
    scout, keys = enrolled, enrolled.identity.keys
    async with scout.running():
        first = await scout.ask("run true")
        await scout.approval()
        edited, deleted = await scout.ask("say old"), await scout.ask("say gone")
        await until(lambda: marks_on(scout, deleted))
    # As after a day, or after more events than a checkpoint holds.
    later = msgspec.structs.replace(await stored(scout), floor=int(time.time()) + 1000)
    http = await relay.http_client(scout.identity)
    await http.publish(later.encrypt(keys).replacing((await record(scout)).created_at))
    wipe(scout)
    await scout.owner.client.publish(messages.edit(scout.channel.id, edited.id, "@Scout say new"))
    await scout.owner.client.publish(messages.retract(deleted.id))
    async with scout.running("--permission-mode=bypass-permissions"):
        assert await answered(scout, first) == ["The owner said yes"]
        assert await answered(scout, edited) == ["new"]
    assert "say gone" not in str(scout.prompts)


async def test_a_kill_does_not_reset_the_budget(enrolled):
    async def is_counted():
        return (await stored(enrolled)).spend == {str(date.today()): Spend(1, 100, 0.25)}

    async with enrolled.running("--daily-tokens=100", QUICK) as process:
        await enrolled.answer_to(await enrolled.ask("say one"))
        await until(is_counted)
        process.kill()
    wipe(enrolled)
    async with enrolled.running("--daily-tokens=100"):
        assert "today's budget" in (await enrolled.answer_to(await enrolled.ask("say two")))[0]


async def test_an_open_job_is_resumed_and_a_finished_one_is_not(enrolled):
    scout, ada = enrolled, enrolled.owner
    root = await ada.send(scout.channel, "Time to ship")

    async def give(script):
        (scout.folder / "job.txt").write_text(script)
        brief = JobRequest(
            channel=scout.channel.id, assignee=scout.key, task="Tag it", thread=root.id
        )
        return Job(await ada.client.publish(brief.template()))

    async def results():
        wanted = tags.channel_filter(scout.channel.id, [Kind.JOB_RESULT])
        return sorted(each.content for each in await ada.client.http.query(wanted))

    async with scout.running(QUICK) as process:
        await give("say first")
        await until(results)
        await give("hang")
        await until(lambda: scout.prompts[1:])
        process.kill()
    wipe(scout)
    (scout.folder / "job.txt").write_text("say second")
    async with scout.running():
        await until(lambda: scout.prompts[2:])
        await scout.wait_until_idle()
    assert await results() == ["first", "second"]
    assert len(scout.prompts) == 3 and "[Retry]" in scout.prompts[2]


async def test_an_old_disk_learns_what_was_answered_elsewhere(enrolled, tmp_path):
    scout, folder = enrolled, agent_folder(enrolled.key, home())
    async with scout.running():
        left_open = await scout.ask("run true")
        await scout.approval()
    folder.rename(tmp_path / "old")
    async with scout.running("--permission-mode=bypass-permissions"):
        await answered(scout, left_open)
        await answered(scout, elsewhere := await scout.ask("say there"))
    wipe(scout)
    (tmp_path / "old").rename(folder)
    async with scout.running():
        await answered(scout, await scout.ask("say here"))
    assert len(scout.prompts) == 4 and answers(scout, elsewhere) == ["there"]
    assert len(scout.said(left_open)) == 1


async def test_a_newer_checkpoint_is_left_untouched_and_a_damaged_one_is_replaced(relay, enrolled):
    scout, keys = enrolled, enrolled.identity.keys
    http = await relay.http_client(scout.identity)
    with closing(Ledger(scout.folder / "blank.db")) as ledger:
        blank = ledger.checkpoint().encrypt(keys)
    for age, (version, is_kept) in enumerate(((2, True), (1, False))):
        content = nip44.encrypt(
            json.dumps({"v": version}), nip44.conversation_key(keys, keys.public)
        )
        await http.publish(
            msgspec.structs.replace(blank, content=content, created_at=int(time.time()) + age)
        )
        async with scout.running():
            assert await answered(scout, await scout.ask("say fine")) == ["fine"]
        assert ((await record(scout)).content == content) is is_kept


def test_a_full_checkpoint_fits_in_one_event_and_forgets_nothing_above_its_floor(tmp_path):
    with closing(Ledger(tmp_path / "ledger.db")) as ledger:
        ledger.mark_handled(f"{n:012x}".ljust(64, "0") for n in range(checkpoints.MAX_HANDLED + 1))
        now, full = int(time.time()), ledger.checkpoint()
    assert len(full.handled) == checkpoints.MAX_HANDLED and full.floor >= now
    moments = [(id_, (now, 999)) for id_ in full.handled]
    stay = checkpoints.ChannelCheckpoint(now, False, 1000, now)
    full = msgspec.structs.replace(
        full,
        open=[id_.ljust(64, "0") for id_ in full.handled[: checkpoints.MAX_OPEN]],
        prompted=dict(moments[: checkpoints.MAX_PROMPTED]),
        threads=dict(moments[: checkpoints.MAX_THREADS]),
        channels={channels.new_id(): stay for _ in range(checkpoints.MAX_CHANNELS)},
    )
    keys = Keys.generate()
    assert Checkpoint.decrypt(full.encrypt(keys).sign(keys), keys) == full
