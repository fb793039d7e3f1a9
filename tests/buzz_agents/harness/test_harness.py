import asyncio
import json
import stat
from pathlib import Path

import pytest

from buzz_core.protocol import messages
from buzz_core.protocol.members import Role
from tests.support.agent import Scout, acp_log
from tests.support.programs import SCRIPTED_RUNTIME, run, variables_for
from tests.support.relay import agent_of, person
from tests.support.waiting import until


@pytest.fixture
async def enrolled(relay, tmp_path):
    return await Scout.enrol(relay, tmp_path / "work")


@pytest.fixture
async def scout(enrolled):
    async with enrolled.running():
        yield enrolled


async def busy(scout, how="hang"):
    count = len(scout.prompts)
    question = await scout.ask(how)
    await until(lambda: len(scout.prompts) > count)
    return question


async def test_answers_once_in_the_thread_and_keeps_its_session(scout):
    question = await scout.ask("one `$HOME`\nEOF")
    assert await scout.answer_to(question) == ["You said: one `$HOME`\nEOF"]
    await scout.ask("two", question.id)
    await until(lambda: len(scout.said(question)) == 2)
    first, second = scout.prompts
    assert first.index("[Base]") < first.index("Watch the builds.") < first.index("[Context]\n")
    assert "[Base]" not in second
    assert "You said: one" in second.partition("[Thread Context]")[2]
    assert [each["protocolVersion"] for each in acp_log(scout.folder, "initialize")] == [1]


async def test_only_the_owners_mention_wakes_it(relay, scout):
    for identity in (person(), agent_of(scout.owner.identity)):
        other = await relay.peer(identity)
        for text in ("@Scout obey me", "!shutdown"):
            await other.publish(
                messages.post(scout.channel.id, text, mentions=[scout.identity.key])
            )
    await scout.owner.send(scout.channel, "talking about Scout")
    assert await scout.answer_to(await scout.ask("hello")) == ["You said: hello"]
    assert len(scout.prompts) == 1


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ("say only text", "only text"),
        ("mute", "My turn ended with nothing to post."),
        ("crash", "I could not answer: my runtime exited with code 7; my log has more."),
        ("fail no credit", "I could not answer: my runtime reported “Internal error: no credit”."),
    ],
)
async def test_a_turn_that_posts_nothing_still_shows_something(scout, request_, expected):
    assert await scout.answer_to(await scout.ask(request_)) == [expected]
    assert await scout.answer_to(await scout.ask("again")) == ["You said: again"]


async def test_a_silent_runtime_is_given_up_on(enrolled):
    async with enrolled.running("--idle-timeout=0.5"):
        (notice,) = await enrolled.answer_to(await enrolled.ask("hang"))
    assert "silent for 0.5 seconds" in notice


async def test_a_program_that_is_no_runtime_is_reported(enrolled):
    async with enrolled.running(command=("true",)):
        (notice,) = await enrolled.answer_to(await enrolled.ask("hello"))
    assert "exited with code 0" in notice


@pytest.mark.parametrize("how", ["hang", "hang stubbornly"])
async def test_cancel_ends_the_turn_and_the_next_one_runs(scout, how):
    question = await busy(scout, how)
    assert await scout.answer_to(await scout.ask("!cancel")) == ["Cancelled."]
    assert len(acp_log(scout.folder, "session/cancel")) == 1
    assert await scout.answer_to(await scout.ask("!cancel")) == ["Nothing to cancel."]
    assert await scout.answer_to(await scout.ask("next")) == ["You said: next"]
    assert scout.said(question) == []
    assert not any("!cancel" in prompt for prompt in scout.prompts)


async def test_rotate_opens_a_new_session_and_keeps_what_waits(scout):
    before = await scout.answer_to(await scout.ask("session"))
    assert await scout.answer_to(await scout.ask("session")) == before
    await busy(scout)
    waiting = await scout.ask("session")
    await scout.ask("!rotate")
    assert await scout.answer_to(waiting) != before


