import pytest

from buzz_agents.hosting.own_relay import own_keys
from buzz_core.client.identity import Identity
from buzz_tui.storage.window_state import WindowState
from tests.support.waiting import until


@pytest.fixture
def join(home):
    """Have the owner of `home` and a teammate meet on a relay. No window is open."""

    async def joining(relay):
        WindowState(home, relay.address).save()
        ada, bo = (
            await relay.workspace("Ada", Identity(own_keys(home))),
            await relay.workspace("Bo"),
        )
        for each in (ada, bo):
            each.shop = await each.client.create_or_join("shop")
            await each.load(each.shop)
        await until(lambda: ada.me in bo.shop.members)
        return ada, bo

    return joining
