"""What differs from model to model: thoughts that must go back, effort, and cached tokens."""

import json
import uuid

import pytest
from acp import RequestError

from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.history import UserMessage
from buzz_agents.runtime.llm.api import LlmRequest, TokenUsage
from buzz_agents.runtime.llm.client import LlmClient
from tests.support import wire_formats
from tests.support.acp_client import buzz_agent, dev_tools
from tests.support.mock_provider import Ollama, Refuse, cerebras, deepseek, kimi, mock_provider
from tests.support.wire_formats import Step

TODO = [("dev__todo", {})]


def thoughts(provider):
    replies = (x for x in provider.requests[-1]["messages"] if x["role"] == "assistant")
    return [each.get("reasoning_content") for each in replies]


@pytest.mark.parametrize("rule", [deepseek, kimi])
async def test_thoughts_go_back_to_a_provider_that_demands_them(rule, tmp_path):
    state = {"BUZZ_AGENT_STATE_DIR": str(tmp_path / "state")}
    async with mock_provider() as provider:
        provider.rules, provider.thought_field = [rule], "reasoning_content"
        provider.script = [Step(calls=TODO, thought="Look first."), Step("Ok", thought="I see.")]
        async with buzz_agent(provider, tmp_path / "work", **state) as agent:
            await agent.open(dev_tools())
            await agent.choose("model", "large")
            await agent.prompt("Go")
        assert len(provider.requests) == 2
        async with buzz_agent(provider, tmp_path / "work", **state) as again:
            again.session = agent.session
            where = {"cwd": str(agent.folder), "mcpServers": [dev_tools()]}
            await again.call("session/load", {"sessionId": agent.session} | where)
            await again.choose("model", "large")
            await again.prompt("More")
            assert thoughts(provider) == ["Look first.", "I see."]
            await again.choose("model", "mock")
            assert await again.prompt("More") == "end_turn"
            assert thoughts(provider) == [" "] * 3


async def test_a_session_that_was_saved_without_thoughts_goes_on(tmp_path):
    id_, call = str(uuid.uuid4()), {"id": "c", "name": "dev__todo", "arguments": "{}"}
    history = [
        {"type": "prompt", "text": "The word is plum", "pictures": []},
        {"type": "reply", "text": "", "calls": [call], "reasoning": [], "phase": ""},
        {"type": "result", "call_id": "c", "text": "Empty", "is_error": False, "pictures": []},
    ]
    saved = {"format": 1, "provider": "openai", "model": "mock", "history": history}
    (tmp_path / f"session-{id_}.json").write_text(json.dumps(saved))
    state = {"BUZZ_AGENT_STATE_DIR": str(tmp_path)}
    async with mock_provider() as provider, buzz_agent(provider, tmp_path / "w", **state) as agent:
        provider.rules, agent.session = [kimi], id_
        await agent.call("session/load", {"sessionId": id_, "cwd": str(agent.folder)})
        assert await agent.prompt("Which?") == "end_turn" and "plum" in provider.sent()


@pytest.mark.parametrize(("name", "refusals"), [("reasoning", 0), ("reasoning_content", 1)])
async def test_thoughts_do_not_go_to_a_provider_that_refuses_them(name, refusals, tmp_path):
    async with mock_provider() as provider, buzz_agent(provider, tmp_path / "work") as agent:
        provider.rules, provider.thought_field = [cerebras], name
        provider.script = [Step(calls=TODO, thought="Look first.")] * 2
        await agent.open(dev_tools())
        assert await agent.prompt("Go") == "end_turn"
        assert thoughts(provider) == [None, None] and len(provider.requests) == 3 + refusals


def claude(*levels, thinking=""):
    effort = {"supported": bool(levels)} | {each: {"supported": True} for each in levels}
    types = {each: {"supported": each == thinking} for each in ("adaptive", "enabled")}
    return {"capabilities": {"effort": effort, "thinking": {"types": types}}}


def effort_in(body):
    names = ("reasoning", "reasoning_effort", "output_config", "thinking")
    return {name: body[name] for name in names if name in body}


async def ask(provider, effort=""):
    llm = LlmClient(BuzzAgentConfig.read(provider.variables))
    await llm.catalog.look_up(provider.model)
    return await llm.ask(LlmRequest(provider.model, "Hm.", [UserMessage("Hi")], [], 9000, effort))


