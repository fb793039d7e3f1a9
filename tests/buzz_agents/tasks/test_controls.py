"""Undo, redo, discard and share, and who may read a task."""

from functools import partial

import psutil
import pytest

from buzz_core.errors import Refused
from buzz_core.protocol.agents import observer
from buzz_core.protocol.agents.observer import OwnerControl
from buzz_core.protocol.chat import messages
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.records import TaskState
from tests.support.project import CART
from tests.support.sandboxed import write
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


async def member(relay, dev, name):
    person = await relay.workspace(name)
    await dev.owner.client.add_member(dev.channel, person.me, Role.MEMBER)
    await person.load(await until(lambda: person.state.conversations.get(dev.channel.id)))
    return person


async def test_undo_takes_back_a_turn_and_redo_restores_it(dev):
    async with dev.running():
        root, _ = await dev.works("echo 1 >one")
        await dev.works("rm cart.py; echo 2 >one; git add -A; git commit -qm Second", root)
        await dev.task_when(root, file_count=2)
        assert (await dev.control(root, TaskControl.UNDO)).startswith("Undid “run sh")
        assert (await dev.task_when(root, file_count=1)).changes.redo
        _, printed = await dev.works("cat one cart.py; git log --format=%s", root)
        assert printed == f"1\n{CART}Begin\n" and "Your owner undid" in dev.prompts[-1]
        await dev.control(root, TaskControl.REDO)
        _, printed = await dev.works("cat one; git log --format=%s", root)
        assert printed == "2\nSecond\nBegin\n"
        assert "restored" in dev.prompts[-1] and "undid" not in dev.prompts[-1]
        with pytest.raises(Refused, match="redo"):
            await dev.control(root, TaskControl.REDO)


async def test_a_task_with_all_its_turns_undone_is_kept_through_a_restart(dev):
    async with dev.running():
        root, _ = await dev.works("echo 1 >one")
        await dev.task_when(root)
        await dev.control(root, TaskControl.UNDO)
        await dev.task_when(root, file_count=0)
    async with dev.running():
        await dev.control(root, TaskControl.REDO)
        assert "+1" in await dev.diff_of(root)


async def test_discard_ends_a_running_turn_and_the_thread_starts_afresh(dev):
    async with dev.running():
        root, _ = await dev.works("echo 1 >one")
        await dev.busy(thread_root=root.id)
        assert "1 file" in await dev.control(root, TaskControl.DISCARD)
        task = await dev.task_when(root, TaskState.DISCARDED)
        assert not dev.checkouts() and b"+1" in await dev.owner.tasks.api.diff(task.latest)
        _, printed = await dev.works("cat one; echo 2 >two", root)
        assert "No such file" in printed and "discarded this task" in dev.prompts[-1]
        assert (await dev.task_when(root, file_count=1)).changes.files[0].path == "two"


async def test_a_failed_turn_keeps_its_work_and_says_why(dev):
    async with dev.running():
        root, _ = await dev.works("echo 1 >one")
        await dev.ask("fail the disk is on fire", root.id)
        task = await dev.task_when(root, TaskState.FAILED, file_count=1)
        assert "the disk is on fire" in task.latest.reason
        await dev.works("true", root)
        await dev.task_when(root)


async def test_the_asker_reads_it_and_only_its_owner_changes_it(dev, relay):
    bo, cy = await member(relay, dev, "Bo"), await member(relay, dev, "Cy")
    async with dev.running("--respond-to=anyone"):
        root, _ = await dev.works("echo 1 >one", asker=bo)
        assert "+1" in await dev.diff_of(root, bo)
        checkout = dev.task(root).checkout
        order = OwnerControl(TaskControl.DISCARD, dev.channel.id, checkout=checkout)
        await bo.client.send_ephemeral(observer.control(bo.identity.keys, dev.key, order))
        await cy.load_thread(cy.state.conversations[dev.channel.id], root.id)
        assert not dev.task(root, cy)
        assert await dev.control(root, TaskControl.SHARE, cy.me) == "Shared with Cy."
        assert "+1" in await dev.diff_of(root, cy)
        await dev.owner.client.remove_member(dev.channel, cy.me)
        await dev.works("echo 2 >two", root)
        await dev.task_when(root, reader=bo, file_count=2)
        cy.client.sync.apply(*await cy.tasks.api.of_checkouts([checkout]))
        assert not (task := dev.task(root, cy)) or task.changes.file_count == 1


