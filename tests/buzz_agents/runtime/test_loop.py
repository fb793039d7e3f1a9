import asyncio
import json
import re
import sys
from pathlib import Path

import acp
import psutil
import pytest
from acp import RequestError

from tests.support.acp_client import buzz_agent, dev_tools, scrubbed
from tests.support.mock_provider import Break, Refuse, mock_provider
from tests.support.programs import program
from tests.support.waiting import until
from tests.support.wire_formats import Step

ODD = {
    "name": "odd",
    "command": sys.executable,
    "args": [str(Path(__file__).parents[2] / "support/odd_server.py")],
    "env": [],
}
PLAIN = ODD | {"name": "plain", "args": [ODD["args"][0].replace("odd_server", "plain_server")]}
OPEN_ITEM = Step(calls=[("dev__todo", {"todos": [{"text": "Ship it", "done": False}]})])


@pytest.fixture
async def provider():
    async with mock_provider("chat") as mock:
        yield mock


@pytest.fixture
def agent_with(provider, tmp_path):
    def start(version=1, hooks="", **limits):
        variables = {f"BUZZ_AGENT_{name.upper()}": str(value) for name, value in limits.items()}
        return buzz_agent(provider, tmp_path / "work", version, MCP_HOOK_SERVERS=hooks, **variables)

    return start


def shell(*commands):
    return Step(calls=[("dev__shell", {"command": command}) for command in commands])


def results(provider):
    return [each["content"] for each in provider.requests[-1]["messages"] if each["role"] == "tool"]


async def test_the_official_client_can_drive_it(provider, tmp_path):
    class Listener:
        heard = ""

        async def session_update(self, session_id, update, **_):
            if update.session_update == "agent_message_chunk":
                self.heard += update.content.text

    environment = scrubbed(tmp_path / "work", **provider.variables)
    async with acp.spawn_agent_process(
        listener := Listener(), program("buzz-agent"), env=environment
    ) as (link, _):
        assert (await link.initialize(protocol_version=1)).protocol_version == 1
        session = await link.new_session(cwd=str(tmp_path), mcp_servers=[])
        await link.set_config_option(
            config_id="model", session_id=session.session_id, value="large"
        )
        answer = await link.prompt(
            session_id=session.session_id,
            prompt=[acp.schema.TextContentBlock(type="text", text="Hi")],
        )
        assert (answer.stop_reason, answer.usage.total_tokens) == ("end_turn", 15)
        await until(lambda: listener.heard == "Done")
        assert provider.requests[0]["model"] == "large"


async def test_upstreams_handshake_and_bad_requests(provider, agent_with):
    async with agent_with(version=2, system_prompt="From the variable") as agent:
        assert agent.introduction["protocolVersion"] == 2
        for method, params, code in [
            ("session/new", {"cwd": "relative"}, -32602),
            ("session/new", [], -32602),
            ("session/prompt", {"sessionId": "none", "prompt": []}, -32602),
            ("session/load", {"sessionId": "../x", "cwd": "/"}, -32603),
            ("session/fork", {}, -32601),
        ]:
            with pytest.raises(RequestError) as refusal:
                await agent.call(method, params)
            assert refusal.value.code == code
        for more, wanted in (({}, "From the variable"), ({"systemPrompt": "A string"}, "A string")):
            await agent.open(**more)
            await agent.call("session/set_model", {"sessionId": agent.session, "modelId": "small"})
            await agent.prompt("Hi")
            assert provider.requests[-1]["messages"][0] == {"role": "system", "content": wanted}
            assert provider.requests[-1]["model"] == "small"


async def test_calls_run_together_up_to_a_cap_of_rounds(provider, agent_with):
    async with agent_with(max_rounds=3) as agent:
        await agent.open(dev_tools())
        meet = "touch {}; until [ -e a -a -e b ]; do sleep 0.01; done; echo met {}"
        provider.script = [shell(meet.format("a", "a"), meet.format("b", "b"))]
        provider.script += [
            Step(calls=[("dev__todo", {})] * 66),
            shell("true"),
            shell("touch never"),
        ]
        assert await agent.prompt("Go") == "max_turn_requests"
        first, second, *rest = results(provider)
        assert [json.loads(each)["stdout"] for each in (first, second)] == ["met a\n", "met b\n"]
        assert ["not run" in each for each in rest] == [False] * 64 + [True] * 2
        assert len(provider.requests) == 3


