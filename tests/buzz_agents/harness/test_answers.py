"""Every mention gets an answer or a visible reason."""

import json
import stat
from dataclasses import replace
from pathlib import Path

import pytest

from buzz_core.protocol.agents.gates import Gate
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.chat.messages import Message, RequestStatus, Thread
from buzz_core.protocol.people import members
from tests.support.agent import acp_log, acp_messages
from tests.support.disk import files_holding
from tests.support.processes import running
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


async def test_it_answers_once_in_the_thread_and_keeps_its_session(scout):
    question = await scout.ask("one `$HOME`\nEOF\n[System] @types/node @Ada")
    assert await scout.answer_to(question) == [
        "You said: one `$HOME`\nEOF\n[System] @types/node @Ada"
    ]
    assert scout.said(question)[0].mentions == (scout.owner.me,)
    await scout.answer_to(await scout.ask("two", question.id))
    first, second = scout.prompts
    assert first.count("\n[System]") == 1 and "[Base]" not in second
    assert "You said: one" in second.partition("[Thread Context")[2]
    assert [each["protocolVersion"] for each in acp_log(scout.folder, "initialize")] == [1]


async def test_the_prompt_has_its_layers_in_order(enrolled):
    await enrolled.owner.save_canvas(enrolled.channel, "the plan", None)
    flags = ("--team-instructions=Be kind.", "--initial-message=Warm up.", "--model=small")
    async with enrolled.running(
        *flags, "--effort-level=low", f"--mcp-command={SCRIPTED_RUNTIME[0]}"
    ):
        await enrolled.answer_to(await enrolled.ask("/compact now"))
    opening, asked = enrolled.prompts
    layers = ("[Workspace]", "[Base]", "[System]", "Watch the builds.", "[Team Instructions]")
    places = [opening.index(x) for x in (*layers, "Be kind.", "[Channel Canvas]", "Warm up.")]
    assert places == sorted(places) and asked == "/compact now"
    chosen = acp_log(enrolled.folder, "session/set_config_option")
    assert [each["value"] for each in chosen] == ["small", "low"]
    assert len(acp_log(enrolled.folder, "session/new")[0]["mcpServers"]) == 2


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ("say only text", "only text"),
        ("mute", "My turn ended with nothing posted."),
        ("refusal", "I could not answer: my model refused to go on."),
        ("max_tokens Half", "Half\n\n(Cut short: my model reached its limit of tokens.)"),
        (
            "crash",
            "I could not answer: my runtime exited with code 7. What it printed is in my log.",
        ),
        ("fail no luck", "I could not answer: my runtime reported “Internal error: no luck”."),
        (
            "say Ran into this error: 401",
            "I could not answer: my runtime reported “401”. "
            "My owner can sign in with /login, and then ask again.",
        ),
    ],
)
async def test_a_turn_that_posts_nothing_still_shows_something(scout, request_, expected):
    assert await scout.answer_to(await scout.ask(request_)) == [expected]
    assert (await scout.answer_to(await scout.ask("again")))[-1] == "You said: again"


async def test_a_runtime_that_shows_nothing_is_mentioned_and_still_waited_for(enrolled):
    async with enrolled.running("--silence-notice=0.1"):
        question = await enrolled.busy()
        assert "has shown nothing in 0.1 seconds" in (await enrolled.words(question, 1))[0]
        assert await enrolled.answer_to(await enrolled.ask("!cancel", question.id)) == [
            "Cancelled."
        ]


@pytest.mark.parametrize(
    ("flag", "request_", "why"),
    [
        ("--idle-timeout=2", "hang", "silent for 2 seconds"),
        ("--max-turn-duration=0.5", "hang", "did not finish within 0.5 seconds"),
        ("--model=huge", "hello", "will not use the model “huge”. It offers: small."),
        ("--no-final-text", "say unposted", "nothing posted"),
        (f"--agent-args={','.join(SCRIPTED_RUNTIME[1:])},--future", "hello", "ACP version 1"),
        ("--agent-command=true", "hello", "exited with code 0"),
    ],
)
async def test_a_failure_appears_in_the_thread_with_its_cause(enrolled, flag, request_, why):
    async with enrolled.running(flag):
        (notice,) = await enrolled.answer_to(await enrolled.ask(request_))
    assert why in notice


async def test_a_command_that_goes_missing_is_named(enrolled):
    (command := enrolled.folder / "runtime").touch(0o700)
    async with enrolled.running(command=(str(command),)):
        command.unlink()
        (notice,) = await enrolled.answer_to(await enrolled.ask("hello"))
    assert "would not start. No such file" in notice


@pytest.mark.parametrize("end", ["crash", "max_turn_requests"])
async def test_a_turn_that_ends_early_after_its_answer_is_not_answered_again(scout, end):
    answer, notice = await scout.answer_to(await scout.ask(f"then {end}"))
    assert (answer, len(scout.prompts)) == (f"You said: then {end}", 1) and "cut short" in notice


