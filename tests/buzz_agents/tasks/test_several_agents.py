"""A second agent in a task's thread."""

import re
from pathlib import Path

import psutil
import pytest

from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.records import TaskState
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.project import until_there
from tests.support.sandboxed import git
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


def folder_for(dev, name):
    (folder := dev.folder.with_name(name)).mkdir()
    (folder / "acp.jsonl").symlink_to(dev.logs / "acp.jsonl")
    return folder


async def test_it_waits_for_the_first_and_works_in_the_same_checkout(dev, relay):
    reviewer, go = await dev.colleague(relay, "Lep"), dev.logs / "go"
    async with dev.running(), reviewer.running():
        root, _ = started = await dev.start(f"echo 1 >one; {until_there(go)}; echo 2 >>one")
        await until(lambda: dev.prompts and dev.task(root))
        review = await reviewer.start("cat one; echo 3 >three", root.id)
        await until(lambda: any("another agent" in x.reason for x in dev.task(root).records))
        go.touch()
        await dev.output_of(started)
        assert await reviewer.output_of(review) == "1\n2\n"
        assert "Scout has worked in this checkout" in dev.prompts[-1]
        task = await dev.task_when(root, file_count=2)
        assert len(task.records) == 2 and len(dev.checkouts()) == 1
        await dev.control(root, TaskControl.DISCARD)
        await dev.task_when(root, TaskState.DISCARDED)
        await dev.works("true", root)
        assert "discarded this task" in dev.prompts[-1]
        await dev.task_when(root, None)


async def test_one_with_no_repository_joins_when_its_owner_asks(dev, relay):
    reviewer = await dev.colleague(relay, "Lep", folder_for(dev, "notes"))
    bo = await relay.workspace("Bo")
    await bo.client.join(await until(lambda: bo.state.conversations.get(dev.channel.id)))
    flags = {"policy": "channel", "mode": "bypass-permissions"}
    async with dev.running(), reviewer.running("--respond-to=anyone", **flags):
        root, _ = await dev.works("echo 1 >one")
        assert (await reviewer.works("cat one; pwd", root))[1] == f"1\n{dev.folder}\n"
        _, printed = await reviewer.works(f"pwd; cat {dev.folder}/one", root, asker=bo)
        assert printed.startswith(f"{reviewer.folder}\n") and "No such file" in printed


async def test_one_in_another_repository_has_its_own_task_and_the_others_diff(dev, relay):
    other = await dev.colleague(relay, "Web", folder_for(dev, "web"))
    git(other.folder, "init")
    async with dev.running(), other.running():
        root, _ = await dev.works("echo 1 >one")
        started = await other.start(f"echo 2 >two; {until_there(dev.logs / 'go')}", root.id)
        await until(lambda: len(dev.prompts) == 2)
        path = re.search(r"another folder, shop. Its diff is in (\S+)", dev.prompts[-1])[1]
        assert "+1" in Path(path).read_text()
        (dev.logs / "go").touch()
        await other.output_of(started)
        tasks = dev.owner.state.tasks
        await until(lambda: [x.changes.file_count for x in tasks.all()] == [1, 1])


async def test_new_work_is_not_discarded_by_the_agent_that_discarded_the_old(dev, relay):
    second = await dev.colleague(relay, "Lep")
    async with dev.running():
        root, _ = await dev.works("echo 1 >one")
        await dev.control(root, TaskControl.DISCARD)
    async with second.running():
        await second.works("echo 2 >two", root)
    async with dev.running():
        await until(lambda: [x.state for x in dev.task(root).records] == [TaskState.READY] * 2)
        await dev.control(root, TaskControl.DISCARD)
    assert not dev.checkouts()


async def test_it_does_not_clean_away_a_checkout_in_which_the_first_still_runs(dev, relay):
    second, go, late = await dev.colleague(relay, "Lep"), dev.logs / "go", dev.logs / "late"
    async with dev.running(command=SCRIPTED_RUNTIME), second.running() as harness:
        root, _ = await dev.works(f"({until_there(go)}; echo x >new; cp new {late}) >&- 2>&- &")
        for _ in range(2):  # The second turn comes after the first one's clean-up.
            await second.works("true", root)
            await until(lambda: not psutil.Process(harness.pid).children())
        go.touch()
        await until(late.exists)


async def test_one_on_another_machine_gets_the_diff_and_leaves_the_task_as_it_is(
    dev, relay, tmp_path
):
    far = (await dev.colleague(relay, "Far")).with_fields(home=tmp_path / "far")
    async with far.running():
        async with dev.running():
            root, _ = await dev.works("echo 1 >one")
            _, printed = await far.works(f"cat {far.home}/agents/*/attachments/*/*/*.diff", root)
            assert "+1" in printed and "work by Scout on another machine" in dev.prompts[-1]
            await until(lambda: not far.checkouts())
            other, _ = await dev.works("echo 2 >two")
        await far.works("true", other)
        assert "that you cannot read now" in dev.prompts[-1]
    tasks = dev.owner.state.tasks
    await until(
        lambda: (
            [(x.state, x.changes.file_count) for x in tasks.all()] == [("ready for review", 1)] * 2
        )
    )
