import asyncio
import os
import signal
import socket
import stat
from contextlib import suppress

import pytest
from msgspec.structs import replace

from buzz_agents.hosting.own_relay import (
    OwnRelay,
    has_own_workspace,
    own_keys,
    replace_own_keys,
    stop_own_relay,
)
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import BuzzError, NotAdmitted
from buzz_core.local.files import agent_folder
from buzz_core.local.process_lock import ProcessLock
from buzz_core.nostr import Keys
from buzz_core.protocol.chat import channels
from buzz_core.protocol.people import profiles
from buzz_tui.context import Options, open_context
from tests.support.programs import SCRIPTED_RUNTIME, run, unused_port
from tests.support.relay import person
from tests.support.waiting import until


@pytest.mark.e2e
async def test_another_account_can_read_neither_the_port_nor_the_files(home, tmp_path):
    async with open_context(Options(home=home, name="Ada")) as context:
        general = await context.first_channel()
        agent = await context.agents.create("Scout", "Job", SCRIPTED_RUNTIME, tmp_path, general)
        await context.agents.start(agent)
        async with HttpClient(context.workspace.relay, person()) as http:
            with pytest.raises(NotAdmitted):
                await http.query(channels.records())
        exposed = []
        for path in [home, *home.rglob("*")]:
            with suppress(FileNotFoundError):  # The agent is running, and replaces files.
                exposed += [path] if stat.S_IMODE(path.stat().st_mode) & 0o077 else []
        assert exposed == []
    listed = await run("buzz", "--as-me", "channels", "list")
    assert [row["name"] for row in listed.json] == ["general"]


async def test_two_launchers_share_one_relay_and_an_older_one_is_replaced(home):
    relay, instance = OwnRelay(own_keys(home).public, home), ProcessLock(home / "workspace")
    first, second = await asyncio.gather(*(asyncio.to_thread(relay.start) for _ in range(2)))
    running = instance.running()
    assert first == second == relay.start()
    assert instance.running() == running
    replace(running, version="0.0.1").save(instance.folder / "running.json")
    assert relay.start() == first
    assert instance.running().pid != running.pid


async def test_a_window_revives_a_crashed_relay(home):
    async with open_context(Options(home=home, name="Ada")) as context:
        general = await context.first_channel()
        os.kill(ProcessLock(home / "workspace").running().pid, signal.SIGKILL)
        await until(lambda: context.workspace.state.offline_reason)
        await until(lambda: not context.workspace.state.offline_reason)
        assert (await context.workspace.send(general, "back")).text == "back"


async def test_a_window_cannot_revive_the_old_keys_relay_during_an_import(home):
    relay = OwnRelay(own_keys(home).public, home)
    relay.start()
    importing = asyncio.create_task(asyncio.to_thread(replace_own_keys, home, Keys.generate()))
    await until(lambda: not relay.is_running())
    while not importing.done():
        with suppress(BuzzError):
            await asyncio.to_thread(relay.restart)
    assert has_own_workspace(await importing)
    assert not has_own_workspace(home) and not relay.is_running()


@pytest.mark.e2e
@pytest.mark.cold
async def test_an_agent_that_is_stopped_while_it_starts_stays_stopped(home, tmp_path):
    async with open_context(Options(home=home, name="Ada")) as context:
        host, general = context.agents, await context.first_channel()
        agent = await host.create("Scout", "Job", SCRIPTED_RUNTIME, tmp_path, general)
        starting = asyncio.create_task(host.start(agent))
        await until(lambda: list(home.glob("agents/*/log.txt")))
        await host.stop(agent)
        await starting
        assert not host.is_running(agent) and host.to_resume() == []


async def test_a_taken_port_is_reported_and_can_be_left(home):
    relay = OwnRelay(own_keys(home).public, home)
    port = relay.start().port
    assert (await run("buzz-tui", "--stop")).out == "Stopped the relay.\n"
    with pytest.raises(BuzzError, match="was stopped"):
        relay.restart()
    assert (await run("buzz-tui", "--stop")).out == "Nothing was running.\n"
    with socket.create_server(("127.0.0.1", port)):
        complaint = (await run("buzz-tui")).complaint
        assert f"Port {port} on 127.0.0.1 is taken" in complaint and "--port" in complaint
        moved = relay.start(unused_port())
    assert relay.start() == moved


def test_a_workspace_is_not_handed_to_another_key(home):
    OwnRelay(own_keys(home).public, home).start()
    with pytest.raises(BuzzError, match="belongs to another key"):
        OwnRelay(person().key, home).start()


@pytest.mark.e2e
async def test_an_agent_whose_runtime_has_gone_says_so(home, tmp_path):
    async with open_context(Options(home=home, name="Ada")) as context:
        agents, general = context.agents, await context.first_channel()
        agent = await agents.create("Scout", "Job", ["uninstalled-acp"], tmp_path, general)
        with pytest.raises(BuzzError, match=r"Scout did not start.*uninstalled-acp.*Install it"):
            await agents.start(agent)


async def test_an_operators_database_is_not_handed_to_my_own_relay(home, monkeypatch):
    monkeypatch.setenv("BUZZ_DATABASE_URL", f"postgresql://buzz@127.0.0.1:{unused_port()}/buzz")
    OwnRelay(own_keys(home).public, home).start()
    assert (home / "workspace" / "relay.db").exists()


@pytest.mark.e2e
async def test_an_agent_sends_nothing_to_a_program_that_takes_the_relays_port(home, tmp_path):
    token = "ghp_" + "q7Zp2LmX9vRt4KcW8bNd3HsJ6yFg"
    async with open_context(Options(home=home, name="Ada")) as context:
        general, port = await context.first_channel(), context.workspace.relay.port
        job = f"Use {token}"
        agent = await context.agents.create("Scout", job, SCRIPTED_RUNTIME, tmp_path, general)
        await context.agents.start(agent)
        (profile,) = await context.workspace.client.http.query(profiles.of([agent.key]))
        assert "Use [removed]" in profile.content
    stop_own_relay(home)
    log, callers = agent_folder(agent.key, home) / "log.txt", []

    def note(_, writer):
        callers.append(writer)
        writer.close()

    async with await asyncio.start_server(note, "127.0.0.1", port):
        await until(lambda: callers or "relay is not running" in log.read_text())
    assert callers == []
