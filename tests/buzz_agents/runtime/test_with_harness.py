"""The built-in runtime under the real harness, as its owner meets it."""

import pytest

from buzz_agents.config.runtimes import POSTING_SERVER
from buzz_agents.harness import prices
from buzz_core.protocol.agents.sessions import OptionKind
from tests.support.acp_client import scrubbed
from tests.support.agent import Scout
from tests.support.mock_provider import Ollama, Refuse, mock_provider
from tests.support.waiting import until
from tests.support.wire_formats import Step

pytestmark = pytest.mark.e2e

TODO = [("buzz-dev-mcp__todo", {})]


@pytest.fixture
async def scout(relay, tmp_path):
    return await Scout.enrol(relay, tmp_path / "work")


def running(scout, provider, *flags):
    variables = scrubbed(scout.folder, **provider.variables)
    flags = ("--mcp-command=buzz-dev-mcp", "--retry-delay=0.1", *flags)
    return scout.running(*flags, command=("buzz-agent",), env=variables)


async def answer(scout, text):
    return await scout.answer_to(await scout.ask(text))


@pytest.mark.parametrize(
    ("api", "model", "cached"), [("anthropic", "claude-haiku-4-5", 4), ("responses", "gpt-4o", 0)]
)
async def test_a_budget_in_dollars_stops_it(api, model, cached, scout):
    async with mock_provider(api) as provider:
        provider.model, provider.script = model, [Step("Hello", read=50_000)]
        async with running(scout, provider, "--daily-cost=0.04"):
            assert await answer(scout, "Hi") == ["Hello"]
            assert "budget of $0.04" in (await answer(scout, "Again"))[0]
    price = await prices.of_model(model)
    cost = (50_000 - cached) * price.read + cached * price.cache_read + 5 * price.written
    assert scout.spent().cost == pytest.approx(cost, rel=1e-9) and len(provider.requests) == 1


async def test_spend_is_booked_once_across_restarts_and_for_a_turn_that_fails(scout):
    async with mock_provider("openrouter") as provider:
        for step in (Step("One", read=95, cost=1), Step("Two", read=995, cost=2)):
            provider.script = [step]
            async with running(scout, provider):
                assert await answer(scout, f"Say {step.text}") == [step.text]
        assert "Say One" in provider.sent()
        assert (scout.spent().tokens, scout.spent().cost) == (1100, 3)
        provider.script = [Step(calls=TODO, read=4995, cost=4), Refuse(401)]
        async with running(scout, provider):
            assert "Check the key" in (await answer(scout, "Fail"))[0]
        assert (scout.spent().tokens, scout.spent().cost) == (6100, 7)


async def test_its_owner_switches_model_and_effort_and_runs_its_commands(scout):
    where = (scout.key, scout.channel.id)
    async with mock_provider() as provider, running(scout, provider, "--effort-level=high"):
        provider.entries["large"] = {"context_length": 64_000}
        await answer(scout, "Hi")
        await scout.sessions.choose(*where, OptionKind.MODEL, "large")
        await scout.sessions.choose(*where, OptionKind.EFFORT, "low")
        await answer(scout, "Again")
        sent = [(each["model"], each["reasoning_effort"]) for each in provider.requests]
        assert sent == [("mock", "high"), ("large", "low")]
        state = await scout.sessions.state(*where, may_start=True)
        assert [each.value for each in state.options[OptionKind.MODEL].values] == ["large", "mock"]
        assert [each.name for each in state.commands] == ["compact", "context"]
        assert state.context_size == 64_000
        assert "of 64,000 tokens" in (await answer(scout, "/context"))[0]
        assert (await answer(scout, "/compact"))[0].startswith("Compacted")
        assert len(provider.requests) == 3


async def test_it_posts_unasked(scout):
    async with mock_provider() as provider, running(scout, provider):
        message = {"channel": scout.channel.id, "content": "By a tool"}
        command = f"buzz messages send --channel {scout.channel.id} --content 'By the shell'"
        calls = [
            (f"{POSTING_SERVER}__send_message", message),
            ("buzz-dev-mcp__shell", {"command": command}),
        ]
        provider.script = [Step(calls=calls)]
        await scout.ask("Post")
        await until(lambda: len(provider.requests) == 2)
        by_tool, by_shell = (each["content"] for each in provider.requests[1]["messages"][-2:])
        assert by_tool.startswith("Posted as") and "event_id" in by_shell


async def test_the_thread_is_told_how_to_raise_ollamas_context(scout):
    async with mock_provider() as provider:
        Ollama(provider, 2048)
        async with running(scout, provider):
            assert "OLLAMA_CONTEXT_LENGTH=32768 ollama serve" in (await answer(scout, "Hi"))[-1]
    assert provider.requests == []
