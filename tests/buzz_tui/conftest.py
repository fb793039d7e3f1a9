import pytest

from tests.support.window import window


@pytest.fixture
def ada_on(relay, home):
    return lambda **options: window(home, relay=relay.address.websocket, name="Ada", **options)
