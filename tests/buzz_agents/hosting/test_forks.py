"""Hosted agents are forks of one server, and are as separate as if each had started afresh."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from buzz_agents.hosting import forks
from buzz_agents.hosting.agents import AgentHost
from buzz_agents.sandbox import bubblewrap
from buzz_agents.sandbox.support import probe
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import BuzzError
from buzz_core.nostr import Filter
from buzz_core.protocol.chat import messages
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import profiles
from tests.support.processes import has_ended
from tests.support.programs import SCRIPTED_RUNTIME, run
from tests.support.relay import person
from tests.support.waiting import until

pytestmark = [
    pytest.mark.e2e,
    pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks them."),
]


class Team:
    def __init__(self, host, channel, folder):
        self.host, self.channel, self.folder = host, channel, folder

    async def create(self, name, command=SCRIPTED_RUNTIME):
        (folder := self.folder / name).mkdir()
        return await self.host.create(name, "Job", command, folder, self.channel)

    async def started(self, name):
        await self.host.start(agent := await self.create(name))
        return agent

    def process(self, agent):
        return psutil.Process(self.host.folder_of(agent.key).process.running().pid)

    async def answers(self, agent, word):
        question = messages.post(self.channel.id, f"@{agent.name} say {word}", mentions=[agent.key])
        await self.host.client.publish(question)
        await until(partial(self._has_said, agent, word))

    async def _has_said(self, agent, word):
        said = await self.host.client.http.query(Filter(kinds=[Kind.MESSAGE], authors=[agent.key]))
        return word in [each.content for each in said]


@pytest.fixture
async def team(relay, home, tmp_path):
    async with LiveClient.connect(relay.address, person()) as client:
        await client.publish(profiles.describe("Ada"))
        channel = await client.create_channel("lab", private=False)
        yield Team(AgentHost(client, home, False), channel, tmp_path)


async def test_no_failure_of_an_agent_or_of_the_server_stops_another(team):
    killed, frozen, crashed, last = await asyncio.gather(*map(team.started, "ABCD"))
    processes = [team.process(each) for each in (killed, frozen, crashed, last)]
    (server,) = {each.parent() for each in processes}
    assert server.pid != os.getpid()
    assert [os.getsid(each.pid) for each in processes] == [each.pid for each in processes]
    processes[1].suspend()
    try:
        processes[0].kill()
        processes[2].rlimit(psutil.RLIMIT_CORE, (0, 0))
        processes[2].send_signal(signal.SIGSEGV)
        await until(lambda: not (processes[0].is_running() or processes[2].is_running()))
        with pytest.raises(BuzzError, match=r"E did not start.*uninstalled-acp.*Install it"):
            await team.host.start(await team.create("E", ["uninstalled-acp"]))
        await team.host.start(killed)
        assert team.process(killed).parent() == server

        server.kill()
        await until(lambda: has_ended(server.pid))
        await team.host.start(crashed)
        await asyncio.gather(*(team.answers(each, "here") for each in (killed, crashed, last)))
        assert team.process(last) == processes[3]
    finally:
        processes[1].resume()


async def test_a_frozen_server_holds_up_one_start_and_ends_with_its_agents(team, monkeypatch):
    first = await team.started("A")
    server = team.process(first).parent()
    server.suspend()
    try:
        with monkeypatch.context() as patch:
            patch.setattr(forks, "_ANSWER_SECONDS", 0.1)
            second = await team.started("B")
        assert team.process(second).parent() != server
        assert list(team.host.home.glob("forks/*.sock")) == []
    finally:
        server.resume()
    await team.host.stop(first)
    await until(lambda: has_ended(server.pid))
    assert team.host.is_running(second)


@pytest.mark.cold
async def test_forks_share_no_secret_and_no_old_code(team, tmp_path, monkeypatch):
    (upgraded := tmp_path / "library" / "sitecustomize.py").parent.mkdir()
    upgraded.write_text("")
    monkeypatch.setenv("PYTHONPATH", str(upgraded.parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    with monkeypatch.context() as patch:
        patch.setenv("SERVICE_TOKEN", token := os.urandom(16).hex())
        first = await team.started("A")
    second = await team.started("B")
    server = team.process(first).parent()
    assert team.process(second).parent() == server
    keys = team.host.identity_of(first).keys
    secrets = [token.encode(), keys.secret]
    assert found_in(team.process(first), secrets) == secrets
    assert found_in(server, secrets) == found_in(team.process(second), secrets) == []

    upgraded.write_text("VERSION = 2")
    third = await team.started("C")
    assert team.process(third).parent().pid not in (server.pid, os.getpid())
    await until(lambda: has_ended(server.pid))
    assert len(team.host.running()) == 3


def found_in(process, texts):
    """Search the memory of a process that this test started."""
    found = set()
    with Path(f"/proc/{process.pid}/mem").open("rb", buffering=0) as memory:
        for part in process.memory_maps(grouped=False):
            if part.perms == "rw-p":
                start, end = (int(each, 16) for each in part.addr.split("-"))
                with suppress(OSError):  # It has been freed meanwhile.
                    data = os.pread(memory.fileno(), end - start, start)
                    found.update(text for text in texts if text in data)
    return [text for text in texts if text in found]


async def test_a_caller_with_other_limits_gets_a_server_of_its_own(team):
    first = await team.started("A")
    usual = os.umask(0o027)
    try:
        second = await team.started("B")
    finally:
        os.umask(usual)
    assert team.process(first).parent() != team.process(second).parent()
    assert "Umask:\t0027" in Path(f"/proc/{team.process(second).pid}/status").read_text()


async def test_a_sandbox_that_is_shown_the_socket_gets_no_fork(team):
    await team.started("A")
    (path,) = team.host.home.glob("forks/*.sock")
    code = f"import socket; s = socket.socket(1); s.connect({path.name!r}); print(s.recv(1))"
    ask = (os.path.realpath(sys._base_executable), "-c", code)
    sandbox = (probe().program, "--ro-bind", "/", "/", *bubblewrap.NAMESPACES)
    answers = [subprocess.check_output([*x, *ask], cwd=path.parent) for x in ((), sandbox)]
    assert [each == b"b''\n" for each in answers] == [False, True]


@pytest.mark.cold
async def test_a_harness_loads_no_models_of_the_acp_library():
    loaded = await run("python", "-c", "import sys, buzz_agents.harness.main; print(*sys.modules)")
    assert {"click", "acp", "pydantic"} & set(loaded.out.split()) == {"click"}