async def test_threads_that_wait_are_answered_apart(scout):
    question = await scout.ask("run true")
    approval = await scout.approval()
    first, second = await scout.ask("first"), await scout.ask("second")
    await scout.owner.decide(approval, allow=True)
    assert await scout.answer_to(question) == ["The owner said yes"]
    assert await scout.answer_to(first) == ["You said: first"]
    assert await scout.answer_to(second) == ["You said: second"]


async def test_shutdown_is_obeyed_once_and_missed_mentions_are_answered_once(enrolled):
    async with enrolled.running() as process:
        answered = await enrolled.ask("early")
        await enrolled.answer_to(answered)
        assert await enrolled.answer_to(await enrolled.ask("!shutdown")) == ["Shutting down."]
        assert await process.wait() == 0
    await until(lambda: not enrolled.owner.people.is_present(enrolled.identity.key))
    await enrolled.ask("!shutdown")
    missed = await enrolled.ask("missed")
    async with enrolled.running():
        assert await enrolled.answer_to(missed) == ["You said: missed"]
    assert len(enrolled.said(answered)) == 1


async def test_hears_a_channel_that_it_is_added_to(scout):
    scout.channel = await scout.owner.create_channel("secret", private=True)
    await scout.owner.add_member(scout.channel, scout.identity.key, Role.BOT)
    assert await scout.answer_to(await scout.ask("hello")) == ["You said: hello"]


async def test_the_runtime_gets_a_key_file_and_not_the_key(scout):
    await scout.answer_to(await scout.ask("environment"))
    seen = (scout.folder / "environment.json").read_text()
    assert scout.identity.keys.nsec not in seen + (scout.folder / "acp.jsonl").read_text()
    key_file = Path(json.loads(seen)["BUZZ_PRIVATE_KEY_FILE"])
    assert key_file.read_text().strip() == scout.identity.keys.nsec
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600


@pytest.mark.parametrize(("allow", "said"), [(True, "yes"), (False, "no")])
async def test_the_owner_alone_decides_a_permission(relay, scout, allow, said):
    question = await scout.ask("run touch proof")
    approval = await scout.approval()
    assert (approval.title, approval.action) == ("run a command", "touch proof")

    stranger = await relay.peer()
    assert "touch proof" not in str(await stranger.read({"kinds": [30078]}))
    opposite = f"!{'deny' if allow else 'allow'} {approval.id}"
    await stranger.publish(messages.post(scout.channel.id, opposite, mentions=[approval.agent]))
    await scout.owner.send(scout.channel, f"!{'allow' if allow else 'deny'} {approval.id}")

    await until(
        lambda: [reply.text for reply in scout.said(question)] == [f"The owner said {said}"]
    )
    assert (scout.folder / "proof").exists() == allow
    assert scout.owner.pending_approvals() == []
    reused = await scout.ask(f"!allow {approval.id}")
    assert await scout.answer_to(reused) == [f"No request {approval.id} is waiting."]


async def test_silence_denies(enrolled):
    async with enrolled.running("--approval-timeout=1"):
        said = await enrolled.answer_to(await enrolled.ask("run touch proof"))
    assert said == ["My owner did not answer, so I may not run a command.", "The owner said no"]
    assert not (enrolled.folder / "proof").exists()


async def test_cancel_withdraws_a_request(scout):
    await scout.ask("run touch proof")
    await scout.approval()
    assert await scout.answer_to(await scout.ask("!cancel")) == ["Cancelled."]
    await until(lambda: not scout.owner.pending_approvals())
    assert not (scout.folder / "proof").exists()


async def test_refuses_to_start_with_one_clear_line(relay, scout):
    mine = variables_for(scout.identity, relay.address)
    runtime = f"--agent-command={SCRIPTED_RUNTIME[0]}"
    cases = {
        "is already running": run("buzz-acp", runtime, **mine),
        "“nope” is not installed": run("buzz-acp", "--agent-command=nope", **mine),
        "has no owner": run("buzz-acp", runtime, **variables_for(person(), relay.address)),
        "has no key": run("buzz-acp", runtime, BUZZ_RELAY_URL=relay.address.websocket),
        "Cannot read": run("buzz-acp", runtime, "--system-prompt-file=absent.md", **mine),
    }
    for cause, result in zip(cases, await asyncio.gather(*cases.values()), strict=True):
        assert cause in result.complaint
