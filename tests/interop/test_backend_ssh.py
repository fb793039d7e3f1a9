"""`buzz-backend-ssh` against a real sshd."""

import asyncio
import os
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from buzz_agents.hosting.own_relay import OwnRelay, own_keys
from buzz_core.errors import BuzzError
from buzz_core.local.process_lock import ProcessLock
from buzz_core.personas.model import Capability
from tests.support import deploying
from tests.support.agent import Scout, prompts_in
from tests.support.deploying import API_KEY, DOCS_TOKEN, agent_for, check_it_works
from tests.support.programs import SCRIPTED_RUNTIME, run, unused_port
from tests.support.sshd import running_sshd
from tests.support.waiting import until

pytestmark = pytest.mark.interop


@pytest.fixture
async def host(tmp_path, relay):
    async with running_sshd(tmp_path / "host") as running:
        yield running


@pytest.fixture
async def scout(relay, tmp_path):
    return await Scout.enrol(relay, tmp_path / "work")


async def deploy(host, scout, settings=None, relay=None, **launch):
    agent = agent_for(scout.identity, relay or scout.owner.relay, **launch)
    return await deploying.deploy("ssh", agent, host.settings | (settings or {}))


async def shut_down(host, scout):
    await scout.ask("!shutdown")
    await until(lambda: not host.instance(scout.key).is_running())


async def test_it_runs_once_until_shut_down_and_then_takes_new_settings(host, scout):
    name, instance = f"buzz-agent-{scout.key[:12]}", host.instance(scout.key)
    replies = await asyncio.gather(deploy(host, scout), deploy(host, scout))
    assert replies == [{"ok": True, "agent_id": name}] * 2
    await check_it_works(scout, host.home / "buzz-agents" / name)
    harness = psutil.Process(instance.running().pid)
    assert not scout.identity.keys.secret_is_in(f"{harness.cmdline()} {harness.environ()}")
    assert API_KEY not in str(harness.cmdline())
    assert {path.stat().st_mode & 0o777 for path in (instance.folder / "ssh").iterdir()} == {0o600}

    new = {"settings": {"folder": "~/new"}, "policy_env": {"BUZZ_ACP_SYSTEM_PROMPT": "Count sheep"}}
    assert (await deploy(host, scout, **new))["ok"]
    assert instance.running().pid == harness.pid and not (host.home / "new").exists()
    await shut_down(host, scout)
    assert (await deploy(host, scout, **new))["ok"]
    question = await scout.ask("again")
    await until(lambda: "You said: again" in [reply.text for reply in scout.said(question)])
    assert "Count sheep" in (host.home / "new" / "acp.jsonl").read_text()
    assert len(prompts_in(host.home / "new")) == 1


@pytest.fixture
def far(host, relay, tmp_path, monkeypatch):
    """Make an agent from a persona, and move it to the host."""
    monkeypatch.setenv("DOCS_TOKEN", DOCS_TOKEN)

    async def make(settings=None, **persona):
        mine, agent, scout = await deploying.persona_agent(relay, tmp_path, **persona)
        config = host.settings | {"folder": "~/work", "path": str(Path(SCRIPTED_RUNTIME[0]).parent)}
        return mine, await deploying.moved(mine, agent, "ssh", config | (settings or {})), scout

    return make


async def test_a_persona_takes_its_skills_servers_and_hooks(host, far):
    table = os.urandom(2 * 2**20)  # More than a request without a pack may have.
    mine, agent, scout = await far(files={"skills/review/table.bin": table})
    await mine.start(agent)
    await deploying.check_its_persona_came(scout, host.home / "work")
    assert (host.home / "work/.agents/skills/review/table.bin").read_bytes() == table
    instance = host.instance(agent.key)
    assert DOCS_TOKEN not in str(psutil.Process(instance.running().pid).cmdline())
    assert DOCS_TOKEN not in (instance.folder / "ssh/log.txt").read_text()
    assert (instance.folder / "ssh/persona.zip").stat().st_mode & 0o777 == 0o600
    assert mine.warnings(agent) == []

    (host.folder / "client").rename(host.folder / "away")
    warning, command = (await mine.delete(agent)).left.split("To try again, run: ")
    assert "its key, DOCS_TOKEN. buzz-backend-ssh: box refused the login" in warning
    (host.folder / "away").rename(host.folder / "client")
    _, _, request, _, provider = shlex.split(command)
    assert (await run(provider, stdin=request.encode())).json == {"ok": True, "found": True}
    assert not instance.folder.exists() and (host.home / "work/started").exists()


async def test_a_read_only_agent_is_read_only_there(host, far):
    mine, agent, scout = await far(tools=[Capability("read")])
    await mine.start(agent)
    assert await scout.words(await scout.ask("hello"), 1) == ["You said: hello"]
    assert list((host.home / "work").iterdir()) == []  # Its hook has tried to make a file.

    await mine.stop(agent)
    assert await mine.update(replace(agent, place=None, folder=str(scout.folder))) == ""
    folder = host.instance(agent.key).folder
    assert (folder / "ledger.db").exists() and not (folder / "ssh").exists()


