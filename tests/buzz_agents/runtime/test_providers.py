import asyncio

import pytest
from acp import RequestError
from aiohttp import web
from PIL import Image

from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.history import InlineImage, ToolResult, UserMessage
from buzz_agents.runtime.llm.api import LlmRequest, ProviderFailure, ToolDefinition
from buzz_agents.runtime.llm.client import ContextFull, LlmClient, uses_responses_api
from buzz_core.errors import BuzzError
from tests.support.acp_client import buzz_agent, dev_tools
from tests.support.mock_model import serving
from tests.support.mock_provider import APIS, KEY, Break, Refuse, mock_provider
from tests.support.programs import run, unused_port
from tests.support.wire_formats import Step


@pytest.fixture(params=APIS)
async def provider(request):
    async with mock_provider(request.param) as mock:
        yield mock


@pytest.fixture
def ask(provider, monkeypatch):
    monkeypatch.setattr("buzz_agents.runtime.llm.client._FIRST_WAIT_SECONDS", 0.001)
    model = LlmClient(BuzzAgentConfig.read(provider.variables))

    async def ask(prompt=None, model=model):
        async def note(*words):
            ask.chunks.append(words[-1])

        request = LlmRequest("mock", "Be brief.", [prompt or UserMessage("Hi")], [], 32768)
        return await model.ask(request, note, note)

    ask.chunks = []
    return ask


async def test_a_turn_with_thought_tools_a_picture_and_a_malformed_call(provider, tmp_path):
    async with buzz_agent(provider, tmp_path / "work") as agent:
        Image.new("RGB", (8, 8)).save(agent.folder / "dot.png")
        calls = [
            ("dev__view_image", {"source": "dot.png"}),
            ("dev__shell", {"command": "echo $((6*7)); env"}),
            ("dev__shell", '{"command": "echo cut'),
            ("dev.nothing", {}),
        ]
        provider.script = [
            Step("Looking.", calls, thought="Let me see."),
            Step("It is 42.", read=30),
        ]
        await agent.open(dev_tools(), systemPrompt="You are Scout.")
        assert await agent.prompt("What is six times seven?") == "end_turn"
        assert agent.chunks() == ["Look", "ing.", "It i", "s 42."]
        assert "".join(agent.chunks("thought")) == "Let me see."
        cached = 8 if provider.api == "anthropic" else 0
        assert list(agent.answer["usage"].values()) == [40 - cached, 10, cached, 0, 50]
        assert agent.totals[-1]["accumulatedInputTokens"] == 40
        ended = sorted(each["status"] for each in agent.of("tool_call_update") if "content" in each)
        assert ended == ["completed", "completed", "failed", "failed"]
        assert [call["kind"] for call in agent.asked] == ["execute"]
        sent = provider.sent()
        for words in (
            "You are Scout.",
            "42\\\\n",
            "iVBOR",
            "not one whole JSON",
            "There is no tool",
        ):
            assert words in sent
        assert ("signed" in sent) == (provider.api != "databricks")
        assert KEY not in sent and "_Stop" not in sent

        provider.script = [Refuse(402, "Out of credit")]
        with pytest.raises(RequestError, match=r"answered 402: .*Out of credit. Add credit"):
            await agent.prompt("Try this")
        provider.script = [Step("Forbidden", stop="refusal"), Step("", stop="length"), Step("")]
        assert await agent.prompt("Something bad") == "refusal"
        assert await agent.prompt("Something long") == "max_tokens"
        assert await agent.prompt("Something quiet") == await agent.prompt("Go on") == "end_turn"
        assert "It is 42." in provider.sent()
        assert "Try this" not in provider.sent() and "Something bad" not in provider.sent()


@pytest.mark.parametrize("how", ["drop", "end", "garble", "error"])
async def test_a_broken_stream_is_asked_for_again_and_then_explained(provider, ask, how):
    provider.script = [Break(how), Step("Whole")]
    assert (await ask()).reply.text == "Whole"
    assert sum("Trying again" in each for each in ask.chunks) == 1
    provider.script = [Break(how)] * 4
    with pytest.raises(BuzzError, match=r"gave no whole answer|Busy"):
        await ask()
    assert len(provider.requests) == 6


