import asyncio
from contextlib import asynccontextmanager

import pytest

from buzz_agents.hosting.local import stop_all_agents
from tests.support.waiting import until
from tests.support.window import window


@pytest.fixture
async def ada_on(relay, home):
    yield lambda **options: window(home, relay=relay.address.websocket, name="Ada", **options)
    # Off the loop, since the relay runs on it and an agent waits for the relay as it stops.
    await asyncio.to_thread(stop_all_agents, home)


@pytest.fixture
def in_general(ada_on):
    """Ada's window, once she has joined #general and it is live."""

    @asynccontextmanager
    async def opening(**options):
        async with ada_on(**options) as ada:
            await ada.sees("▌# general")
            await until(lambda: ada.app.screen.has_arrived and ada.app.screen.here.is_current)
            yield ada

    return opening


@pytest.fixture
async def bo(relay):
    """A teammate who made #general."""
    workspace = await relay.workspace("Bo")
    workspace.general = await workspace.create_or_join("general")
    await workspace.load(workspace.general)
    return workspace
