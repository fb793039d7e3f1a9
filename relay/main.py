"""The `buzz-relay` command."""

import asyncio
import gc
import ipaddress
import resource
import shlex
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import click
import uvloop
from click.core import ParameterSource

from buzz_core import __version__
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.nostr import parse_public_key
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.relay_info import STOCK_NAME
from buzz_core.text import one_line
from relay import limits, logs
from relay.folder import DataFolder
from relay.operator.commands import erase, history, key, members, with_folder
from relay.server.app import RelayServer
from relay.server.tls import Tls, record_use
from relay.workflows.webhook_client import WebhookClient

_NAME_LENGTH = 60
_MOST_FILES_ON_MACOS = 10_240


@dataclass(frozen=True)
class _Options:
    host: tuple[str, ...]
    port: int
    name: str
    owner: str | None
    is_open: bool
    public_url: tuple[str, ...]
    no_tls: bool
    no_rate_limit: bool
    allow_private_webhooks: bool
    allow_webhook_redirects: bool
    exit_when_idle: float | None


@click.group(
    commands=[members.members, members.invites, erase.erase, key.replace_key, *history.COMMANDS],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.option(
    "--host", default=["127.0.0.1"], multiple=True, help="Address to listen on; repeatable."
)
@click.option("--port", default=3000, type=click.IntRange(0, 65535), help="0 picks a free one.")
@with_folder
@click.option("--name", default=STOCK_NAME, help="What clients call this workspace.")
@click.option("--owner", metavar="KEY", help="Close the relay, with this public key as its owner.")
@click.option("--open", "is_open", is_flag=True, help="Admit any key, from any account or host.")
@click.option("--public-url", metavar="URL", multiple=True, help="Another name that reaches it.")
@click.option("--no-tls", is_flag=True, help="Plain ws on every address: for behind a TLS proxy.")
@click.option("--no-rate-limit", is_flag=True, help="Let a key send as fast as it can.")
@click.option(
    "--allow-private-webhooks", is_flag=True, help="Let workflows call private addresses."
)
@click.option("--allow-webhook-redirects", is_flag=True, help="Let those calls follow redirects.")
@click.option(
    "--exit-when-idle",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    help="Exit once nobody has been connected for this long.",
)
@click.version_option(__version__, prog_name="buzz-relay")
@click.pass_context
def buzz_relay(context: click.Context, /, folder: DataFolder, **options: Any) -> None:
    """Run a Buzz relay: one process, one port, one folder. The commands look after one."""
    if context.invoked_subcommand is None:
        logs.start()
        _allow_enough_files()
        with folder.claim():
            uvloop.run(_serve(folder, _Options(**options)))
    elif any(context.get_parameter_source(name) is ParameterSource.COMMANDLINE for name in options):
        raise InvalidInput(
            "Only --data-dir and --database go with a command. The other flags start a relay."
        )


def main() -> None:
    try:
        buzz_relay(prog_name="buzz-relay")
    except BuzzError as error:
        sys.exit(f"buzz-relay: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"buzz-relay: {where}{error.strerror}. Check permissions and the free space.")


async def _serve(folder: DataFolder, options: _Options) -> None:
    if options.owner is not None and options.is_open:
        raise InvalidInput("--owner closes the relay and --open opens it. Choose one.")
    owner = None if options.owner is None else parse_public_key(options.owner)
    public = [RelayAddress.parse(url) for url in options.public_url]
    async with folder.community(owner, is_open=options.is_open) as community:
        is_private = not (community.is_closed or options.is_open)
        if is_private:
            for host in options.host:
                _check_only_local(host, public)
        is_local = is_private or all(RelayAddress(host, 0).is_localhost for host in options.host)
        tls = None if is_local or options.no_tls else Tls.of(folder.path)
        limited = not options.no_rate_limit
        webhook_client = WebhookClient(
            options.allow_private_webhooks, options.allow_webhook_redirects
        )
        server = RelayServer(
            community,
            folder,
            options.host,
            public,
            name=one_line(options.name, _NAME_LENGTH),
            rate_limit=limited,
            webhook_client=webhook_client,
            tls=tls,
            own_account_only=is_private,
        )
        idle = options.exit_when_idle
        running = asyncio.ensure_future(server.until_idle(idle) if idle else asyncio.Future())
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, running.cancel)
        async with server.listening(options.port) as address:
            record_use(folder.path, tls)
            if not folder.url:
                here = _from_here(address)
                folder.process_lock.announce_ready(here.http + here.fragment)
            admitted = "its members and their agents" if community.is_closed else "any key"
            if is_private:
                admitted += " from this account"
            where = f"PostgreSQL and {folder.path}" if folder.url else folder.path
            click.echo(f"Listening on {address}, open to {admitted}. Data is in {where}.")
            if tls:
                link = shlex.quote(server.origins.external_address(address.port).link)
                click.echo(f"From another machine: buzz-tui --relay {link}")
            _collect_less_often()
            await asyncio.wait([running])


def _check_only_local(host: str, public: list[RelayAddress]) -> None:
    try:
        loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        loopback = host == "localhost"
    public = [address for address in public if address.canonical.host != "127.0.0.1"]
    if public or not loopback:
        raise InvalidInput(
            f"Others can reach {public[0] if public else host or 'every address'}. "
            "Add --owner KEY to keep the relay closed, or --open to admit anyone."
        )


def _from_here(address: RelayAddress) -> RelayAddress:
    wildcards = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}
    host = wildcards.get(address.host)
    return RelayAddress(host, address.port) if host else address


def _allow_enough_files() -> None:
    """The usual soft limit, 1,024, is below the number of sockets that we accept."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (2 * limits.CONNECTIONS, _MOST_FILES_ON_MACOS):
        with suppress(ValueError, OSError):
            allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
            return


def _collect_less_often() -> None:
    """A group of writes makes thousands of objects that are soon freed, and few cycles."""
    gc.freeze()
    gc.set_threshold(10_000)
