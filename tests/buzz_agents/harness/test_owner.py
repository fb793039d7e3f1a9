"""The owner stays in command."""

import asyncio

import pytest
from msgspec.structs import replace

from buzz_core.client.sync.agent_activity import ActivityKind
from buzz_core.protocol.agents import observer
from buzz_core.protocol.agents.observer import OwnerControl
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Message, Thread
from tests.support.agent import acp_log, acp_messages
from tests.support.processes import running
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


@pytest.mark.parametrize("how", ["hang", "hang stubbornly"])
async def test_cancel_ends_the_turn_and_what_waits_and_the_next_one_runs(scout, how):
    question, waiting = await scout.busy(how), await scout.ask("waiting")
    assert await scout.answer_to(await scout.ask("!cancel")) == ["Cancelled."]
    assert await scout.answer_to(await scout.ask("!cancel")) == ["Nothing to cancel."]
    assert await scout.answer_to(await scout.ask("next")) == ["You said: next"]
    for dropped in (question, waiting):
        assert await scout.words(dropped, 1) == ["My owner cancelled this."]
    assert (len(acp_log(scout.folder, "session/cancel")), len(scout.prompts)) == (1, 2)


async def test_a_notice_comes_after_a_question_from_a_clock_that_is_ahead(scout):
    await scout.answer_to(await scout.ask("hi"))  # While it catches up, that would count as old.
    command = messages.post(scout.channel.id, "!cancel", mentions=[scout.key])
    early = await scout.owner.client.publish(replace(command, created_at=command.created_at + 300))
    assert await scout.words(Message.parse(early), 1) == ["Nothing to cancel."]


async def test_cancel_ends_the_turns_child_processes(scout):
    await scout.busy("hang with a child")
    path = scout.folder / "child.mark"
    child = await until(lambda: path.exists() and path.read_text())
    assert running(child)
    await scout.ask("!cancel")
    await until(lambda: not running(child))


async def test_commands_work_as_people_type_them_in_any_client(scout):
    root = await scout.ask("hello")
    await scout.answer_to(root)
    npub, channel = scout.identity.keys.npub, scout.channel.id
    for command in (
        messages.post(channel, "@Scout, !Cancel ", mentions=[scout.key]),
        messages.post(channel, "**@scout** `!cancel`"),
        messages.post(channel, f"nostr:{npub} !cancel", mentions=[scout.key]),
        messages.post(channel, "!cancel", thread=Thread.under(root.id)),
    ):
        sent = Message.parse(await scout.owner.client.publish(command))
        assert await scout.words(sent, 1) == ["Nothing to cancel."]
    assert len(scout.prompts) == 1


async def test_rotate_opens_a_new_session_and_keeps_what_waits(scout):
    before = await scout.answer_to(await scout.ask("session"))
    assert await scout.answer_to(await scout.ask("session")) == before
    await scout.busy()
    waiting = await scout.ask("session")
    await scout.ask("!rotate")
    (after,) = await scout.answer_to(waiting)
    assert after.startswith("This is") and [after] != before
    assert [f"This is {x['sessionId']}" for x in acp_log(scout.folder, "session/close")] == before


async def test_shutdown_is_obeyed_once_and_never_replayed(enrolled):
    async with enrolled.running() as process:
        await enrolled.busy()
        assert await enrolled.words(await enrolled.ask("!shutdown"), 1) == ["Shutting down."]
        assert await process.wait() == 0
    await until(lambda: not enrolled.owner.state.people.is_present(enrolled.key))
    stale, missed = await enrolled.ask("!shutdown"), await enrolled.ask("missed")
    async with enrolled.running():
        assert await enrolled.answer_to(missed) == ["You said: missed"]
        assert "I was not running" in (await enrolled.words(stale, 1))[0]
    assert len(enrolled.prompts) == 2