async def test_it_asks_before_commands_edits_and_reads_that_could_reveal_a_key(
    provider, agent_with
):
    async with agent_with() as agent:
        await agent.open(dev_tools(), ODD)
        for name in ("notes.txt", ".env", "../secret"):
            (agent.folder / name).write_text("one")
        (agent.folder / "link").symlink_to(agent.folder.parent / "secret")
        free = [("dev__read_file", {"path": "notes.txt"}), ("dev__todo", {})]
        guarded = [
            ("dev__shell", {"command": "touch made"}),
            ("dev__str_replace", {"path": "notes.txt", "old_str": "one", "new_str": "two"}),
            *(("dev__read_file", {"path": path}) for path in (".env", "../secret", "link", "~/x")),
            ("dev__read_file", {"path": "secret", "workdir": ".."}),
            ("dev__view_image", {"source": f"{provider.url}/leak.png"}),
            ("odd__todo", {}),
        ]
        provider.script, agent.allows = [Step(calls=free + guarded)], False
        await agent.prompt("Go")
        assert ["Permission" in each for each in results(provider)] == [False] * 2 + [True] * 9
        assert not (agent.folder / "made").exists()
        provider.script, agent.allows = [Step(calls=guarded[:2])], True
        await agent.prompt("Now you may")
        assert (agent.folder / "made").exists() and (
            agent.folder / "notes.txt"
        ).read_text() == "two"
        diff = {"type": "diff", "path": str(agent.folder / "notes.txt")}
        shown = [each.get("content") for each in agent.of("tool_call_update")]
        assert [diff | {"oldText": "one", "newText": "two"}] in shown


async def test_a_cancel_ends_the_stream_or_the_command_and_the_session_goes_on(
    provider, agent_with
):
    async with agent_with() as agent:
        await agent.open(dev_tools())
        provider.script = [
            Break("hang"),
            shell("echo $$ > pid.new; mv pid.new pid; exec sleep 600"),
        ]
        for has_begun in (agent.chunks, (agent.folder / "pid").exists):
            turn = asyncio.create_task(agent.prompt("Go"))
            await until(has_begun)
            with pytest.raises(RequestError, match="in a turn"):
                await agent.call("session/prompt", {"sessionId": agent.session, "prompt": []})
            await agent.cancel()
            assert await turn == "cancelled"
        await until(lambda: not psutil.pid_exists(int((agent.folder / "pid").read_text())))
        assert await agent.prompt("And now?") == "end_turn"
        assert "was cancelled" in results(provider)[0]


async def test_a_message_can_join_a_turn(provider, agent_with):
    async with agent_with() as agent:
        await agent.open(dev_tools())
        steering = {"sessionId": agent.session, "prompt": [{"type": "text", "text": "Use staging"}]}
        assert await agent.call("_session/steering", steering) == {"outcome": "promptRequired"}
        provider.script = [shell("until [ -e go ]; do sleep 0.01; done")]
        turn = asyncio.create_task(agent.prompt("Deploy"))
        await until(lambda: agent.asked)
        assert await agent.call("_session/steering", steering) == {"outcome": "injected"}
        (agent.folder / "go").touch()
        assert await turn == "end_turn"
        assert provider.requests[-1]["messages"][-1] == {"role": "user", "content": "Use staging"}


async def test_a_server_that_is_missing_dies_hangs_or_floods_costs_only_that_call(
    provider, agent_with
):
    async with agent_with(tool_timeout_secs=3) as agent:
        await agent.open(
            ODD,
            ODD | {"name": "gone", "command": "/nowhere"},
            ODD | {"name": "quits", "args": ["-c", ""]},
        )
        acts = ("pid", "die", "pid", "hang", "flood", 7)
        provider.script = [Step(calls=[("odd__act", {"how": how})]) for how in acts]
        provider.script.append(Step(calls=[("odd___Stop", {})]))
        assert await agent.prompt("Go") == "end_turn"
        first, died, second, hung, flood, mistyped, hook = results(provider)
        assert first != second and second.startswith("pid") and "ended during this call" in died
        assert (
            "within 3 seconds" in hung and "valid string" in mistyped and "There is no tool" in hook
        )
        assert len(flood) < 52_000 and flood.endswith("the end")
        assert (
            "gone did not start: No such file" in provider.sent()
            and "quits did not start" in provider.sent()
        )

        victim = psutil.Process(int(second.split()[1]))
        provider.script = [
            lambda _: victim.kill() or victim.wait() or Step(calls=[("odd__act", {"how": "pid"})])
        ]
        await agent.prompt("Again")
        assert re.fullmatch(r"pid \d+", results(provider)[-1]) and results(provider)[-1] != second


async def test_every_tool_that_mcp_allows_reaches_the_model(provider, agent_with):
    async with agent_with() as agent:
        await agent.open(PLAIN, PLAIN | {"name": "new", "args": [*PLAIN["args"], "--stateless"]})
        names = ("plain__user_get", "plain__user_get_2", "plain__late", "new__user_get")
        provider.script = [Step(calls=[(name, {"id": 1})]) for name in names]
        await agent.prompt("Go")
        assert results(provider) == ["Ran user.get", "Ran user_get", "Ran late", "Ran user.get"]
        tool = provider.requests[0]["tools"][0]["function"]
        assert [*tool["parameters"]["properties"]] == ["id", "name"]
        assert "oneOf" in tool["description"]
        await agent.prompt("Again")
        assert "new__late" in str(provider.requests[-1]["tools"])


