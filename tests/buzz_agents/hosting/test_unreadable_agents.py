"""One agent's record is damaged: that agent is reported, and the others work."""

import json

import pytest
from msgspec.structs import replace

from buzz_agents.hosting.deployments import RemoteTarget
from buzz_agents.hosting.own_relay import OwnRelay
from buzz_core.errors import InvalidInput, StorageError
from buzz_tui.context import Options, open_context
from tests.support.programs import SCRIPTED_RUNTIME, run
from tests.support.waiting import until
from tests.support.window import window

pytestmark = pytest.mark.e2e


async def test_a_damaged_agent_is_reported_and_the_others_work(home, tmp_path):
    async with open_context(Options(home=home, name="Ada")) as context:
        host = context.agents
        scout = await host.create("Scout", "Watch", SCRIPTED_RUNTIME, tmp_path, None)
        lev = await host.create("Lev", "Review", SCRIPTED_RUNTIME, tmp_path, None)
        folder = host.folder_of(lev.key)
        record = folder.path / "agent.json"
        sound = json.loads(record.read_text())

        changes = ({"format": 2}, {"command": []}, {"limits": {"permission_mode": "sometimes"}})
        for text in (*(json.dumps(sound | change) for change in changes), "", "[]", '{"format'):
            record.write_text(text)
            assert host.all() == host.to_resume() == [scout]
            (unreadable,) = host.unreadable()
            assert str(record) in unreadable.cause and record.read_text() == text

        assert (await run("buzz", "--as-me", "agents", "start", "Scout")).json["running"]
        working, damaged = (await run("buzz", "--as-me", "agents", "list")).json
        assert (working["name"], working["running"]) == ("Scout", True)
        cause = unreadable.cause
        assert damaged == {"name": "Lev", "pubkey": lev.key, "running": False, "error": cause}
        assert folder.log_tail(1) == cause and folder.log_tail(2) != f"{cause}\n{cause}"
        with pytest.raises(StorageError, match=r"Lev cannot be used.*Fix or restore it"):
            host.named("lev")
        with pytest.raises(InvalidInput, match="is taken"):
            host.check_name("Lev")

        folder.save(replace(lev, place=RemoteTarget("box")))
        folder.deployment_file.write_text("{")
        assert host.all() == [scout] and "deployment.json" in host.unreadable()[0].cause
        assert OwnRelay(scout.owner, home).start() == context.workspace.relay

        folder.save(lev)
        assert host.named("Lev") == lev and not host.unreadable()


async def test_the_screen_names_a_damaged_agent_and_starts_the_others(home, tmp_path):
    async with open_context(Options(home=home, name="Ada")) as context:
        host = context.agents
        scout = await host.create("Scout", "Watch", SCRIPTED_RUNTIME, tmp_path, None)
        lev = await host.create("Lev", "Review", SCRIPTED_RUNTIME, tmp_path, None)
    (host.folder_of(lev.key).path / "agent.json").write_text("{")
    async with window(home) as ada:
        await ada.sees("Lev cannot be used")
        await until(host.folder_of(scout.key).process.is_running)
        await ada.press("f2")
        await ada.sees("! Lev cannot be used")
