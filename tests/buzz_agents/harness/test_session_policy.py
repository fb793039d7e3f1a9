"""With `--session-policy thread`, each thread is a conversation."""

import pytest

from tests.support.agent import acp_log
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

BY_THREAD = "--session-policy=thread"


async def session_in(scout, root=None):
    question = await scout.ask("session", root and root.id)
    (answer,) = await scout.answer_to(question)
    return question, answer


async def test_a_thread_keeps_its_session_through_a_restart_until_it_is_rotated(enrolled):
    resuming = (*SCRIPTED_RUNTIME, "--loads")
    async with enrolled.running(BY_THREAD, command=resuming):
        (first, its), (second, other) = await session_in(enrolled), await session_in(enrolled)
        assert its != other and (await session_in(enrolled, first))[1] == its
    async with enrolled.running(BY_THREAD, command=resuming):
        await enrolled.answer_to(await enrolled.ask("!rotate", first.id))
        assert (await session_in(enrolled, first))[1] not in (its, other)
        assert (await session_in(enrolled, second))[1] == other
        await enrolled.answer_to(await enrolled.ask("!rotate"))
        assert (await session_in(enrolled, second))[1] != other


async def test_a_cancel_in_one_thread_leaves_the_others(enrolled):
    async with enrolled.running(BY_THREAD):
        first, second = await enrolled.busy(), await enrolled.ask("hang")
        third = await enrolled.ask("say its turn")
        assert await enrolled.words(await enrolled.ask("!cancel", first.id), 1) == ["Cancelled."]
        await until(lambda: len(enrolled.prompts) == 2)
        await enrolled.ask("!cancel")
        for question in (second, third):
            assert await enrolled.words(question, 1) == ["My owner cancelled this."]


async def test_old_threads_sessions_are_closed_and_resumed(enrolled):
    async with enrolled.running(BY_THREAD, command=(*SCRIPTED_RUNTIME, "--loads")):
        (first, its), *_ = [await session_in(enrolled) for _ in range(6)]
        (closed,) = await until(lambda: acp_log(enrolled.folder, "session/close"))
        assert its == f"This is {closed['sessionId']}" == (await session_in(enrolled, first))[1]
    assert acp_log(enrolled.folder, "session/load")[0]["sessionId"] == closed["sessionId"]


async def test_a_direct_message_is_one_conversation(enrolled):
    enrolled.channel = await enrolled.owner.client.open_dm([enrolled.key])
    await enrolled.owner.load(enrolled.channel)
    async with enrolled.running(BY_THREAD):
        first, its = await session_in(enrolled)
        assert its == (await session_in(enrolled))[1] == (await session_in(enrolled, first))[1]
