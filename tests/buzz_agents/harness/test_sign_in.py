"""Signing in to a runtime: with `buzz-acp`, with `buzz`, and from the screen."""

import json
import shlex
import signal
import sys
from pathlib import Path

import pytest

from buzz_agents.hosting.deployments import RemoteTarget
from tests.support.agent import Scout, acp_messages
from tests.support.processes import running
from tests.support.programs import SCRIPTED_RUNTIME, program, run
from tests.support.provider import installed_in
from tests.support.terminal import on_terminal
from tests.support.window import window

pytestmark = pytest.mark.e2e

RUNTIME = (sys.executable, str(Path(SCRIPTED_RUNTIME[1]).with_name("signing_runtime.py")))
NOTICE = (
    "I could not answer: my runtime is not signed in. "
    "My owner can sign in with /login, and then ask again."
)
KEY = "test-only-5b1e77"
DESKTOP = {"DISPLAY": ":9", "SSH_CLIENT": "", "SSH_TTY": "", "NO_BROWSER": ""}


def buzz_acp(folder, *arguments, command=RUNTIME, **options):
    runtime = (f"--agent-command={command[0]}", f"--agent-args={','.join(command[1:])}")
    return run("buzz-acp", f"--workdir={folder}", *arguments, *runtime, **options)


async def buzz(*arguments, **options):
    return await run("buzz", "--as-me", "agents", *arguments, **options)


async def create(name, folder, *flags):
    flags = flags or (f"--runtime={shlex.join(RUNTIME)}",)
    common = (f"--name={name}", "--job=Watch", "--channel=general", f"--folder={folder}")
    return (await buzz("create", *common, *flags)).json


async def test_methods_that_need_no_browser_come_first_over_ssh(tmp_path):
    listed = (await buzz_acp(tmp_path, "auth-methods", "--json", **DESKTOP)).json["methods"]
    assert [each["id"] for each in listed] == ["browser", "key", "code"]
    assert listed[1] == {"id": "key", "name": "API key", "_meta": {"api-key": {"provider": "any"}}}
    out = (await buzz_acp(tmp_path, "auth-methods", **DESKTOP, SSH_CONNECTION="1")).out
    assert out.startswith("key\tAPI key\ncode\tPaste a code\nbrowser\t") and "\x1b" not in out


async def test_a_terminal_method_gets_no_browser_over_ssh_and_no_key_of_ours(tmp_path):
    variables = DESKTOP | {"SSH_CONNECTION": "1", "BUZZ_PRIVATE_KEY": "01" * 32}
    done = await buzz_acp(tmp_path, "authenticate", "--method-id=code", stdin=b"7\n", **variables)
    assert (done.code, (tmp_path / "key").read_text()) == (0, "7")
    given = json.loads((tmp_path / "environment.json").read_text())
    assert (given["A"], given["NO_BROWSER"], given["BROWSER"]) == ("b", "1", "true")
    assert not given.keys() & {"DISPLAY", "BUZZ_PRIVATE_KEY"}
    assert not acp_messages(tmp_path, "authenticate")


async def test_a_refused_key_is_explained_and_never_printed(tmp_path):
    done = await buzz_acp(tmp_path, "authenticate", "--method-id=key", stdin=b"wrong-5b1e77\n")
    assert done.code == 1 and "Checking [removed]" in done.err
    assert done.err.endswith("Not signed in: [removed] has expired. Try again.\n")
    assert "5b1e77" not in done.out + done.err and "\x1b" not in done.err


@pytest.mark.cold
async def test_ctrl_c_gives_up_a_wait_and_ends_the_runtime(tmp_path):
    runtime = (f"--agent-command={RUNTIME[0]}", f"--agent-args={RUNTIME[1]}")
    command = (program("buzz-acp"), f"--workdir={tmp_path}", *runtime, "authenticate")
    async with on_terminal(*command, "--method-id=browser") as terminal:
        await terminal.shows("http://127.0.0.1/device")
        terminal.process.send_signal(signal.SIGINT)
        await terminal.shows("Aborted!")
    assert b"Traceback" not in terminal.output and b"\x1b[2J" not in terminal.output
    assert not running(acp_messages(tmp_path, "authenticate")[0]["process"])


@pytest.mark.parametrize("flags", [(), ("--method-id=later",)])
async def test_a_missing_or_unknown_method_is_answered_with_the_choices(tmp_path, flags):
    done = await buzz_acp(tmp_path, "authenticate", *flags)
    assert done.complaint.endswith("offers: key, code, browser.")