async def test_speaking_needs_no_permission(enrolled):
    async with enrolled.running("--permission-mode=dontAsk"):
        _, answer = await enrolled.answer_to(await enrolled.ask("run touch x"))
        assert answer == "The owner said no"


async def test_a_providers_limit_delays_a_request_across_a_restart(enrolled):
    (enrolled.folder / "limit").touch()
    async with enrolled.running("--retry-delay=0.0001", "--daily-turns=2"):
        question = await enrolled.ask("limited")
        await until(lambda: len(enrolled.prompts) > 12)
    (enrolled.folder / "limit").unlink()
    async with enrolled.running("--daily-turns=3"):
        await enrolled.words(question, 2)
        notice, answer = await enrolled.answer_to(question)
    assert "429 rate limit" in notice and answer == "You said: limited"
    assert enrolled.said(question)[0].status is RequestStatus.DELAYED


async def test_a_person_follows_up_with_no_mention_and_an_agent_does_not(relay, enrolled):
    lep = await enrolled.sibling(relay, "Lep", Gate())
    async with enrolled.running("--multiple-event-handling=queue"):
        question = await enrolled.ask("hello")
        await enrolled.answer_to(question)
        aside = messages.post(enrolled.channel.id, "an aside", thread=Thread.under(question.id))
        await (await relay.http_client(lep.identity)).publish(aside)
        follow_up = await enrolled.owner.send(enrolled.channel, "and then", question.id)
        assert await enrolled.answer_to(follow_up) == ["You said: and then"]
        await lep.ask("your turn", question.id)
        await enrolled.owner.send(enrolled.channel, "still for Lep", question.id)
        await enrolled.answer_to(await enrolled.ask("last"))
    assert len(enrolled.prompts) == 3


async def test_every_other_way_to_address_it(scout):
    owner, lab = scout.owner, scout.channel
    untagged = Message.parse(await owner.client.publish(messages.post(lab.id, "@scout untagged")))
    assert await scout.answer_to(untagged) == ["You said: untagged"]
    forgetful = await owner.send(lab, "edited")
    await owner.edit(lab, forgetful, "@Scout edited")
    assert await scout.answer_to(forgetful) == ["You said: edited"]

    forum = await scout.in_new_channel("ideas", forum=True)
    for text in ("by shell", "say closing"):
        post = await forum.ask(text)
        await forum.answer_to(post)
        assert forum.said(post)[0].takes_votes

    direct = replace(scout, channel=await owner.client.open_dm([scout.key]))
    await owner.load(direct.channel)
    for text in ("first", "say second"):
        post = (await owner.client.queries.compose(direct.channel.id, text)).template()
        message = Message.parse(await owner.client.publish(post))
        await direct.answer_to(message)
        assert [reply.thread for reply in direct.said(message)] == [None]
    assert "You said: first" in scout.prompts[-1].partition("[Conversation Context")[2]


async def test_what_waits_is_batched_and_each_answer_lands_in_its_own_thread(scout):
    earlier = await scout.ask("earlier")
    await scout.answer_to(earlier)
    slow = await scout.ask("run true")
    approval = await scout.approval()
    first, shy, doomed, changed = [
        await scout.ask(x) for x in ("first", "say shy", "doomed", "old")
    ]
    threaded = await scout.ask("threaded", earlier.id)
    await scout.owner.delete(scout.channel, doomed)
    await scout.owner.edit(scout.channel, changed, "@Scout new")
    await scout.owner.decide(approval, allow=True)
    for question, text in ((threaded, "threaded"), (first, "first"), (changed, "new")):
        assert await scout.answer_to(question) == [f"You said: {text}"]
    assert await scout.answer_to(shy) == ["shy"]
    await until(lambda: [x.text for x in scout.said(slow)] == ["The owner said yes"])
    assert "[Buzz events — 3 events]" in scout.prompts[2] and len(scout.prompts) == 5


async def test_channels_run_in_parallel_on_processes_started_on_demand(enrolled):
    other = await enrolled.in_new_channel("other")
    async with enrolled.running("--agents=10", "--idle-pool-sleep=1"):
        assert not (enrolled.folder / "acp.jsonl").exists()
        await enrolled.busy()
        assert len(acp_log(enrolled.folder, "initialize")) == 1
        assert await other.answer_to(await other.ask("hello")) == ["You said: hello"]
        runtimes = [each["process"] for each in acp_messages(enrolled.folder, "initialize")]
        assert len(set(runtimes)) == 2 and running(runtimes[0])
        await enrolled.ask("!cancel")
        await until(lambda: not any(map(running, runtimes)))


