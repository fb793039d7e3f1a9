"""Stops, crashes and bad connections."""

import asyncio
import os
import signal
import sys

import psutil
import pytest

from buzz_core.nostr.address import RelayAddress
from relay import limits
from tests.support.agent import Scout, acp_messages
from tests.support.buzz_imitation import Quota, imitated_buzz
from tests.support.many import channels_with
from tests.support.processes import has_ended, running
from tests.support.programs import SCRIPTED_RUNTIME, run, unused_port, variables_for
from tests.support.proxy import relay_behind_proxy
from tests.support.relay import person, running_relay
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


async def test_nothing_is_answered_twice_after_both_relay_and_harness_restart(tmp_path):
    port = unused_port()
    async with running_relay(tmp_path / "relay", port=port) as relay:
        scout = await Scout.enrol(relay, tmp_path / "work")
        async with scout.running():
            answered = await scout.ask("early")
            await scout.answer_to(answered)
        missed = [
            await scout.ask("missed"),
            await scout.owner.send(scout.channel, "more", answered.id),
        ]
    async with running_relay(tmp_path / "relay", port=port) as relay:
        scout.owner = await relay.workspace("Ada", scout.owner.identity)
        await scout.owner.load(channel := scout.owner.state.named("lab"))
        scout.channel = channel
        async with scout.running(command=(*SCRIPTED_RUNTIME, "--loads")):
            answers = [await scout.answer_to(question) for question in missed]
    assert answers == [["You said: missed"], ["You said: more"]] and len(scout.prompts) == 3


@pytest.mark.parametrize("flags", [(), ("--sandbox=off",)])  # Only a sandbox dies with its harness.
async def test_after_a_kill_it_ends_the_old_runtime_and_takes_the_turn_again(enrolled, flags):
    async with enrolled.running(*flags) as process:
        question = await enrolled.ask("run sleep 600")
        await enrolled.owner.decide(await enrolled.approval(), allow=True)
        runtime = running(acp_messages(enrolled.folder, "initialize")[0]["process"])
        await until(runtime.children)
        orphans = [runtime, *runtime.children(recursive=True)]
        os.kill(process.pid, signal.SIGKILL)
        async with enrolled.running(*flags):
            await until(lambda: len(enrolled.prompts) == 2)
            assert all(has_ended(each.pid) for each in orphans)
            await enrolled.owner.decide(await enrolled.approval(), allow=False)
            await until(
                lambda: [x.text for x in enrolled.said(question)] == ["The owner said no"],
                lambda: f"{enrolled.said(question)}",
            )
    assert "[Retry]" in enrolled.prompts[1]


@pytest.mark.parametrize(("ending", "is_typed"), [("kill", False), ("terminate", True)])
async def test_an_approval_is_answered_while_the_agent_is_stopped(enrolled, ending, is_typed):
    async with enrolled.running() as process:
        question = await enrolled.ask("run touch proof")
        approval = await enrolled.approval()
        await enrolled.words(question, 1)
        await enrolled.post_as_agent("Working on it", question)
        getattr(process, ending)()
        await process.wait()
    if is_typed:
        await enrolled.ask(f"!allow {approval.id}")
    else:
        await enrolled.owner.decide(approval, allow=True)
    async with enrolled.running():
        await enrolled.wait_until_idle()
        expected = ["Working on it", "The owner said yes"]
        await until(lambda: [x.text for x in enrolled.said(question)] == expected)
    assert (enrolled.folder / "proof").exists() and len(enrolled.prompts) == 2
    assert "Your owner allowed it" in enrolled.prompts[1] and "[Retry]" not in enrolled.prompts[1]


@pytest.mark.parametrize(
    ("can", "said"),
    [(("--loads",), ["blue"]), ((), ["I am in a new session", "I know nothing"])],
)
async def test_context_is_resumed_or_its_loss_is_announced(enrolled, can, said):
    for request in ("remember blue", "recall"):
        async with enrolled.running(command=(*SCRIPTED_RUNTIME, *can)):
            answer = await enrolled.answer_to(await enrolled.ask(request))
    assert [text.partition(",")[0] for text in answer] == said


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process")
async def test_a_full_disk_is_announced_and_the_next_start_answers(enrolled):
    async with enrolled.running() as process:
        await enrolled.answer_to(await enrolled.ask("say first"))
        psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (0, 0))
        question = await enrolled.ask("say second")
        assert "cannot write to my disk" in (await enrolled.words(question, 1))[0]
        assert await process.wait() == 1
    async with enrolled.running("--agent-arg=--loads"):
        assert (await enrolled.words(question, 2))[1:] == ["second"]


async def test_a_full_session_is_replaced(enrolled):
    async with enrolled.running("--max-turns-per-session=1", "--agent-arg=--loads"):
        first, second = [await enrolled.answer_to(await enrolled.ask("session")) for _ in range(2)]
    assert "new session" in second[0] and second[1] != first[0]


