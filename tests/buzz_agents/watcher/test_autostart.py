"""`buzz-tui --autostart`, with the real watcher, relay and agent. Only systemd is stood in for."""

import asyncio
import os
import plistlib
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from buzz_agents.hosting.agent_config import AgentFolder
from buzz_agents.watcher import autostart, control
from buzz_core.local.process_lock import ProcessLock
from buzz_tui.context import Options, open_context
from tests.support.programs import SCRIPTED_RUNTIME, run
from tests.support.sandboxed import write
from tests.support.waiting import until

SYSTEMCTL = Path(__file__).parents[2] / "support" / "systemctl.py"


@pytest.fixture
def account(tmp_path, monkeypatch):
    folder = tmp_path / "account"
    for name, script in {
        "systemctl": f'exec {sys.executable} {SYSTEMCTL} "$@"',
        "loginctl": "exit 1",
        "launchctl": "exit 0",
    }.items():
        write(folder / name, f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o700)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return folder


async def ready(process, other_than=None):
    def found():
        info = process.running()
        return info and info.ready and info.pid != other_than and info.pid

    return await until(found)


@pytest.mark.e2e
async def test_the_relay_and_agents_start_and_are_started_again(home, account, tmp_path):
    (tmp_path / "work").mkdir()
    async with open_context(Options(home=home, name="Ada")) as context:
        general, host = await context.first_channel(), context.agents
        dev = await host.create("Dev", "Work", SCRIPTED_RUNTIME, tmp_path / "work", general)
        idle = await host.create("Idle", "Rest", SCRIPTED_RUNTIME, tmp_path / "work", general)
        await host.stop(idle)
    await run("buzz-tui", "--stop")
    relay, agent = ProcessLock(home / "workspace"), AgentFolder.of(dev.key, home).process

    assert "enable-linger" in (await run("buzz-tui", "--autostart", "boot")).complaint
    secrets = {"ANTHROPIC_API_KEY": "sk-dummy", "https_proxy": "http://me:sk-dummy@127.0.0.1:9"}
    assert "start at login" in (await run("buzz-tui", "--autostart", "LOGIN", **secrets)).out
    (unit,) = account.glob(".config/systemd/user/*.service")
    assert "sk-dummy" not in unit.read_text() and "WantedBy=default.target" in unit.read_text()
    assert "enable" in (account / "systemctl.log").read_text().split()
    for process in (agent, relay):
        os.kill(pid := await ready(process), signal.SIGKILL)
        await ready(process, other_than=pid)
    assert not AgentFolder.of(idle.key, home).process.is_running()

    async with open_context(Options(home=home)) as context:
        await context.workspace.wait_for_first_sync()
        await context.agents.stop(dev)
        await context.agents.start(dev, unless_changed=True)
        assert not agent.is_running()
        await context.agents.start(replace(idle, job="Stale"), unless_changed=True)
        assert not AgentFolder.of(idle.key, home).process.is_running()
    assert (await run("buzz-tui", "--stop")).out == "Stopped the relay and the watcher.\n"
    await asyncio.to_thread(control.resume, home)
    await ready(relay)
    assert (await run("buzz-tui", "--autostart", "off")).code == 0 and not unit.exists()


async def test_without_systemd_it_gives_the_command(home, account):
    write(account / "systemctl", "#!/bin/sh\nexit 1\n", 0o700)
    assert "no key yet" in (await run("buzz-tui", "--autostart", "login")).complaint
    async with open_context(Options(home=home, name="Ada")):
        complaint = (await run("buzz-tui", "--autostart", "login")).complaint
    assert complaint.endswith("buzz_agents.watcher --supervise") and not autostart.is_on(home)


def test_launchd_restarts_it_only_after_a_failure(home, account, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    job = plistlib.loads(autostart.turn_on(home, at_boot=False).read_bytes())
    assert (job["RunAtLoad"], job["KeepAlive"]) == (True, {"SuccessfulExit": False})
    assert job["EnvironmentVariables"]["BUZZ_HOME"] == str(home)


@pytest.mark.interop
def test_systemd_reads_the_unit(account, tmp_path, monkeypatch):
    write(account / "systemctl", "#!/bin/sh\n", 0o700)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    unit = autostart.turn_on(Path(tmp_path, 'odd "100%" $HOME'), at_boot=False)
    command = ("systemd-analyze", "--user", "verify", unit)
    checked = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (checked.returncode, checked.stderr) == (0, "")