async def test_deleting_the_request_erases_its_words_and_keeps_the_work(dev):
    async with dev.running():
        root = await dev.ask("run echo hunter2 >/dev/null; touch new")
        await dev.task_when(root, file_count=1)
        later = await dev.ask("run echo hunter3 >/dev/null; touch more", root.id)
        await dev.task_when(root, file_count=2)
        await dev.wait_until_idle()
        for message, word in ((later, "hunter3"), (root, "hunter2")):
            assert word in repr(dev.task(root))
            await dev.owner.client.publish(messages.retract(message.id))
            await until(lambda word=word: word not in repr(dev.task(root)))
        assert await dev.control(root, TaskControl.UNDO) == "Undid “a deleted request”."
        await dev.task_when(root, file_count=1)
        assert "hunter" not in repr((dev.checkouts()[0].info.history, dev.task(root)))


async def test_on_another_disk_it_goes_on_from_its_diff(dev, tmp_path):
    async with dev.running():
        root, _ = await dev.works("echo 1 >one; sed -i 1d cart.py")
        await dev.task_when(root, file_count=2)
    dev.home = tmp_path / "second-disk"
    async with dev.running():
        assert (await dev.works("cat one; echo 2 >two", root))[1] == "1\n"
        await dev.task_when(root, file_count=3)
    dev.home = tmp_path / "third-disk"
    write(dev.folder / "cart.py", "Rewritten\n")
    async with dev.running():
        request = await dev.ask("say hello", root.id)
        assert "another disk" in (await dev.answer_to(request))[-1]
        task = await dev.task_when(root, TaskState.FAILED, file_count=3)
        assert b"+2" in await dev.owner.tasks.api.diff(task.latest)


async def test_an_earlier_disk_does_not_overwrite_what_was_done_since(dev, tmp_path):
    async def on(disk, script, files):
        dev.home = tmp_path / disk
        async with dev.running():
            _, printed = await dev.works(script, root)
            await dev.task_when(root, file_count=files)
        return printed

    dev.home = tmp_path / "first"
    async with dev.running():
        root, _ = await dev.works("echo 1 >one")
        await dev.task_when(root, file_count=1)
    await on("second", "echo 2 >two", 2)
    assert await on("first", "cat one two; echo 3 >three", 3) == "1\n2\n"
    assert await on("second", "cat one two three", 3) == "1\n2\n3\n"
    assert [x.read_text() for x in tmp_path.glob("first/tasks/*/outdated/*/work/one")] == ["1\n"]


async def test_a_turn_that_wipes_the_work_can_be_undone(dev):
    async with dev.running() as harness:
        root, _ = await dev.works("echo precious >one")
        await dev.works("git clean -fdq", root)
        await until(lambda: not psutil.Process(harness.pid).children())
        await dev.task_when(root, file_count=0)
        await dev.control(root, TaskControl.UNDO)
        assert "+precious" in await dev.diff_of(root)


async def test_a_damaged_task_can_be_discarded(dev):
    async with dev.running():
        root, _ = await dev.works("echo 1 >one")
        await dev.task_when(root)
        (folder := dev.checkouts()[0].work_folder).with_name("task.json").write_text("{")
        await dev.control(root, TaskControl.DISCARD)
        assert not folder.exists()


async def test_sharing_holds_for_every_agent_in_the_task(dev, relay):
    second, cy = await dev.colleague(relay, "Lep"), await member(relay, dev, "Cy")
    async with dev.running():
        root, _ = await dev.works("echo 1 >one")
        await dev.control(root, TaskControl.SHARE, cy.me)
    async with second.running():
        await second.works("echo 2 >two", root)
        await dev.task_when(root, reader=cy, file_count=2)
        await dev.control(root, TaskControl.SHARE, "")
    async with dev.running():
        await dev.works("echo private >three", root)
        task = await dev.task_when(root, file_count=3)
    cy.client.sync.apply(*await cy.tasks.api.of_checkouts([task.checkout]))
    assert "three" not in repr(dev.task(root, cy))


async def test_edits_between_turns_are_a_step_that_the_thread_shows(dev):
    async with dev.running():
        root, _ = await dev.works("echo 1 >one")
        write(dev.checkouts()[0].work_folder / "mine", "x\n")
        await dev.works("true", root)
        assert "changed between turns" in dev.prompts[-1]
        pages = partial(dev.owner.state.tasks.pages_in, dev.channel.id, root.id)
        await until(lambda: "between turns to mine." in repr(pages()))
