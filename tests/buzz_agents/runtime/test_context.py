"""The context's size comes from the provider, no prompt is cut unnoticed, and the two commands."""

import pytest
from acp import RequestError

from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.context_window import ContextWindow
from buzz_agents.runtime.llm.client import LlmClient
from tests.support.acp_client import buzz_agent, dev_tools
from tests.support.mock_provider import Ollama, Refuse, mock_provider
from tests.support.programs import run
from tests.support.waiting import until
from tests.support.wire_formats import Step

LOADED = [{"id": "mock", "config": {"context_length": 8000}}]


@pytest.fixture
async def provider():
    async with mock_provider() as mock:
        yield mock


@pytest.fixture
async def agent(provider, tmp_path):
    async with buzz_agent(provider, tmp_path / "work") as client:
        yield client


async def window_at(provider, **limits):
    chosen = {f"BUZZ_AGENT_MAX_{name.upper()}_TOKENS": str(x) for name, x in limits.items()}
    config = BuzzAgentConfig.read(provider.variables | chosen)
    facts = await LlmClient(config).catalog.look_up(config.model, may_load=True)
    window = ContextWindow.of(config, facts)
    return window.tokens, window.output_tokens


@pytest.mark.parametrize(
    ("api", "entry", "routes", "expected"),
    [
        ("anthropic", {"max_input_tokens": 10**6, "max_tokens": 8192}, {}, (10**6, 8192)),
        (
            "openrouter",
            {"context_length": 9000, "top_provider": {"context_length": 8000}},
            {},
            (8000, 2000),
        ),
        ("chat", {"max_model_len": 8000}, {}, (8000, 2000)),
        ("chat", {}, {"/props": {"default_generation_settings": {"n_ctx": 8000}}}, (8000, 2000)),
        (
            "chat",
            {},
            {
                "/api/ps": {"error": "Unexpected endpoint or method."},
                "/api/v1/models": {"models": [{"key": "mock", "loaded_instances": LOADED}]},
            },
            (8000, 2000),
        ),
        (
            "chat",
            {},
            {
                "/api/ps": {"models": []},
                "/api/show": {"remote_host": "cloud", "model_info": {"x.context_length": 8000}},
            },
            (8000, 2000),
        ),
        ("chat", {"context_length": "8"}, {"/api/ps": [], "/props": 7}, (200_000, 32768)),
        ("chat", {}, {"/v1/models": Refuse(500)}, (200_000, 32768)),
        ("databricks", {}, {}, (200_000, 32768)),
    ],
)
async def test_each_server_gives_its_size_in_its_own_way(api, entry, routes, expected):
    async with mock_provider(api) as provider:
        provider.entries["mock"] = entry
        provider.routes = {path: lambda _, x=answer: x for path, answer in routes.items()}
        assert await window_at(provider) == expected


async def test_the_size_of_an_openai_model_comes_from_a_table(provider):
    provider.model = "gpt-4o-2024-08-06"
    assert await window_at(provider) == (128_000, 32_000)
    provider.model = "gpt-unheard-of"
    assert await window_at(provider) == (200_000, 32768)


async def test_a_setting_wins_unless_the_real_size_is_smaller(provider):
    Ollama(provider, 16_000)
    assert await window_at(provider, context=8000) == (8000, 2000)
    assert await window_at(provider, context=64_000) == (16_000, 4000)
    assert await window_at(provider, output=6000) == (16_000, 6000)


async def test_a_prompt_that_ollama_would_cut_is_refused_until_the_size_is_raised(provider, agent):
    ollama = Ollama(provider)
    await agent.open(dev_tools())
    assert "/api/generate" not in provider.lookups
    ids = "9f86d081884c7d659a2feaa0c55ad015 " * 150  # Short, but many tokens.
    with pytest.raises(RequestError, match=r"is 4,096 tokens.*OLLAMA_CONTEXT_LENGTH=32768"):
        await agent.prompt(ids)
    assert provider.requests == []
    ollama.size = 32768
    assert await agent.prompt(ids) == "end_turn"
    assert agent.of("usage_update")[-1]["size"] == 32768
    assert provider.requests[0]["max_tokens"] == 8192


