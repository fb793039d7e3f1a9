"""Deleting a request withdraws it, whatever its state."""

import sqlite3
from contextlib import closing

import pytest

from buzz_core.local.files import agent_folder, home
from buzz_core.protocol.chat import messages
from tests.support.acp_client import scrubbed
from tests.support.agent import acp_log
from tests.support.disk import files_holding
from tests.support.mock_provider import mock_provider
from tests.support.waiting import until
from tests.support.wire_formats import Step

pytestmark = pytest.mark.e2e

SECRET = "zq7hunter2"


def copies(scout):
    return files_holding(agent_folder(scout.key, home()), SECRET)


async def posts(scout):
    wanted = messages.written_by(scout.key, scout.channel.id, 0)
    return [each.content for each in await scout.owner.client.http.query(wanted)]


async def assert_withdrawn(scout, next_answer="next"):
    await until(lambda: not scout.owner.state.pending_approvals())
    await until(lambda: not copies(scout), lambda: f"{copies(scout)}")
    assert (await scout.answer_to(await scout.ask("say next")))[-1] == next_answer

    async def has_said_nothing_else():
        return [x for x in await posts(scout) if "new session" not in x] == [next_answer]

    await until(has_said_nothing_else)


async def test_while_its_approval_waits(scout):
    question = await scout.ask(f"run touch {SECRET}")
    await scout.approval()
    assert copies(scout)
    await scout.owner.delete(scout.channel, question)
    await assert_withdrawn(scout)
    assert len(acp_log(scout.folder, "session/cancel")) == 1
    assert not (scout.folder / SECRET).exists()


async def test_an_edited_reply_that_waited_and_then_ran(scout):
    root = await scout.owner.send(scout.channel, "the root")
    first = await scout.busy()
    reply = await scout.ask("hang", root.id)
    await scout.owner.edit(scout.channel, reply, f"@Scout hang {SECRET}")
    await until(lambda: copies(scout))
    await scout.owner.delete(scout.channel, first)
    await until(lambda: SECRET in scout.prompts[-1])
    await scout.owner.delete(scout.channel, reply)
    await assert_withdrawn(scout)


async def test_a_turn_that_others_share_goes_on_without_the_approval(enrolled):
    kept = await enrolled.ask_ahead("hello")
    deleted = await enrolled.ask(f"run touch {SECRET}")
    async with enrolled.running("--agent-arg=--hardy"):
        await enrolled.approval()
        await enrolled.owner.delete(enrolled.channel, deleted)
        await until(lambda: not enrolled.owner.state.pending_approvals())
        assert await enrolled.answer_to(kept) == ["You said: hello"]
        await until(lambda: not copies(enrolled))
    assert len(enrolled.prompts) == 1 and not acp_log(enrolled.folder, "session/cancel")
    assert await posts(enrolled) == ["You said: hello\n"]
    assert not (enrolled.folder / SECRET).exists()


@pytest.mark.parametrize("is_past_the_horizon", [False, True])
async def test_while_the_harness_was_down(enrolled, is_past_the_horizon):
    async with enrolled.running() as process:
        question = await enrolled.ask(f"run touch {SECRET}")
        await enrolled.approval()
        process.kill()
    await enrolled.owner.delete(enrolled.channel, question)
    path = agent_folder(enrolled.key, home()) / "ledger.db"
    if is_past_the_horizon:  # As after a day away, the usual catching up begins too late for it.
        with closing(sqlite3.connect(path)) as ledger, ledger:
            ledger.execute("UPDATE origin SET first_started = first_started + 120")
    async with enrolled.running():
        await assert_withdrawn(enrolled)
    assert len(enrolled.prompts) == 2


@pytest.mark.parametrize("is_down", [False, True])
async def test_the_built_in_runtimes_saved_session_goes_too(enrolled, is_down):
    async with mock_provider("chat") as provider:
        variables = scrubbed(enrolled.folder, **provider.variables)
        provider.script = [
            Step(calls=[("buzz-dev-mcp__shell", {"command": f"touch {SECRET}"})]),
            Step("next"),
        ]

        def running():
            flag = "--mcp-command=buzz-dev-mcp"
            return enrolled.running(flag, command=("buzz-agent",), env=variables)

        async with running():
            question = await enrolled.ask(f"touch {SECRET}")
            await enrolled.approval()
            if not is_down:
                await enrolled.owner.delete(enrolled.channel, question)
                await assert_withdrawn(enrolled)
        if is_down:
            assert any(name.startswith("session-") for name in copies(enrolled))
            await enrolled.owner.delete(enrolled.channel, question)
            async with running():
                await assert_withdrawn(enrolled)
    assert not copies(enrolled) and SECRET not in provider.sent()