async def test_a_runtime_with_no_methods_says_so(tmp_path):
    listed = await buzz_acp(tmp_path, "auth-methods", command=SCRIPTED_RUNTIME)
    assert listed.out == "No auth methods advertised.\n"
    done = await buzz_acp(tmp_path, "authenticate", command=SCRIPTED_RUNTIME)
    assert "Set its API key" in done.complaint


async def test_a_runtime_that_was_signed_out_is_started_afresh(relay, tmp_path):
    scout = await Scout.enrol(relay, tmp_path / "work")
    async with scout.running(command=RUNTIME):
        assert await scout.answer_to(await scout.ask("hello")) == [NOTICE]
        await buzz_acp(scout.folder, "authenticate", "--method-id=key", stdin=KEY.encode())
        for _ in range(2):
            assert await scout.answer_to(await scout.ask("hello")) == ["You said: hello"]
    runtimes = [each["process"] for each in acp_messages(scout.folder, "session/prompt")]
    assert runtimes[0] != runtimes[1] == runtimes[2]


async def test_a_refused_key_in_an_answer_also_starts_it_afresh(relay, tmp_path):
    scout = await Scout.enrol(relay, tmp_path / "work")
    async with scout.running():
        for text in ("say Ran into this error: 401", "hello"):
            await scout.answer_to(await scout.ask(text))
    first, second = acp_messages(scout.folder, "session/prompt")
    assert first["process"] != second["process"]


@pytest.mark.parametrize("then", ["waits", "exits"])
async def test_a_runtime_that_starts_its_own_sign_in_is_signed_out(relay, tmp_path, then):
    scout, command = await Scout.enrol(relay, tmp_path / "work"), (*RUNTIME, "--stuck", then)
    async with scout.running(command=command):
        assert await scout.answer_to(await scout.ask("hello")) == [NOTICE]
    listed = await buzz_acp(tmp_path, "auth-methods", command=command)
    assert listed.out == "terminal\tYour account\n" and "Traceback" not in listed.err


async def test_a_new_sign_in_reaches_a_runtime_that_had_not_failed(home, tmp_path):
    (tmp_path / "key").write_text("old")
    async with window(home, name="Ada") as me:
        await me.sees("Message #general")
        made = await create("Scout", tmp_path)
        await me.sees("Scout")
        await me.say("@Scout one")
        await me.sees("You said: one")
        done = await buzz("login", "Scout", "--method-id=key", stdin=KEY.encode())
        assert json.loads(done.out)["pubkey"] == made["pubkey"]
        await me.say("@Scout two")
        await me.sees("You said: two")
    first, second = acp_messages(tmp_path, "session/prompt")
    assert first["process"] != second["process"] and (tmp_path / "key").read_text() == KEY
    assert KEY not in (await buzz("logs", "Scout")).out


@pytest.mark.cold
async def test_the_owner_signs_in_from_the_screen_and_asks_again(home, tmp_path):
    async with on_terminal(program("buzz-tui"), "--name=Ada") as terminal:

        async def answer(keys, shown):
            since = len(terminal.output)
            terminal.write(keys)
            await terminal.shows(shown, since)

        await terminal.shows("Message #general")
        await create("Lep", tmp_path.parent, "--runtime=true", "--no-start")
        await create("Scout", tmp_path)
        await terminal.shows("Scout")
        await answer("@Scout hello\r", "not signed in")
        await answer("/login\r", "Paste a code")
        await answer("\x1b[B\r", "Paste the code:")
        await answer("wrong\n", "Press enter to go back")
        assert b"That code has expired" in terminal.output
        await answer("\n", "Scout was not signed in")
        await answer("/login\r", "Paste a code")
        await answer("\r", "API key (not shown)")
        await answer(f"{KEY}\n", "from its next turn")
        await answer("\x12", "You said: hello")
        assert KEY.encode() not in terminal.output


async def test_an_agent_that_cannot_be_signed_in_here_gets_the_remedy(home, tmp_path, monkeypatch):
    with installed_in(tmp_path, monkeypatch) as providers:
        providers.add("box")
        async with window(home, name="Ada") as me:
            await me.sees("Message #general")
            await me.say("/login")
            await me.sees("No agent runs from this machine")
            host = me.app.context.agents
            place = RemoteTarget("box", {"host": "h"}, str(host.client.relay))
            await host.create("Far", "Watch", ("goose", "acp"), Path(), None, place=place)
            await host.create("Own", "Watch", ("buzz-agent",), tmp_path, None)
            await me.press("enter")  # A command that fails stays in the composer.
            await me.pick("Sign in for which agent?", "Own")
            await me.sees("Own has the built-in runtime")
            await me.say("/login Far")
            line = "buzz-acp --agent-command=goose --agent-args= --agent-arg=acp authenticate"
            await me.sees("Far runs through box", line)
            assert line in (await buzz("login", "Far")).complaint