@pytest.mark.parametrize(("verb", "said"), [("allow", "yes"), ("deny", "no")])
async def test_the_owner_alone_decides_a_permission(relay, enrolled, verb, said):
    async with enrolled.running("--respond-to=anyone"):
        question, channel = await enrolled.ask("run touch proof"), enrolled.channel.id
        approval = await enrolled.approval()
        assert (approval.title, approval.action) == ("run a command", "touch proof")
        stranger = await relay.peer()
        assert "touch proof" not in str(await stranger.read({"kinds": [30078]}))
        opposite = f"!{'deny' if verb == 'allow' else 'allow'} {approval.id}"
        await stranger.publish(messages.post(channel, opposite, mentions=[approval.agent]))
        await enrolled.owner.client.publish(messages.post(channel, f"!{verb} {approval.id}"))
        await until(lambda: [x.text for x in enrolled.said(question)] == [f"The owner said {said}"])
        assert (enrolled.folder / "proof").exists() == (verb == "allow")
        assert enrolled.owner.state.pending_approvals() == []
        reused = await enrolled.ask(f"!allow {approval.id}")
        assert await enrolled.answer_to(reused) == [f"No request {approval.id} is waiting."]


async def test_silence_lapses_an_approval_if_the_owner_has_set_a_timeout(enrolled):
    async with enrolled.running("--approval-timeout=1"):
        question = await enrolled.ask("run touch proof")
        expected = ["My owner did not answer, so I may not run a command.", "The owner said no"]
        await until(lambda: [reply.text for reply in enrolled.said(question)] == expected)
    assert "Nobody answered in time" in enrolled.prompts[1]
    assert not (enrolled.folder / "proof").exists()


async def test_cancel_withdraws_a_request(scout):
    await scout.ask("run touch proof")
    await scout.approval()
    assert await scout.answer_to(await scout.ask("!cancel")) == ["Cancelled."]
    await until(lambda: not scout.owner.state.pending_approvals())
    assert not (scout.folder / "proof").exists()


@pytest.mark.parametrize(("flags", "warns"), [((), False), (("--sandbox=off",), True)])
async def test_not_asking_is_a_choice_with_a_warning_if_it_has_no_sandbox(
    enrolled, capsys, flags, warns
):
    async with enrolled.running("--permission-mode=bypassPermissions", *flags):
        assert await enrolled.answer_to(await enrolled.ask("run true")) == ["The owner said yes"]
    assert ("asks no permission" in capsys.readouterr().out) == warns


async def test_accepting_edits_stops_at_its_folder(enrolled, tmp_path):
    (enrolled.folder / "way-out").symlink_to(tmp_path)
    async with enrolled.running("--permission-mode=accept-edits"):
        assert await enrolled.answer_to(await enrolled.ask("edit src/a.py")) == [
            "The owner said yes"
        ]
        for path in ("../a.py", "way-out/a.py", ".git/hooks/pre-commit", "~/a.py"):
            await enrolled.ask(f"edit {path}")
            approval = await enrolled.approval()
            assert path in approval.action
            await enrolled.owner.decide(approval, allow=False)
            await until(lambda: not enrolled.owner.state.pending_approvals())


@pytest.mark.parametrize(
    ("flag", "words"),
    [("turns=2", "2 turns"), ("tokens=200", "200 tokens"), ("cost=0.5", "$0.50")],
)
async def test_a_budget_worth_two_turns_refuses_the_third_also_after_a_restart(
    enrolled, flag, words
):
    async with enrolled.running(f"--daily-{flag}"):
        answers = [await enrolled.answer_to(await enrolled.ask(x)) for x in ("a", "b", "c")]
    async with enrolled.running(f"--daily-{flag}"):
        answers.append(await enrolled.answer_to(await enrolled.ask("d")))
    assert [f"budget of {words}" in text for (text,) in answers] == [False, False, True, True]
    assert await enrolled.owner.agent_activity.spend_today(enrolled.key) == Spend(2, 200, 0.5)


