"""The `buzz-relay` command."""

import asyncio
import ipaddress
import logging
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import click
import uvloop

from buzz_core import __version__
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.local import files
from buzz_core.local.instance import Instance
from buzz_core.local.keyfile import ensure_keys
from buzz_core.nostr import parse_public_key
from buzz_core.nostr.address import RelayAddress
from relay.community import Community
from relay.server import Server
from relay.store.sqlite import SqliteStore


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--host", default="127.0.0.1", help="Address to listen on.")
@click.option("--port", default=3000, type=click.IntRange(0, 65535), help="0 picks a free one.")
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder for the database and the relay's key.  [default: relay/ in BUZZ_HOME]",
)
@click.option(
    "--owner", metavar="KEY", help="Admit only this public key and the agents it attests."
)
@click.option("--open", "open_", is_flag=True, help="Admit any key, even off loopback.")
@click.option(
    "--public-url", metavar="URL", multiple=True, help="Another name by which clients reach it."
)
@click.option(
    "--exit-when-idle",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    help="Exit once nobody has been connected for this long.",
)
@click.version_option(__version__, prog_name="buzz-relay")
def main(
    host: str,
    port: int,
    data_dir: Path | None,
    owner: str | None,
    open_: bool,
    public_url: tuple[str, ...],
    exit_when_idle: float | None,
) -> None:
    """Run a Buzz relay: one process, one port, one folder."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    try:
        _check_exposure(host, owner, open_)
        owner_key = None if owner is None else parse_public_key(owner)
        public = [RelayAddress.parse(url) for url in public_url]
        folder = data_dir or files.home() / "relay"
        instance = Instance(folder)
        with instance.claim(
            f"A relay already runs on {folder}. Stop it, or use another --data-dir."
        ):
            store = SqliteStore(folder / "relay.db")
            community = Community(store, ensure_keys(folder / "relay.key"), owner_key)

            def ready(address: RelayAddress) -> None:
                admitted = "its owner and their agents" if owner else "any key"
                click.echo(f"Listening on {address}, open to {admitted}. Data is in {folder}.")
                instance.announce_ready()

            uvloop.run(_serve(Server(community, host, public), port, exit_when_idle, ready))
    except BuzzError as error:
        sys.exit(f"buzz-relay: {error}")


def _check_exposure(host: str, owner: str | None, open_: bool) -> None:
    if owner is not None and open_:
        raise InvalidInput("--owner closes the relay and --open opens it. Choose one.")
    try:
        loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        loopback = host == "localhost"
    if not (loopback or owner or open_):
        raise InvalidInput(
            f"Others can reach {host or 'every address'}. "
            "Add --owner KEY to keep the relay closed, or --open to admit anyone."
        )


async def _serve(
    server: Server, port: int, idle_seconds: float | None, ready: Callable[[RelayAddress], None]
) -> None:
    running = asyncio.create_task(
        server.until_idle(idle_seconds) if idle_seconds else _until_cancelled()
    )
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, running.cancel)
    async with server.listening(port) as address:
        ready(address)
        await asyncio.wait([running])


async def _until_cancelled() -> None:
    await asyncio.Event().wait()