@pytest.mark.parametrize(
    ("api", "entry", "sent"),
    [
        ("chat", {}, {"reasoning_effort": "xhigh"}),
        ("databricks", {}, {"reasoning_effort": "xhigh"}),
        ("responses", {}, {"reasoning": {"effort": "xhigh"}}),
        ("openrouter", {"supported_parameters": ["reasoning"]}, {"reasoning": {"effort": "xhigh"}}),
        ("openrouter", {"supported_parameters": ["tools"]}, {}),
        (
            "openrouter",
            {"reasoning": {"supported_efforts": ["high", "low"]}},
            {"reasoning": {"effort": "high"}},
        ),
        ("anthropic", {}, {"output_config": {"effort": "xhigh"}}),
        ("anthropic", claude(), {}),
        ("anthropic", claude("high", thinking="enabled"), {"output_config": {"effort": "high"}}),
        (
            "anthropic",
            claude("low", "xhigh", thinking="adaptive"),
            {"output_config": {"effort": "xhigh"}, "thinking": {"type": "adaptive"}},
        ),
        (
            "anthropic",
            claude(thinking="enabled"),
            {"thinking": {"type": "enabled", "budget_tokens": 4500}},
        ),
    ],
)
async def test_effort_is_sent_as_the_model_takes_it(api, entry, sent):
    async with mock_provider(api) as provider:
        provider.entries["mock"] = entry
        await ask(provider, "xhigh")
        await ask(provider)
    assert list(map(effort_in, provider.requests)) == [sent, {}]


async def test_no_effort_goes_to_a_model_that_does_not_reason():
    async with mock_provider() as provider:
        provider.model = "gpt-4o"
        await ask(provider, "low")
        provider.model, ollama = "mock", Ollama(provider)
        await ask(provider, "low")
        ollama.capabilities.append("thinking")
        await ask(provider, "low")
    assert list(map(effort_in, provider.requests)) == [{}, {}, {"reasoning_effort": "low"}]


async def test_a_refused_effort_is_not_sent_again_and_the_client_is_told(tmp_path):
    def openai(body):
        effort = body.get("reasoning", {}).get("effort")
        if effort and body["model"] == "large":
            return Refuse(400, "Unsupported parameter: 'reasoning.effort' is not supported.")
        if effort == "max":
            words = "Supported values are: 'low', 'medium', and 'high'."
            return Refuse(400, f"Unsupported value: 'max' is not supported with 'mock'. {words}")
        return None

    async with (
        mock_provider("responses") as provider,
        buzz_agent(provider, tmp_path / "w") as agent,
    ):
        provider.rules = [openai]
        await agent.open()
        assert [each["value"] for each in agent.options["model"]["options"]] == ["mock", "large"]
        with pytest.raises(RequestError, match="`effort`: default, none"):
            await agent.choose("effort", "lots")
        await agent.choose("effort", "max")
        await agent.prompt("Hi")
        assert agent.of("config_option_update")[0]["configOptions"][1]["currentValue"] == "high"
        await agent.prompt("Hi")
        await agent.choose("model", "large")
        await agent.prompt("Hi")
        assert len(agent.of("config_option_update")[0]["configOptions"]) == 1
        await agent.prompt("Hi")
    efforts = [each.get("reasoning", {}).get("effort") for each in provider.requests]
    assert efforts == ["max", "high", "high", "max", "high", None, None]


@pytest.mark.parametrize(
    ("api", "counts", "written"),
    [
        ("chat", {"prompt_tokens_details": {"cached_tokens": 6, "cache_write_tokens": 2}}, 2),
        ("chat", {"prompt_cache_hit_tokens": 6}, 0),
        ("responses", {"input_tokens_details": {"cached_tokens": 6, "cache_write_tokens": 2}}, 2),
    ],
)
async def test_cached_tokens_are_counted_apart(api, counts, written, monkeypatch):
    def with_counts(step, stream=getattr(wire_formats, api)):  # noqa: B008
        *events, last = stream(step)
        last.get("response", last)["usage"] |= counts
        return [*events, last]

    monkeypatch.setattr(wire_formats, api, with_counts)
    async with mock_provider(api) as provider:
        assert (await ask(provider)).usage == TokenUsage(10, 5, 6, written)
