import asyncio
import json
from pathlib import Path

import pytest

from buzz_core.protocol.people import members
from tests.support.huddles import history
from tests.support.peers import installed
from tests.support.waiting import until

pytestmark = pytest.mark.interop


async def test_its_opus_goes_from_one_peer_to_another(relay):
    ada, bo = await relay.peer(), await relay.peer()
    parent = await ada.create(private=True)
    await ada.publish(members.add(parent, bo.key))
    pipe, script = asyncio.subprocess.PIPE, Path(__file__).with_name("buzzkit_huddle.py")
    process = await asyncio.create_subprocess_exec(
        installed("python/bin/python"), script, stdin=pipe, stdout=pipe, env={}
    )
    keys = (each.identity.keys.nsec for each in (ada, bo))

    out, _ = await process.communicate(
        json.dumps([relay.address.websocket, parent, *keys]).encode()
    )

    heard = json.loads(out)
    assert heard["from"] == [ada.key]
    assert heard["numbers"] == sorted(set(heard["numbers"]))
    assert heard["pitch"] == pytest.approx(440, rel=0.1)

    async def is_over():
        return len(await history(ada, parent)) == 6

    await until(is_over)
    assert [kind for kind, _ in await history(ada, parent) if kind != 48100] == [
        *(48101, 48101, 48102, 48102, 48103)
    ]
