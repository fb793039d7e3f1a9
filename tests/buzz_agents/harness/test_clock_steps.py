"""The clock of an agent's machine is set while it works."""

import os

import pytest

from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.records import TaskState
from tests.support.clock import Clock
from tests.support.project import ProjectAgent
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


async def test_no_answer_is_doubled_or_lost_when_the_clock_is_set_back(enrolled, tmp_path):
    clock, scout = Clock(tmp_path / "clock"), enrolled

    def answers():
        said = (x.message for x in scout.channel.thread(first.id) if hasattr(x, "message"))
        return sorted(x.text.strip() for x in said if x.author == scout.key and not x.is_notice)

    async def finish(count):
        await until(lambda: len(answers()) >= count, lambda: f"{answers()}")
        await scout.wait_until_idle()

    clock.set_ahead(200)
    async with scout.running(env=os.environ | clock.variables):
        first = await scout.ask("run true")
        approval = await scout.approval()
        clock.set_ahead(100)
        await scout.owner.decide(approval, allow=True)
        await finish(1)
        assert answers() == ["The owner said yes"]
    clock.set_ahead(0)
    async with scout.running(env=os.environ | clock.variables):
        await scout.ask("say more", first.id)
        await finish(2)
    assert answers() == ["The owner said yes", "more"]


async def test_a_tasks_record_stays_true_when_the_clock_is_set_back(relay, tmp_path):
    clock, dev = Clock(tmp_path / "clock"), await ProjectAgent.in_a_project(relay, tmp_path)
    dev.variables |= clock.variables
    clock.set_ahead(200)
    async with dev.running():
        root, _ = await dev.works("echo 1 >one")
        await dev.task_when(root, file_count=1)
        clock.set_ahead(100)
        await dev.works("echo 2 >two", root)
        await dev.task_when(root, file_count=2)
    async with dev.running():
        clock.set_ahead(0)
        await dev.control(root, TaskControl.DISCARD)
        await dev.task_when(root, TaskState.DISCARDED)