async def test_a_long_result_is_shortened_and_the_question_stays(provider, agent):
    Ollama(provider)
    await agent.open(dev_tools())
    (agent.folder / "long").write_text("a line of text\n" * 1900)
    provider.script = [
        Step(calls=[("dev__read_file", {"path": "long"})], read=1500),
        Step("Ok", read=3000),
    ]
    assert await agent.prompt("What is in it?") == "end_turn"
    _, question, _, result = provider.requests[-1]["messages"]
    assert question["content"] == "What is in it?" and 1000 < len(result["content"]) < 8000


async def test_a_cut_is_seen_in_the_count_of_an_unknown_server(provider, agent):
    await agent.open()
    provider.script = [Step("About what?", read=2048)]
    with pytest.raises(RequestError, match=r"cut the prompt to about 2,000 .*MAX_CONTEXT_TOKENS"):
        await agent.prompt("word " * 5000)
    assert agent.of("agent_thought_chunk")[0]["_meta"] == {"voidsMessage": True}
    assert agent.totals[-1]["accumulatedInputTokens"] == 2048
    provider.script = [Step("Whole", read=5010)]
    assert await agent.prompt("word " * 5000) == "end_turn"


async def test_a_count_that_falls_in_a_turn_means_that_ollama_dropped_the_question(provider, agent):
    Ollama(provider)
    await agent.open(dev_tools())
    provider.script = [
        Step(calls=[("dev__todo", {})], read=2000),
        Step("About what?", [("dev__shell", {"command": "touch wrong"})], read=1800),
        Step("The list is empty."),
        Step("Nothing to do.", read=1700),
    ]
    assert await agent.prompt("What is left?") == "end_turn"
    assert not (agent.folder / "wrong").exists() and agent.chunks()[-1].endswith("to do.")
    assert "[Context Handoff]" in provider.sent() and "What is left?" in provider.sent()


async def test_the_check_warns_of_a_small_context(provider):
    provider.routes = {"/props": lambda _: {"default_generation_settings": {"n_ctx": 2048}}}
    result = await run("buzz-agent", "--check", **provider.variables)
    assert "2,048 tokens. That is too few for most work. Start llama-server" in result.out


async def test_context_and_compact_are_offered_and_run(provider, agent):
    provider.entries["mock"] = {"context_length": 10_000}
    await agent.open(dev_tools())
    (offer,) = await until(lambda: agent.of("available_commands_update"))
    assert [each["name"] for each in offer["availableCommands"]] == ["compact", "context"]
    await agent.prompt("/compact")
    assert agent.chunks() == ["There is nothing to compact yet."]
    provider.script = [Step("The port is 81.", read=4995), Step(""), Step("Port 81.", read=70)]
    await agent.prompt("/contexts are what?")
    await agent.prompt("/context")
    assert "about 5,000 of 10,000 tokens (50%)" in agent.chunks()[0] and len(provider.requests) == 1
    with pytest.raises(RequestError, match="nothing has changed"):
        await agent.prompt("/compact")
    await agent.prompt("/compact keep the port")
    assert "keep the port" in provider.sent() and "The port is 81." in provider.sent()
    assert agent.answer["usage"]["totalTokens"] == 75
    assert agent.chunks()[0].startswith("Compacted") and agent.of("usage_update")[0]["used"] < 4000
    await agent.prompt("Go on")
    sent = [each["content"] for each in provider.requests[-1]["messages"][1:]]
    assert sent == ["[Context Handoff]\nPort 81.", "Go on"]


async def test_a_system_prompt_in_acps_form(provider, agent):
    assert "systemPrompt" in agent.introduction["agentCapabilities"]["sessionCapabilities"]
    content = [{"type": "text", "text": "You are Scout."}]
    with pytest.raises(RequestError, match="mode `append`"):
        await agent.open(systemPrompt={"mode": "override", "content": content})
    await agent.open(systemPrompt={"mode": "append", "content": content})
    await agent.prompt("Hi")
    assert provider.requests[0]["messages"][0]["content"] == "You are Scout."