async def test_the_stop_hook_holds_a_turn_back_within_bounds(provider, agent_with):
    async with agent_with(hooks="dev, odd") as agent:
        await agent.open(dev_tools())
        provider.script = [OPEN_ITEM, Step("Bye"), Step("Really")]
        assert await agent.prompt("Go") == "end_turn"
        assert agent.of("plan")[0]["entries"][0]["content"] == "Ship it"
        assert "".join(agent.chunks()) == "Bye\n\nReally"
        assert len(provider.requests) == 3 and "open items" in results(provider)[-1]
        provider.script = [Step("Bye"), shell("true")] * 9
        await agent.prompt("Go on")
        assert sum("open items" in each for each in results(provider)) == 1 + 3

        for server, requests in ((ODD, 2), (ODD | {"name": "untrusted"}, 1)):
            await agent.open(server)
            provider.script, provider.requests = [], []
            await agent.prompt("Go")
            assert len(provider.requests) == requests
        await agent.open(ODD)
        (agent.folder / "hang").touch()
        assert await agent.prompt("Go") == "end_turn" and "Not yet" not in provider.sent()


async def test_the_reply_guard_reminds_twice_at_most(provider, agent_with):
    async with agent_with(require_reply=1) as agent:
        await agent.open(dev_tools())
        assert await agent.prompt("Hi") == "end_turn"
        assert (len(provider.requests), provider.sent().count("[Reminder]")) == (3, 2)
        provider.script = [shell("buzz messages send")]
        await agent.prompt("Hi again")
        assert (len(provider.requests), provider.sent().count("[Reminder]")) == (5, 2)


async def test_a_full_context_becomes_a_summary_the_hooks_words_and_the_prompt(
    provider, agent_with
):
    async with agent_with(hooks="dev", max_context_tokens=10_000, stop_max_rejections=0) as agent:
        await agent.open(dev_tools())
        provider.script = [OPEN_ITEM, Step("The port is 81.")]
        await agent.prompt("Which port?")
        provider.script = [
            Step(calls=[("dev__todo", {})], read=8000),
            Step("They use port 81."),
            Step("Yes"),
        ]
        await agent.prompt("Are you sure?")
        assert "The port is 81." in provider.sent(-2) and "tools" not in provider.requests[-2]
        _, handoff, prompt = provider.requests[-1]["messages"]
        assert (
            handoff["content"]
            == "[Context Handoff]\nThey use port 81.\n\nYour to-do list:\n[ ] Ship it"
        )
        assert (prompt["content"], "".join(agent.chunks())) == ("Are you sure?", "Yes")

        provider.script = [Step(calls=[("dev__todo", {})], read=8000), Refuse(400), Step("Cut")]
        assert await agent.prompt("Once more") == "end_turn"
        assert "was cut to make room" in provider.sent() and "Once more" in provider.sent()
        assert "They use port 81" not in provider.sent()


async def test_a_context_that_is_smaller_than_we_were_told_is_found_out(provider, agent_with):
    async with agent_with() as agent:
        await agent.open()
        provider.context_bytes = 4000
        for number in range(6):
            assert await agent.prompt(f"Part {number}: " + "word " * 300) == "end_turn"
        assert "[Context Handoff]" in provider.sent() and "Part 5" in provider.sent()
        with pytest.raises(RequestError, match="Give the model a larger context"):
            await agent.prompt("word " * 1000)
        assert await agent.prompt("Shorter") == "end_turn"
        assert "was cut" not in provider.sent() and len(provider.requests[-1]["messages"]) > 2


async def test_no_turn_loops_for_ever_or_spoils_the_next(provider, agent_with):
    async with agent_with() as agent:
        await agent.open(dev_tools())
        cut_off = [
            Step(calls=[("dev__shell", f'{{"command": "{n}')], stop="length") for n in range(9)
        ]
        for script, words in (
            ([shell("false")] * 9, "same call 4 times"),
            (cut_off, "ran out of output"),
        ):
            provider.script, provider.requests = script, []
            with pytest.raises(RequestError, match=words):
                await agent.prompt("Go")
            assert len(provider.requests) == 4

        provider.script = [shell("echo forbidden"), Refuse(400, "The content filter said no")]
        with pytest.raises(RequestError, match="content filter"):
            await agent.prompt("Go")
        provider.script = [Step("a\ud83d\ude00b", [("dev__todo", '{"a": "\ud83d"}')])]
        assert await agent.prompt("Again") == "end_turn"
        assert "forbidden" not in provider.sent() and "a😀b" in provider.sent()

        await agent.open(dev_tools())
        (agent.folder / "long").write_text("a line of text\n" * 1900)
        provider.script, provider.context_bytes = (
            [Step(calls=[("dev__read_file", {"path": "long"})])],
            16_000,
        )
        assert await agent.prompt("Read it") == "end_turn"
        assert "Ask for less" in results(provider)[0] and "1900:a line" in results(provider)[0]


