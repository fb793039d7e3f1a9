import re

import pytest

from buzz_core.client.api.memory import MemoryApi
from buzz_core.protocol.agents.memory import MemoryCipher, hash_of
from tests.support.acp_client import scrubbed
from tests.support.mock_provider import Break, Refuse, mock_provider
from tests.support.wire_formats import Step

pytestmark = pytest.mark.e2e

TEACH = "buzz mem set core - <<'END'\nAlways sign off with 🐝\nEND"
BUILT_IN = ("--mcp-command=buzz-dev-mcp", "--retry-delay=0.1")


async def test_every_prompt_has_the_current_core_unless_that_is_turned_off(relay, enrolled):
    scout = enrolled
    memories = MemoryApi(
        await relay.http_client(scout.identity),
        MemoryCipher.of_agent(scout.identity.keys, scout.owner.me),
    )
    async with scout.running():
        await scout.answer_to(await scout.ask("say one"))
        assert "[Agent Memory — core]\nYou have none yet" in scout.prompts[-1]
        for text in ("Use tabs.", "Use spaces." + " x" * 5000):
            await memories.write("core", text, await memories.head("core"))
            await scout.answer_to(await scout.ask("say two"))
            assert scout.prompts[-1].startswith(f"[Agent Memory — core]\n{text}\n")
        assert "Use tabs" not in scout.prompts[-1] and "over 10 KB" in scout.prompts[-1]
    async with scout.running("--no-memory"):
        await scout.answer_to(await scout.ask("say three"))
        assert "[Agent Memory" not in scout.prompts[-1]


async def test_a_convention_taught_once_survives_a_compaction_a_rotation_and_a_restart(enrolled):
    scout = enrolled
    async with mock_provider("chat") as provider:
        variables = scrubbed(scout.folder, **provider.variables)

        async def knows_it(*steps):
            provider.script = [*steps, Step("Sure.")]
            assert await scout.answer_to(await scout.ask("How do you sign off?")) == ["Sure."]
            return "Always sign off with 🐝" in provider.requests[-1]["messages"][-1]["content"]

        async with scout.running(*BUILT_IN, command=("buzz-agent",), env=variables):
            provider.script = [
                Step(calls=[("buzz-dev-mcp__shell", {"command": TEACH})]),
                Step("Noted.", read=190_000),
            ]
            assert await scout.answer_to(await scout.ask("Remember how to sign off")) == ["Noted."]
            assert provider.requests[0]["messages"][0]["content"].startswith("[Workspace]")
            assert "Answer with: plain words" in provider.sent(0)
            assert await knows_it(Step("They said hello."))
            assert (
                "[Context Handoff]" in provider.sent()
                and "buzz mem set core - <<'END'" not in provider.sent()
            )
            await scout.answer_to(await scout.ask("!rotate"))
            assert await knows_it(Break("drop"))
            assert "[Context Handoff]" not in provider.sent()
        async with scout.running(*BUILT_IN, command=("buzz-agent",), env=variables):
            assert await knows_it()
            assert provider.sent().count("How do you sign off?") == 2
            provider.script = [Refuse(429, headers={"x-should-retry": "false"}), Step("At last.")]
            notice, answer = await scout.words(await scout.ask("Are you there?"), 2)
            assert ("answered 429" in notice, answer) == (True, "At last.")


async def test_a_missing_key_is_named_in_the_thread(enrolled):
    variables = scrubbed(enrolled.folder, BUZZ_AGENT_PROVIDER="openrouter")
    async with enrolled.running(command=("buzz-agent",), env=variables):
        (notice,) = await enrolled.answer_to(await enrolled.ask("hello"))
    assert "OPENROUTER_API_KEY is not set" in notice


async def test_a_prompt_has_the_hash_with_which_core_is_set_unasked(scout):
    await scout.answer_to(await scout.ask("say hello"))
    base = re.search(r"\[Its hash: (\w{64})\]", scout.prompts[-1])[1]
    await scout.answer_to(await scout.ask(f"run buzz mem set core --base-hash {base} Tabs"))
    await scout.answer_to(await scout.ask("say again"))
    assert f"Tabs\n[Its hash: {hash_of('Tabs')}]" in scout.prompts[-1]