async def test_the_owner_watches_and_cancels_by_frames(relay, enrolled):
    owner, activity = enrolled.owner, enrolled.owner.agent_activity.activity[enrolled.key]
    async with enrolled.running("--relay-observer"):
        question = await enrolled.ask("show")
        await until(lambda: any(step.diff for step in activity.steps))
        _, plan, thought, command, edit = activity.steps
        assert (plan.text, thought.text) == ("[>] Read the log", "It may be the lock file.")
        assert (command.command, command.status) == ("tail ci.log", "completed")
        assert "-httpx 27\n+httpx 28" in edit.diff
        assert list(activity.report.working_since) == [enrolled.channel.id]
        order = OwnerControl("cancel_turn", enrolled.channel.id)
        await owner.client.publish(observer.control(owner.identity.keys, enrolled.key, order))
        assert await enrolled.answer_to(question) == ["My owner cancelled this."]
        await until(
            lambda: (
                activity.steps[-1].kind is ActivityKind.ERROR and not activity.report.working_since
            )
        )


async def test_no_name_can_swallow_a_command_and_no_edit_can_smuggle_one(scout, bo):
    await bo.client.set_name("Scout !cancel")
    await until(lambda: scout.owner.state.people[bo.me].name == "Scout !cancel")
    await scout.busy()
    waiting = await scout.ask("waiting")
    await scout.owner.edit(scout.channel, waiting, "@Scout !shutdown")
    await scout.ask("!rotate")
    assert await scout.answer_to(waiting) == ["You said: waiting"]
    typed = [messages.post(scout.channel.id, x) for x in ("@Scout !cancel", "!cancel @Scout")]
    sent = [Message.parse(await scout.owner.client.publish(each)) for each in typed]
    for command in (*sent, await scout.ask("!cancel")):
        assert await scout.words(command, 1) == ["Nothing to cancel."]


async def test_cancel_takes_a_follow_up_that_is_being_offered_to_the_turn(enrolled):
    async with enrolled.running("--agent-arg=--steers"):
        question = await enrolled.ask("run true")
        await enrolled.approval()
        await enrolled.ask("more", question.id)
        await until(lambda: acp_log(enrolled.folder, "_session/steering"))
        await enrolled.ask("!cancel")
        await enrolled.answer_to(await enrolled.ask("next"))
    assert len(enrolled.prompts) == 2


async def test_a_cancel_during_a_timeouts_clean_up_still_ends_the_runtime(enrolled):
    async with enrolled.running("--max-turn-duration=0.3"):
        await enrolled.ask("hang stubbornly")
        (cancel,) = await until(lambda: acp_messages(enrolled.folder, "session/cancel"))
        await enrolled.ask("!cancel")
        await until(lambda: not running(cancel["process"]))


@pytest.mark.parametrize("cost", ["5", "nan"])
async def test_a_turn_that_ends_in_a_limit_still_counts_what_it_used(enrolled, cost):
    async with enrolled.running("--daily-tokens=500", "--retry-delay=0.01"):
        delayed, refused = await enrolled.answer_to(await enrolled.ask(f"burn {cost}"))
    assert ("hit a limit" in delayed, "budget of" in refused, len(enrolled.prompts)) == (
        True,
        True,
        1,
    )


async def test_a_follow_up_does_not_end_the_days_last_turn(enrolled):
    async with enrolled.running("--daily-turns=1"):
        question = await enrolled.busy()
        assert "budget of" in (await enrolled.words(await enrolled.ask("more", question.id), 1))[0]
        assert acp_log(enrolled.folder, "session/cancel") == []


async def test_mentions_in_three_channels_at_once_share_the_days_one_turn(enrolled):
    scouts = [enrolled, *[await enrolled.in_new_channel(name) for name in ("two", "three")]]
    async with enrolled.running("--daily-turns=1", "--agents=3"):
        questions = await asyncio.gather(*(each.ask("say once") for each in scouts))
        replies = [await x.answer_to(asked) for x, asked in zip(scouts, questions, strict=True)]
    refusal = "I have used today's budget of 1 turn. Ask tomorrow, or once it is raised."
    assert sorted(replies) == [[refusal], [refusal], ["once"]]
    assert len(enrolled.prompts) == 1
