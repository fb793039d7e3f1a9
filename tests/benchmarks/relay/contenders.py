"""Start each relay on a fresh folder and a free loopback port."""

import asyncio
from contextlib import asynccontextmanager

from buzz_core.nostr.address import RelayAddress
from tests.support.peers import installed
from tests.support.programs import relay_process, unused_port
from tests.support.waiting import until

_RUST_NOSTR = """
import asyncio, sys
from nostr_sdk import LocalRelay, NostrDatabase, RateLimit, RelayBuilder
async def main():
    limit = RateLimit(max_reqs=10_000, notes_per_minute=100_000_000)
    builder = RelayBuilder().addr("127.0.0.1").port(int(sys.argv[1])).rate_limit(limit)
    relay = LocalRelay(builder.database(NostrDatabase.lmdb("lmdb")))
    await relay.run()
    await asyncio.Future()
asyncio.run(main())
"""


def ours(folder, *flags):
    return relay_process(folder, "--no-rate-limit", *flags)


def rust_nostr(folder):
    port = unused_port()
    return _outside(folder, port, installed("python/bin/python"), "-c", _RUST_NOSTR, str(port))


def nostr_relay(folder):
    port = unused_port()
    (defaults,) = installed("python/lib").glob("*/site-packages/nostr_relay/config.yaml")
    (folder / "config.yaml").write_text(defaults.read_text().replace("6969", str(port)))
    return _outside(folder, port, installed("python/bin/nostr-relay"), "-c", "config.yaml", "serve")


@asynccontextmanager
async def _outside(folder, port, *command):
    async def answers():
        try:
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
        except OSError:
            return False
        return True

    with (folder / "log.txt").open("w") as log:
        process = await asyncio.create_subprocess_exec(
            *command, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log
        )
    try:
        await until(answers, (folder / "log.txt").read_text)
        yield process, RelayAddress("127.0.0.1", port)
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


ALL = {"buzz-relay": ours, "rust-nostr": rust_nostr, "nostr-relay": nostr_relay}
