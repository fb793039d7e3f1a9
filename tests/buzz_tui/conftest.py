from contextlib import asynccontextmanager

import pytest

from tests.support.asking import Asker
from tests.support.tasks import TaskAgent
from tests.support.waiting import until
from tests.support.window import window


@pytest.fixture
def ada_on(relay, home):
    return lambda **options: window(home, relay=relay.address.websocket, name="Ada", **options)


@pytest.fixture
def in_general(ada_on):
    """Ada's window, once she has joined #general and it is live."""

    @asynccontextmanager
    async def opening(**options):
        async with ada_on(**options) as ada:
            await ada.sees("▌# general")
            await until(lambda: ada.panes.is_ready and ada.panes.current.is_current)
            yield ada

    return opening


@pytest.fixture
def with_stand_in(relay, bo, in_general):
    """Ada's window, with `dev`, a stand-in for her agent, and `ask`, which mentions it."""

    @asynccontextmanager
    async def opening(size=(80, 24)):
        async with in_general(size=size) as ada:
            ada.general = ada.workspace.state.named("general")
            ada.dev = await TaskAgent.join(relay, ada.workspace, ada.general)
            ada.ask = lambda text: ada.workspace.send(ada.general, f"@Dev {text}")
            yield ada

    return opening


@pytest.fixture
def with_scout(relay, bo, in_general):
    """Ada's window, with `asks`, which has her agent ask about a message of Bo's."""

    @asynccontextmanager
    async def opening(size=(80, 24)):
        async with in_general(size=size) as ada:
            mine = ada.workspace
            ada.scout = await Asker.join(relay, mine, mine.state.named("general"))
            ada.root = await bo.send(bo.general, "tidy up")

            async def asks(action, **fields):
                request = await ada.scout.asks(ada.root, action, **fields)
                await until(lambda: request in mine.state.pending_approvals())
                return request

            async def answers():
                await until(lambda: not ada.panes.active.card._under_way)
                await mine.send(mine.state.named("general"), "fence")
                return await ada.scout.answers()

            ada.asks, ada.answers = asks, answers
            yield ada

    return opening
