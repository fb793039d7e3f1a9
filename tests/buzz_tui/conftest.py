from contextlib import asynccontextmanager

import pytest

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
async def bo(relay):
    """A teammate who made #general."""
    workspace = await relay.workspace("Bo")
    workspace.general = await workspace.client.create_or_join("general")
    await workspace.load(workspace.general)
    return workspace