async def test_a_server_that_the_host_lacks_is_named(host, far):
    mine, agent, _ = await far(server="no-such-server")
    with pytest.raises(BuzzError, match="docs runs “no-such-server”, which is not installed there"):
        await mine.start(agent)
    assert not [*host.home.rglob("agent.key"), *host.home.rglob("persona.zip")]


async def test_a_host_that_would_ignore_the_persona_is_told_apart(host, far):
    released = '{"ok":false,"error":"A request is info, or deploy with an agent. Check that…"}'
    script = f"""grep -q '"op":"deploy"' && echo '{{"ok":true}}' || echo '{released}'"""
    host.install("buzz-backend-ssh", script)
    host.install("older-acp", "")
    mine, agent, _ = await far({"harness": "older-acp"})
    with pytest.raises(BuzzError, match="buzz-tui on box is too old"):
        await mine.start(agent)


async def test_it_is_a_user_service_if_the_account_can_linger(host, scout, tmp_path):
    stand_in = SCRIPTED_RUNTIME[1].replace("scripted_runtime", "systemctl")
    host.install("systemctl", f'exec {sys.executable} -P {stand_in} "$@"')
    calls, units = host.home / "systemctl.log", host.home / ".config" / "systemd" / "user"
    assert (await deploy(host, scout))["ok"] and not units.exists()
    await shut_down(host, scout)

    host.install("loginctl", 'test "$2" = enable-linger')
    failed = await deploy(host, scout, env={"BUZZ_ACP_AGENTS": "many"})
    assert "stopped as it started" in failed["error"] and calls.read_text().endswith("stop\n")
    name = (await deploy(host, scout))["agent_id"]
    await check_it_works(scout, host.home / "buzz-agents" / name)
    unit = units / f"{name}.service"
    assert "Restart=on-failure" in unit.read_text() and API_KEY not in unit.read_text()
    verdict = subprocess.run(
        ["systemd-analyze", "verify", "--user", "--man=no", unit],
        env={"PATH": "/usr/bin:/bin", "HOME": tmp_path, "XDG_RUNTIME_DIR": tmp_path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert verdict.returncode == 0 and name not in verdict.stderr, verdict.stderr

    harness = psutil.Process(host.instance(scout.key).running().pid)
    assert (await deploying.remove("ssh", scout.key, host.settings))["found"]
    assert not unit.exists() and not [*host.home.rglob("launch.json")]
    await until(lambda: not harness.is_running() or harness.status() == psutil.STATUS_ZOMBIE)


async def test_what_is_wrong_on_the_host_is_named(host, scout):
    async def error(*settings, **more):
        return (await deploy(host, scout, *settings, **more))["error"]

    assert "is not installed on box" in await error({"harness": "$(touch ran); x"})
    assert not (host.home / "ran").exists()
    host.install("other-acp", "")
    assert "no buzz-backend-ssh beside it" in await error({"harness": "other-acp"})
    assert "runtime “nothing-acp” is not installed there" in await error(command="nothing-acp")
    assert "cannot be reached from there" in await error(relay=f"ws://127.0.0.1:{unused_port()}")
    died = await error(env={"MODEL_API_KEY": API_KEY, "BUZZ_ACP_AGENTS": API_KEY})
    assert "stopped as it started" in died and "'--agents': '[removed]'" in died
    assert not list(host.home.rglob("agent.key"))


async def test_what_keeps_ssh_out_is_named(host, scout):
    async def error(**settings):
        return (await deploy(host, scout, settings))["error"]

    assert "Cannot connect to box" in await error(port=unused_port())
    (host.folder / "client").unlink()
    assert "box refused the login" in await error()
    (host.folder / "known_hosts").write_text(f"[127.0.0.1]:{host.port} {host.new_key('other')}")
    assert "host key of box has changed" in await error()
    (host.folder / "known_hosts").write_text("")
    assert "host key of box is not known" in await error()


async def test_an_owner_deploys_asks_and_stops_with_the_command(host, home):
    async def buzz(*arguments):
        return (await run("buzz", "--as-me", *arguments)).json

    host.install("scripted", f'exec {shlex.join(SCRIPTED_RUNTIME)} "$@"')
    address = OwnRelay(own_keys(home).public, home).start()
    await buzz("channels", "create", "--name=ops", "--type=stream", "--visibility=open")
    where = (
        "--on=ssh",
        f"--agent-relay={address}",
        *(f"--set={k}={v}" for k, v in host.settings.items()),
    )
    who = ("--name=Far", "--job=Watch", "--channel=ops", "--runtime=scripted")
    made = await buzz("agents", "create", *who, *where)
    assert made["running"]
    await buzz("messages", "send", "--channel=ops", "--content=@Far hello")

    async def has_answered():
        return "You said: hello" in str(await buzz("messages", "get", "--channel=ops"))

    await until(has_answered)
    (state,) = host.home.glob("data/agents/*")
    assert not (await buzz("agents", "stop", "Far"))["running"]
    await until(lambda: not ProcessLock(state).is_running())
    assert "warning" not in await buzz("agents", "delete", "Far", "--yes")
    assert not state.exists()
