"""An agent with tasks has a session for each thread, which its owner steers apart."""

import pytest

from buzz_core.protocol.agents.sessions import OptionKind
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.project import ProjectAgent

pytestmark = pytest.mark.e2e


async def test_a_choice_in_a_thread_is_that_threads_alone(relay, tmp_path):
    dev = await ProjectAgent.in_a_project(relay, tmp_path)
    sessions, where = dev.owner.agent_activity.sessions, (dev.key, dev.channel.id)

    def model_in(thread_root):
        return sessions.known(*where, thread_root).options[OptionKind.MODEL].current

    async with dev.running(command=(*SCRIPTED_RUNTIME, "--claude", "--hardy")):
        one, _ = await dev.works("echo 1 >one")
        two, _ = await dev.works("echo 2 >two")
        await sessions.choose(*where, OptionKind.MODEL, "large", one.id)
        await sessions.look(*where, two.id)
        assert [model_in(one.id), model_in(two.id)] == ["large", "small"]

        await sessions.choose(*where, OptionKind.MODEL, "larger")
        assert [model_in(None), model_in("0" * 64)] == ["larger", "larger"]