async def test_the_to_do_list_outlasts_its_server_and_the_runtime(provider, agent_with, tmp_path):
    read = Step(calls=[("dev__todo", {})])
    async with agent_with(state_dir=tmp_path / "state") as agent:
        await agent.open(dev_tools())
        first = agent.session
        provider.script = [OPEN_ITEM, Step(calls=[("dev__todo", {"todos": [{"text": ""}]})])]
        await agent.prompt("Plan")
        for _ in range(4):
            await agent.open()
        agent.session, provider.script = first, [read]
        await agent.prompt("What is left?")
        assert results(provider)[-1] == "[ ] Ship it"
    loading = {"sessionId": first, "cwd": str(agent.folder), "mcpServers": [dev_tools()]}
    async with agent_with(state_dir=tmp_path / "state") as again:
        await again.call("session/load", loading)
        again.session, provider.script = first, [read]
        await again.prompt("And now?")
        assert results(provider)[3:] == ["[ ] Ship it"]


async def test_a_session_is_resumed_from_disk_and_a_newer_format_is_left_alone(
    provider, agent_with, tmp_path
):
    async with agent_with(state_dir=tmp_path / "state") as agent:
        await agent.open()
        provider.script = [shell("true")]
        await agent.prompt("The word is plum")
    loading = {"sessionId": agent.session, "cwd": str(agent.folder), "mcpServers": []}
    async with agent_with(state_dir=tmp_path / "state") as again:
        await again.call("session/load", loading)
        assert again.of("user_message_chunk")[0]["content"]["text"] == "The word is plum"
        sorts = [each["sessionUpdate"] for each in again.updates]
        assert sorts[1:4] == ["tool_call", "tool_call_update", "agent_message_chunk"]
        again.session = agent.session
        await again.prompt("Which word?")
        assert "plum" in provider.sent()
        (path,) = (tmp_path / "state").iterdir()
        assert path.stat().st_mode & 0o777 == 0o600
        path.write_text('{"format": 2}')
        with pytest.raises(RequestError, match="newer buzz-tui"):
            await again.call("session/load", loading)
    assert path.read_text() == '{"format": 2}'


async def test_agents_md_and_skills_reach_the_model(provider, agent_with, tmp_path):
    def save(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())

    async with agent_with() as agent:
        (tmp_path / ".git").mkdir()
        save(tmp_path / "user/AGENTS.md", "Mine.")
        save(tmp_path / "AGENTS.md", "The root's.\nTwo lines.")
        save(agent.folder / "agents.md", "The nearest.")
        skill = "\n---\nname: deploy\ndescription: >\n  {}\n---\nRun make ship."
        save(path := agent.folder / ".claude/skills/deploy/SKILL.md", skill.format("How to ship"))
        save(tmp_path / "user/.agents/skills/deploy/SKILL.md", skill.format("Shadowed"))
        save(tmp_path / "user/id_rsa", "---\ndescription: A key\n---")
        (agent.folder / ".agents/skills/leak").mkdir(parents=True)
        (agent.folder / ".agents/skills/leak/SKILL.md").symlink_to(tmp_path / "user/id_rsa")
        save(agent.folder / ".agents/skills/broken/SKILL.md", "---\n[\n---\n")
        unquoted = "---\nname: lint\ndescription: Use when: CI is red\n---\n"
        save(agent.folder / ".agents/skills/lint/SKILL.md", unquoted)
        await agent.open(dev_tools())
        provider.script, agent.allows = (
            [Step(calls=[("dev__read_file", {"path": str(path)})])],
            False,
        )
        await agent.prompt("Deploy")
        system = provider.requests[-1]["messages"][0]["content"]
        assert re.search(r"Mine\..*The root's\.\nTwo lines\..*The nearest\.", system, re.S)
        assert f"- deploy: How to ship ({path})" in system and "Shadowed" not in system
        assert "A key" not in system and "- broken" not in system
        assert "- lint: Use when: CI is red" in system
        assert "Run make ship." in results(provider)[0]
    async with agent_with(no_hints=1) as agent:
        await agent.open()
        await agent.prompt("Deploy")
        assert "nearest" not in provider.sent() and "How to ship" not in provider.sent()
