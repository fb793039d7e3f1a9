"""`buzz` in a real sandbox, where a process that has loaded it runs the everyday commands."""

import asyncio
import json
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import click
import psutil
import pytest

from buzz_agents import shims
from buzz_agents.cli import hand_over, main, preloaded
from buzz_core.client.transport.http import HttpClient
from buzz_core.nostr import Filter
from buzz_core.protocol.kinds import Kind
from tests.support.sandboxed import SandboxedAgent
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

# Python lists what the caller imports, and only a caller that runs the command needs click.
WHO_RUNS = """
who() {
    PYTHONPROFILEIMPORTTIME=1 "$@" 2>imports >/dev/null; code=$?
    if grep -q ' click$' imports; then echo caller $code; else echo preloaded $code; fi
}
until grep -q @buzz- /proc/net/unix; do sleep 0.05; done
buzz channels list >/dev/null  # The first may not wait until it has loaded.
"""


def processes_with(word, harness):
    found = []
    for each in psutil.Process(harness.pid).children(recursive=True):
        with suppress(psutil.Error):
            if word in each.cmdline():
                found.append(each)
    return found


@pytest.fixture
async def agent(relay, tmp_path):
    return await SandboxedAgent.in_a_home(relay, tmp_path)


async def test_it_runs_what_needs_no_file_and_the_caller_sees_no_difference(agent):
    checks = {
        "printf 'Déjà, @Ada' | who buzz messages send --channel lab --content -": "preloaded 0",
        "who buzz --format compact messages get --channel nowhere": "preloaded 1",
        "who buzz messages send --channel lab --content log --file=log.txt": "caller 0",
        "who buzz --private-key-file log.txt channels list": "caller 3",
        "who env BUZZ_SIGNER_URL=${BUZZ_SIGNER_URL}x buzz channels list": "caller 3",
        "who buzz messages send --channel lab --content - <&-": "caller 1",
    }
    same = ["channels list", "mem get missing", "messages get", "channels list >/dev/full"]
    both_ways = [f"{how} buzz {line}; echo $?" for how in ("", "TZ=UTC") for line in same]
    async with agent.running():
        said = await agent.runs("\n".join([WHO_RUNS, "echo hi >log.txt", *checks, *both_ways]))
    lines = said.splitlines()
    assert lines[: len(checks)] == [*checks.values()]
    results = lines[len(checks) :]
    assert results[:8] == results[8:] and results[1:8:2] == ["0", "1", "1", "4"]
    assert {"Déjà, @Ada", "log"} <= {
        each.content.split("\n")[0] for each in await _messages_of(agent)
    }


async def _messages_of(agent):
    async with HttpClient(agent.owner.relay, agent.identity) as http:
        return await http.query(Filter(kinds=[Kind.MESSAGE], authors=[agent.key]))


async def test_a_command_and_its_caller_end_together_and_buzz_works_without_it(agent):
    script = f"""{WHO_RUNS}
    mkfifo never; exec 3<>never
    for round in 1 2; do
        buzz messages send --channel lab --content - <never; echo $?
    done
    who buzz channels list"""

    def reader():
        """The fork that has taken the caller's input."""
        for each in processes_with(preloaded.__name__, harness):
            with suppress(OSError):
                if Path(f"/proc/{each.pid}/fd/0").readlink().name == "never":
                    return each
        return None

    async with agent.running() as harness:
        started = await agent.start(script)
        first = await until(reader)
        (caller,) = processes_with("--content", harness)
        caller.kill()
        await until(lambda: not first.is_running())
        second = await until(reader)
        waiting = second.parent()
        waiting.kill()
        await until(lambda: not waiting.is_running())
        second.kill()
        *_, killed, complaint, code, afterwards = (await agent.output_of(started)).splitlines()
    assert (killed, code, afterwards) == ("137", "4", "caller 0")
    assert "may have taken effect" in json.loads(complaint)["message"]


@pytest.mark.cold
async def test_it_answers_only_a_caller_that_has_its_signers_token(monkeypatch):
    monkeypatch.setenv("BUZZ_SIGNER_URL", f"http://127.0.0.1:1/{os.urandom(16).hex()}")
    monkeypatch.setenv("PYTHONIOENCODING", sys.stderr.encoding)

    def answer_to(password):
        with socket.socket(socket.AF_UNIX) as link, Path(os.devnull).open() as nothing:
            if link.connect_ex(hand_over.address()):
                return None
            request = password + b"\0channels\0list"
            socket.send_fds(link, [len(request).to_bytes(4)], [nothing.fileno()] * 3)
            link.sendall(request)
            return link.recv(1)

    process = await asyncio.create_subprocess_exec(*shims.command_of(preloaded.__name__))
    try:
        assert await until(lambda: answer_to(hand_over.password())) == hand_over.WILL_RUN
        assert answer_to(hand_over.address().removeprefix(b"\0buzz-")) == b""
    finally:
        process.kill()
        await process.wait()


def test_it_takes_no_command_that_is_given_a_file():
    for group, names in preloaded.COMMANDS.items():
        for name in names.split():
            assert preloaded.takes([group, name])
            for each in main.group_named(group).commands[name].params:
                assert not each.envvar
                if isinstance(each.type, click.Path | click.File):
                    assert isinstance(each, click.Option)
                    for flag in each.opts:
                        assert flag.startswith("--"), "a short flag can be joined to its value"
                        assert not preloaded.takes([group, name, flag, "x"])
                        assert not preloaded.takes(["--format=json", group, name, f"{flag}=x"])
    assert not preloaded.takes(["--as-me", "channels", "list"])
    assert not preloaded.takes(["channels", "create", "--name=x", "--template=y"])
