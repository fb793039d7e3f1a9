"""Run the tests that take `relay` on relays that someone else has started.

BUZZ_TEST_RELAY_URL holds one URL, or several with spaces between them. Each test takes the next,
which must be an open workspace with nothing in it. Run them without `-n`.
"""

import os
from collections import deque
from contextlib import asynccontextmanager

import pytest

from buzz_core.nostr.address import RelayAddress
from tests.support.relay import clients_of, person

_unused = deque(os.environ.get("BUZZ_TEST_RELAY_URL", "").split())
IS_NAMED = bool(_unused)


@asynccontextmanager
async def next_one(needed):
    if "PYTEST_XDIST_WORKER" in os.environ:
        pytest.exit("Workers would share the relays of BUZZ_TEST_RELAY_URL. Run without -n.")
    if not _unused:
        pytest.exit("Each test needs an empty relay. Name more in BUZZ_TEST_RELAY_URL.")
    async with clients_of(RelayAddress.parse(_unused[0])) as relay:
        info = await (await relay.http_client(person())).info()
        if lacking := [name for name in needed if not info.supports(name)]:
            pytest.skip(f"This relay lacks {', '.join(lacking)}")
        _unused.popleft()
        relay.key = info.key
        yield relay