async def test_a_mention_during_a_dropped_socket_is_answered_once(tmp_path):
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        scout = await Scout.enrol(relay, tmp_path / "work")
        async with scout.running(at=proxy.address):
            proxy.drop(stay_down=True)
            question = await scout.ask("hello")
            proxy.drop(stay_down=False)
            assert await scout.answer_to(question) == ["You said: hello"]


async def test_a_relay_that_stops_pushing_or_throttles_is_still_heard(tmp_path):
    async with imitated_buzz(tmp_path / "relay") as buzz:
        scout = await Scout.enrol(buzz.relay, tmp_path / "work")
        async with scout.running("--poll-interval=0.5", at=buzz.address):
            buzz.pushes = False
            assert await scout.answer_to(await scout.ask("say one")) == ["one"]
            buzz.frames = buzz.requests = Quota(0, 1)
            other = await scout.in_new_channel("other")
            await until(lambda: buzz.requests.refusals > 1)
            buzz.frames = buzz.requests = Quota(1000, 1)
            assert await other.answer_to(await other.ask("say two")) == ["two"]


async def test_the_spelling_of_the_host_does_not_matter(enrolled):
    async with enrolled.running(at=RelayAddress("localhost", enrolled.owner.relay.port)):
        assert await enrolled.answer_to(await enrolled.ask("hello")) == ["You said: hello"]


async def test_a_heartbeat_and_an_exit_after_inactivity(enrolled):
    flags = ("--heartbeat-interval=10", "--heartbeat-prompt=Look around.", "--no-presence")
    async with enrolled.running(*flags):
        assert (await until(lambda: enrolled.prompts))[0].endswith("Look around.")
        assert not enrolled.owner.state.people.is_present(enrolled.key)
    async with enrolled.running("--exit-after-inactivity=1") as process:
        assert await process.wait() == 0


async def test_it_refuses_to_start_with_one_clear_line(relay, scout, tmp_path):
    mine, other = (variables_for(each, relay.address) for each in (scout.identity, person()))
    runtime = f"--agent-command={SCRIPTED_RUNTIME[0]}"
    (tmp_path / "rules").write_text('[[rules]]\nname="a"\nchannels="all"\nfilter="body == 1"')
    cases = {
        "“nope” is not installed": ["--agent-command=nope"],
        "Cannot read": ["--system-prompt-file=absent.md"],
        "needs keys": ["--respond-to=allowlist"],
        "goes only with": ["--dedup=drop", "--multiple-event-handling=steer"],
        "at least 10 seconds": ["--heartbeat-interval=3"],
        "body is not one of content": ["--subscribe=config", f"--config={tmp_path / 'rules'}"],
    }
    for cause, flags in cases.items():
        assert cause in (await run("buzz-acp", runtime, *flags, **other)).complaint
    twice, keyless = await asyncio.gather(
        run("buzz-acp", runtime, **mine), run("buzz-acp", runtime)
    )
    assert "is already running" in twice.complaint and "has no key" in keyless.complaint


async def test_it_lists_a_runtimes_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program, script = SCRIPTED_RUNTIME
    listed = await run(
        "buzz-acp", "models", "--json", "--agent-command", program, "--agent-args", script
    )
    assert listed.json == [{"id": "small", "name": "Small"}]


async def test_what_was_edited_or_deleted_while_it_was_down_counts(enrolled):
    async with enrolled.running():
        doomed = await enrolled.busy()
    changed = await enrolled.ask("deploy prod")
    await enrolled.owner.edit(enrolled.channel, changed, "@Scout deploy staging")
    await enrolled.owner.delete(enrolled.channel, doomed)
    async with enrolled.running():
        assert await enrolled.answer_to(changed) == ["You said: deploy staging"]
    assert len(enrolled.prompts) == 2


async def test_a_removal_during_a_dropped_socket_ends_the_turn(tmp_path):
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        scout = await Scout.enrol(relay, tmp_path / "work")
        async with scout.running(at=proxy.address):
            await scout.busy()
            proxy.drop(stay_down=True)
            await scout.owner.client.remove_member(scout.channel, scout.key)
            proxy.drop(stay_down=False)
            await until(lambda: acp_messages(scout.folder, "session/cancel"))


async def test_being_added_to_more_channels_than_a_socket_takes_does_not_stop_it(tmp_path):
    async with running_relay(tmp_path / "relay", rate_limit=False) as relay:
        scout = await Scout.enrol(relay, tmp_path / "work")
        async with scout.running():
            await channels_with(await relay.peer(), [scout.key], limits.SUBSCRIPTIONS + 10)
            last = await scout.in_new_channel("last")
            assert await last.answer_to(await last.ask("say here")) == ["here"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process")
async def test_a_turn_that_meets_a_full_disk_is_not_given_up_and_then_tried_again(enrolled):
    late = ': >started; until [ -e go ]; do sleep 0.05; done; exec "$0" "$1"'
    async with enrolled.running(command=("sh", "-c", late, *SCRIPTED_RUNTIME)) as process:
        question = await enrolled.ask("say done")
        await until((enrolled.folder / "started").exists)
        psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (0, 0))
        (enrolled.folder / "go").touch()
        assert await process.wait() == 1
    (said,) = await enrolled.words(question, 1)
    assert "I will take this up" in said
