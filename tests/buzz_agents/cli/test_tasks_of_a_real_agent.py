"""`buzz tasks` against a harness that works in a git repository."""

import asyncio
import os
import shutil

import pytest
from msgspec.structs import replace

from buzz_agents.config.settings import AgentLimits, Permissions, SandboxMode
from buzz_agents.hosting.agents import AgentHost
from tests.support.programs import SCRIPTED_RUNTIME, program, run, variables_for
from tests.support.project import ProjectAgent
from tests.support.sandboxed import git
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


@pytest.fixture
async def dev(relay, tmp_path):
    dev = await ProjectAgent.in_a_project(relay, tmp_path)
    dev.as_owner = variables_for(dev.owner.identity, relay.address)
    dev.tasks = lambda *words, **more: run("buzz", "tasks", *words, **dev.as_owner | more)
    return dev


async def applied(dev, root, copy):
    """Pipe a task's diff into `git apply`, in a copy of the project."""
    shutil.copytree(dev.folder, copy, symlinks=True)
    script = 'set -o pipefail; "$0" tasks diff "$1" | git apply --whitespace=nowarn'
    shell = await asyncio.create_subprocess_exec(
        *("bash", "-c", script, program("buzz"), root.id[:8].upper()),
        cwd=copy,
        env=os.environ | dev.as_owner,
    )
    assert await shell.wait() == 0
    return copy


async def test_each_answer_is_followed_by_its_diff_and_controls_take_effect(dev, tmp_path):
    async with dev.running():
        script = r"printf 'caf\351\r\n' >latin; printf '\0\1\377' >blob; mv cart.py basket.py"
        root, _ = await dev.works(script)
        copy = await applied(dev, root, tmp_path / "copy")
        assert (copy / "latin").read_bytes() + (
            copy / "blob"
        ).read_bytes() == b"caf\xe9\r\n\0\1\xff"
        assert (copy / "basket.py").exists() and not (copy / "cart.py").exists()

        for number in range(3):
            await dev.works(f"echo turn {number} >note", root)
            assert (await dev.tasks("show", root.id)).json["state"] == "ready for review"
        assert [x["id"] for x in (await dev.tasks("list", "--search=basket")).json] == [root.id]
        assert (await dev.tasks("show", root.id, "--activity")).json["activity"]

        for _ in range(4):
            undone = (await dev.tasks("undo", root.id)).json
        assert undone["message"].startswith("Undid") and undone["file_count"] == 0
        assert (await dev.tasks("diff", root.id)).out == ""
        assert (await dev.tasks("redo", root.id)).json["file_count"] == 3
        assert (await dev.tasks("discard", root.id)).json["state"] == "discarded"
        assert (await dev.tasks("list")).json == dev.checkouts() == []


async def test_a_diff_asked_for_at_the_answer_has_what_the_turn_does_after_it(dev):
    async with dev.running():
        root, _ = await dev.works("echo 1 >one")
        await dev.task_when(root)
        answer = f"buzz messages send --channel {dev.channel.id} --reply-to {root.id} --content Bye"
        await dev.start(f"{answer}; sleep 2; echo late >two", root.id)
        await until(lambda: "Bye" in [x.text for x in dev.channel.thread(root.id).stored])
        assert "+late" in (await dev.tasks("diff", root.id)).out


async def test_a_diff_too_large_for_the_relay_comes_from_this_machine_only(dev, tmp_path):
    async with dev.running():
        root, digest = await dev.works("head -c 4000000 /dev/urandom >noise; git hash-object noise")
        assert (await dev.task_when(root)).changes.diff is None
    copy = await applied(dev, root, tmp_path / "copy")
    assert git(copy, "hash-object", "noise").strip() == digest.strip()
    elsewhere = await dev.tasks("diff", root.id, BUZZ_HOME=str(tmp_path / "laptop"))
    assert elsewhere.out == "" and "too large for the relay" in elsewhere.complaint


async def test_an_agent_in_its_sandbox_cannot_discard(dev):
    async with dev.running():
        root, _ = await dev.works("echo 1 >one")
        _, printed = await dev.works(f"buzz tasks discard {root.id}", root)
        assert "An agent cannot read or control tasks" in printed
        assert (await dev.tasks("show", root.id)).json["file_count"] == 1


async def test_a_deleted_agents_work_stays(dev, home):
    ada = dev.owner
    host = AgentHost(ada.client, home, is_own_workspace=False)
    limits = replace(AgentLimits(), sandbox=SandboxMode.OFF, permission_mode=Permissions.BYPASS)
    agent = await host.create(
        "Lep", "Work", SCRIPTED_RUNTIME, dev.folder, dev.channel, limits=limits
    )
    await host.start(agent)
    await until(lambda: ada.state.people.is_present(agent.key))
    root = await ada.send(dev.channel, "@Lep run touch kept")
    await dev.task_when(root)

    await host.delete(agent)

    [checkout] = dev.checkouts()
    assert (checkout.work_folder / "kept").exists()
    assert [row["id"] for row in (await dev.tasks("list")).json] == [root.id]
    assert "b/kept" in (await dev.tasks("diff", root.id)).out
    assert "It was deleted" in (await dev.tasks("discard", root.id)).complaint