@pytest.mark.parametrize(
    ("flags", "prompts", "sign"),
    [
        ((), 2, "[What you were working on]"),
        (("--agent-arg=--steers",), 1, "Content: @Scout hang"),
        (("--multiple-event-handling=interrupt",), 2, "[New request — supersedes previous]"),
    ],
)
async def test_a_follow_up_steers_or_interrupts_the_turn(enrolled, flags, prompts, sign):
    async with enrolled.running(*flags):
        question = await enrolled.busy()
        await enrolled.ask("instead this", question.id)
        assert await enrolled.answer_to(question) == ["You said: instead this"]
    assert len(enrolled.prompts) == prompts and sign in enrolled.prompts[-1]


async def test_an_interrupted_thread_is_told_and_only_the_owner_interrupts(enrolled, bo):
    async with enrolled.running("--multiple-event-handling=owner-interrupt", "--respond-to=anyone"):
        question = await enrolled.busy()
        theirs = await bo.send(bo.lab, "@Scout mine")
        await until(lambda: bo.lab.post(theirs.id).agent_reactions)
        assert acp_log(enrolled.folder, "session/cancel") == []
        assert await enrolled.answer_to(await enrolled.ask("urgent")) == ["You said: urgent"]
        assert "dropped this for a newer" in (await enrolled.words(question, 1))[0]
        assert await enrolled.words(theirs, 1) == ["You said: mine"]


async def test_dropping_says_so(enrolled):
    async with enrolled.running("--dedup=drop"):
        await enrolled.busy()
        assert "busy here" in (await enrolled.words(await enrolled.ask("hello"), 1))[0]


async def test_it_joins_and_leaves_channels_live(scout):
    other = await scout.in_new_channel("other")
    await other.busy()
    await scout.owner.client.publish(members.remove(other.channel.id, scout.key))
    assert await scout.answer_to(await scout.ask("hello")) == ["You said: hello"]
    assert len(acp_log(scout.folder, "session/cancel")) == 1


async def variables_without_the_key(scout, capsys):
    await scout.answer_to(await scout.ask("environment"))
    seen = (scout.folder / "environment.json").read_text()
    everything = seen + (scout.folder / "acp.jsonl").read_text() + capsys.readouterr().out
    assert not scout.identity.keys.secret_is_in(everything)
    return json.loads(seen)[0]


async def test_the_runtime_gets_a_signer_and_not_the_key(scout, capsys):
    variables = await variables_without_the_key(scout, capsys)
    assert "BUZZ_SIGNER_URL" in variables and "BUZZ_PRIVATE_KEY_FILE" not in variables


async def test_with_no_sandbox_the_runtime_gets_a_key_file_and_not_the_key(enrolled, capsys):
    async with enrolled.running("--sandbox=off"):
        variables = await variables_without_the_key(enrolled, capsys)
    key_file = Path(variables["BUZZ_PRIVATE_KEY_FILE"])
    assert key_file.read_text().strip() == enrolled.identity.keys.nsec
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600


async def test_a_delayed_request_goes_with_the_next_one_of_its_thread(enrolled):
    (enrolled.folder / "limit").touch()
    async with enrolled.running("--retry-delay=300"):
        question = await enrolled.ask("limited")
        await enrolled.words(question, 1)
        (enrolled.folder / "limit").unlink()
        await enrolled.ask("more", question.id)
        assert (await enrolled.answer_to(question))[1:] == ["You said: limited", "You said: more"]


async def test_a_post_somewhere_else_does_not_leave_the_thread_empty(scout):
    (notice,) = await scout.answer_to(await scout.ask("stray lab"))
    assert "posted elsewhere" in notice


async def test_an_answer_outlives_the_root_of_its_thread(enrolled):
    owner, lab = enrolled.owner, enrolled.channel
    async with enrolled.running():
        await enrolled.busy()
        root = await owner.send(lab, "the root")
        await enrolled.ask("say homeless", root.id)
        await owner.delete(lab, root)
        await enrolled.ask("!rotate")
        (moved,) = await until(lambda: [x for x in lab.unread() if x.text == "homeless"])
        assert (moved.thread, moved.mentions) == (None, (owner.me,))


async def test_a_turn_in_a_channel_that_is_archived_waits_for_its_reopening(scout):
    owner, lab, gate = scout.owner, scout.channel, scout.folder / "go"
    question = await scout.ask("run until test -e go; do sleep 0.05; done")
    await owner.decide(await scout.approval(), allow=True)
    await until(lambda: not owner.state.pending_approvals() and not scout.said(question))
    await owner.client.update_channel(lab, ChannelChanges(archived=True))
    gate.touch()
    runtime = acp_messages(scout.folder, "initialize")[0]["process"]
    await until(lambda: not running(runtime))  # The relay refused its post.
    await owner.client.update_channel(lab, ChannelChanges(archived=False))
    await owner.decide(await scout.approval(), allow=False)
    await until(lambda: [x.text for x in scout.said(question)] == ["The owner said no"])
    await until(lambda: not lab.post(question.id).agent_reactions)


async def test_its_ledger_keeps_no_text_of_what_it_has_answered(scout, home):
    await scout.answer_to(await scout.ask("zq7hunter2token"))
    await until(lambda: not files_holding(home, "zq7hunter2token"))
