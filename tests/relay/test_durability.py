"""An acknowledged event is on disk with its effects, whatever happens next."""

import asyncio
import resource
import sys

import pytest

from buzz_core.nostr import Filter
from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.people import members
from tests.support.load import flood
from tests.support.programs import relay_process, run
from tests.support.relay import clients_of, person


@pytest.mark.parametrize(("stop", "close_code"), [("kill", 1006), ("terminate", 1012)])
async def test_stopping_under_load_loses_nothing_acknowledged(tmp_path, stop, close_code):
    acknowledged, enough = set(), asyncio.Event()
    async with (
        relay_process(tmp_path, "--no-rate-limit") as (process, address),
        clients_of(address) as relay,
    ):
        peers = [await relay.peer() for _ in range(3)]
        room = await peers[0].create()
        floods = asyncio.gather(*(flood(peer, room, acknowledged, enough) for peer in peers))
        await enough.wait()
        getattr(process, stop)()
        assert await floods == [close_code] * 3
        await process.wait()

    async with relay_process(tmp_path) as (_, address), clients_of(address) as relay:
        http = await relay.http_client(person())
        stored = set(await http.query_all(Filter(kinds=[9, 9000])))
        (record,) = await http.query(channels.records(kinds=[39002]))
    assert acknowledged <= stored if stop == "kill" else acknowledged == stored
    added = {event.value("p") for event in stored if event.kind == 9000}
    assert members.parse(record).keys() == added | {peers[0].key}
    assert "The chain holds" in (await run("buzz-relay", "verify", f"--data-dir={tmp_path}")).out


@pytest.mark.skipif(sys.platform != "linux", reason="limiting another process needs Linux")
async def test_a_full_disk_gives_errors_and_no_damage(tmp_path):
    async with relay_process(tmp_path) as (process, address), clients_of(address) as relay:
        ada, kept = await relay.peer(), set()
        room = await ada.create()
        unlimited = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1_000_000, unlimited[1]))
        while True:
            event = ada.identity.sign(messages.post(room, "fill " * 10_000))
            if (reply := await ada.submit(event)) != (True, ""):
                break
            kept.add(event)
        assert reply == (False, "error: database error")
        assert (await relay.upload(ada.identity, b"x" * 2_000_000))[0] == 507
        assert set(await ada.read({"kinds": [9]})) == kept != set()

        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, unlimited)
        assert await ada.submit(event) == (True, "")
    assert "The chain holds" in (await run("buzz-relay", "verify", f"--data-dir={tmp_path}")).out