async def test_retries_honour_retry_after(provider, ask):
    provider.script = [Refuse(429, headers={"retry-after-ms": "300"}), Refuse(529), Refuse(500)]
    assert (await ask()).reply.text == "Done"
    assert provider.times[1] - provider.times[0] >= 0.3
    for refusal in (Refuse(400), Refuse(500, headers={"x-should-retry": "false"})):
        provider.script, before = [refusal], len(provider.requests)
        with pytest.raises(BuzzError, match=f"answered {refusal.status}"):
            await ask()
        assert len(provider.requests) == before + 1
    provider.script, before = (
        [Refuse(429, "Slow down", {"retry-after": "600"})],
        len(provider.requests),
    )
    for _ in range(2):
        with pytest.raises(BuzzError, match=r"429: .*Slow down. It asks for a wait of 600 s"):
            await ask()
    assert len(provider.requests) == before + 1


@pytest.mark.parametrize(
    ("hint", "seconds"),
    [
        ("2.5", 2.5),
        ("soon", None),
        ("-1", None),
        ("nan", None),
        ("Wed, 21 Oct 2015 07:28:00 GMT", None),
    ],
)
def test_retry_after_is_seconds_or_a_date(hint, seconds):
    assert ProviderFailure("", 429, {"retry-after": hint}).retry_after_seconds == seconds
    assert (
        ProviderFailure(
            "", 429, {"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}
        ).retry_after_seconds
        > 1e6
    )


@pytest.mark.parametrize(
    ("status", "error", "is_retryable"),
    [
        (429, {"code": "credit_balance_exhausted", "type": "insufficient_quota"}, False),
        (429, {"code": "project_spend_limit_exceeded"}, False),
        (429, {"code": "rate_limit_exceeded"}, True),
        (None, {"code": "misalignment_policy_violation"}, False),
        (None, {"code": "image_too_large"}, False),
        (None, {"type": "billing_error"}, False),
        (None, {"type": "timeout_error"}, True),
    ],
)
def test_an_errors_name_tells_whether_to_try_again(status, error, is_retryable):
    assert (
        ProviderFailure.from_body({"error": error | {"message": "No"}}, status).is_retryable
        is is_retryable
    )


@pytest.mark.parametrize(
    ("api", "order"),
    [
        ("anthropic", ["thinking", "text", "tool_use", "thinking", "tool_use"]),
        ("responses", ["reasoning", None, "function_call", "reasoning", "function_call"]),
    ],
)
async def test_a_thought_between_calls_goes_back_in_its_place(api, order):
    async with mock_provider(api) as provider:
        model, history = LlmClient(BuzzAgentConfig.read(provider.variables)), [UserMessage("Hi")]
        provider.script = [Step("Both.", [("a", {}), ("b", {})], "First", "Second")]
        reply = (await model.ask(LlmRequest("mock", "", history, [], 100))).reply
        history += [reply, *(ToolResult(call.id, "Ran") for call in reply.calls)]
        await model.ask(LlmRequest("mock", "", history, [], 100))
    body = provider.requests[-1]
    sent = body["messages"][1]["content"] if api == "anthropic" else body["input"][1:-2]
    assert [each.get("type") for each in sent] == order
    assert "after" not in provider.sent()


async def test_the_output_limit_has_its_old_name_until_a_server_asks_for_the_new():
    async with mock_provider("chat") as provider:
        model = LlmClient(BuzzAgentConfig.read(provider.variables))
        provider.script = [Refuse(400, "Use 'max_completion_tokens' in place of 'max_tokens'")]
        for _ in range(2):
            await model.ask(LlmRequest("mock", "Hm.", [UserMessage("Hi")], [], 9000))
    limits = [(x.get("max_tokens"), x.get("max_completion_tokens")) for x in provider.requests]
    assert limits == [(9000, None), (None, 9000), (None, 9000)]


async def test_too_many_tools_for_databricks_come_with_a_remedy():
    tools = [ToolDefinition(f"t{number}", "", {"type": "object"}) for number in range(33)]
    async with mock_provider("databricks") as provider:
        model = LlmClient(BuzzAgentConfig.read(provider.variables))
        provider.script = [Refuse(400, "Bad value for tools")]
        with pytest.raises(BuzzError, match="up to 32 tools, and this agent has 33"):
            await model.ask(LlmRequest("mock", "Hm.", [UserMessage("Hi")], tools, 100))


async def test_claude_is_asked_to_cache_through_openrouter():
    async with mock_provider("openrouter") as provider:
        model = LlmClient(BuzzAgentConfig.read(provider.variables))
        for name in ("anthropic/claude", "openai/gpt"):
            await model.ask(LlmRequest(name, "Be brief.", [UserMessage("Hi")], [], 100))
    marked = [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]
    assert [each["messages"][-1]["content"] for each in provider.requests] == [marked, "Hi"]


async def test_what_a_model_cannot_take_is_changed_and_sent_again(provider, ask):
    provider.script = [Refuse(400, "max_tokens is too large: 32768"), Refuse(400, "No image input")]
    await ask(UserMessage("See", [InlineImage("image/png", "iVBOR")]))
    assert (
        "16384" in provider.sent()
        and "iVBOR" in provider.sent(1)
        and "iVBOR" not in provider.sent()
    )
    provider.script = [Refuse(400, "input length and `max_tokens` exceed context limit")]
    for limit in ("8192", "16384"):
        await ask()
        assert limit in provider.sent()
    provider.script = [Refuse(400, "prompt is too long: 210000 tokens > 200000 maximum")]
    with pytest.raises(ContextFull):
        await ask()


async def test_a_wrong_key_or_address_is_named_and_the_key_is_not(provider, ask):
    def changed(old, new):
        return LlmClient(
            BuzzAgentConfig.read({k: v.replace(old, new) for k, v in provider.variables.items()})
        )

    with pytest.raises(BuzzError, match=r"answered 401: .*\[the key\]. Check the key"):
        await ask(model=changed(KEY, "another-secret"))
    with pytest.raises(BuzzError, match=r"connection failed. Check the address"):
        await ask(model=changed(provider.url, f"http://127.0.0.1:{unused_port()}"))
    assert await changed("", "").list_models() == ["mock", "large"]


async def test_the_key_does_not_follow_a_redirect(provider, ask):
    seen = []

    async def elsewhere(request):
        seen.append(str(request.headers))
        return web.Response(status=400)

    async with serving(elsewhere) as url:
        provider.script = [Refuse(307, headers={"location": url})]
        with pytest.raises(BuzzError):
            await ask()
    assert KEY not in str(seen)


async def test_a_silent_provider_times_out(provider, ask):
    provider.script = [Break("hang"), Step("Awake")]
    model = LlmClient(
        BuzzAgentConfig.read(provider.variables | {"BUZZ_AGENT_LLM_TIMEOUT_SECS": "1"})
    )
    assert (await ask(model=model)).reply.text in ("Awake", "Done")
    assert any("silent for too long" in each for each in ask.chunks)


def test_responses_are_for_openai_itself():
    def speaks(**more):
        basics = {
            "BUZZ_AGENT_PROVIDER": "OpenAI",
            "OPENAI_COMPAT_API_KEY": "k",
            "BUZZ_AGENT_MODEL": "m",
        }
        return uses_responses_api(BuzzAgentConfig.read(basics | more))

    assert speaks()
    assert not speaks(OPENAI_COMPAT_API="chat")
    assert not speaks(OPENAI_COMPAT_BASE_URL="https://notopenai.com/v1")


async def test_a_missing_setting_fails_at_start_and_is_named():
    others = {"OPENAI_API_KEY": "k", "ANTHROPIC_AUTH_TOKEN": "k", "BUZZ_AGENT_MODEL": "m"}
    anthropic = {"BUZZ_AGENT_PROVIDER": "anthropic", "ANTHROPIC_API_KEY": "k"}
    cases = {
        "BUZZ_AGENT_PROVIDER": others,
        "ANTHROPIC_API_KEY": others
        | {"BUZZ_AGENT_PROVIDER": "anthropic", "OPENROUTER_API_KEY": "k"},
        "OPENAI_COMPAT_API_KEY": others | {"BUZZ_AGENT_PROVIDER": "openai"},
        "OPENROUTER_API_KEY": others | {"BUZZ_AGENT_PROVIDER": "openrouter"},
        "DATABRICKS_TOKEN": others | {"BUZZ_AGENT_PROVIDER": "databricks"},
        "DATABRICKS_HOST": others | {"BUZZ_AGENT_PROVIDER": "databricks", "DATABRICKS_TOKEN": "k"},
        "ANTHROPIC_MODEL": anthropic,
        "BUZZ_AGENT_MAX_ROUNDS": others | anthropic | {"BUZZ_AGENT_MAX_ROUNDS": "many"},
        "BUZZ_AGENT_API_KEY_FILE": others | anthropic | {"BUZZ_AGENT_API_KEY_FILE": "/nowhere"},
    }
    results = await asyncio.gather(*(run("buzz-agent", **each) for each in cases.values()))
    for variable, result in zip(cases, results, strict=True):
        assert variable in result.complaint
