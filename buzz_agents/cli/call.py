"""What every `buzz` subcommand shares: who is calling, the connection, and printing."""

import asyncio
import functools
import sys
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

import click
import msgspec

from buzz_core.client.bridge import Bridge, Receipt
from buzz_core.client.identity import Identity
from buzz_core.client.lookup import Lookup
from buzz_core.errors import InvalidInput, InvalidKey, NotAdmitted
from buzz_core.local.files import home
from buzz_core.local.keyfile import given_keys
from buzz_core.nostr import Event, parse_public_key
from buzz_core.nostr.address import RelayAddress
from buzz_core.text import printable

_DEFAULT_RELAY = "http://localhost:3000"
_MAX_STDIN_BYTES = 16 * 1024 * 1024

channel_option = click.option("--channel", required=True, help="A channel's id or name.")
event_option = click.option("--event", required=True, help="An event's id.")


@dataclass(frozen=True)
class Caller:
    relay: str | None
    private_key: str | None
    private_key_file: str | None
    auth_tag: str | None
    as_me: bool
    output: str

    def resolve(self) -> tuple[RelayAddress, Identity]:
        if self.as_me:
            # Imported late: an agent's calls never need the launcher.
            from buzz_agents.hosting.own import OwnRelay, existing_own_keys

            me = Identity(existing_own_keys(home()))
            if self.relay:
                return RelayAddress.parse(self.relay), me
            return OwnRelay(me.key, home()).start(), me
        relay = RelayAddress.parse(self.relay or _DEFAULT_RELAY)
        keys = given_keys(self.private_key, self.private_key_file)
        if keys is None:
            raise NotAdmitted(
                "No key. Set BUZZ_PRIVATE_KEY_FILE or BUZZ_PRIVATE_KEY, "
                "or act as yourself with `buzz --as-me`."
            )
        try:
            return relay, Identity.with_auth_tag(keys, self.auth_tag)
        except InvalidKey as problem:
            raise NotAdmitted(str(problem)) from None


def connected(action: Callable[..., Awaitable[object]]) -> Callable[..., None]:
    """Run an async subcommand with a `Lookup`, and print what it returns: text bare, else JSON."""

    @functools.wraps(action)
    def command(**options: Any) -> None:
        for name, value in options.items():
            if isinstance(value, str) and not _is_utf8(value):
                raise InvalidInput(f"--{name.replace('_', '-')} is not valid UTF-8. Convert it.")
        relay, identity = _caller().resolve()

        async def run() -> object:
            async with Bridge(relay, identity) as bridge:
                return await action(Lookup(bridge), **options)

        _print(asyncio.run(run()))

    return command


def is_compact() -> bool:
    return _caller().output == "compact"


def limit_option(default: int, most: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """As upstream, a limit above the most is lowered and not refused."""
    return click.option(
        "--limit",
        type=click.IntRange(1),
        default=default,
        callback=lambda _context, _option, limit: min(limit, most),
        help=f"Default {default}, at most {most}.",
    )


def text_or_stdin(value: str) -> str:
    if value != "-":
        return value
    data = sys.stdin.buffer.read(_MAX_STDIN_BYTES + 1)
    if len(data) > _MAX_STDIN_BYTES:
        raise InvalidInput("Standard input is over 16 MiB. Send less.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise InvalidInput("Standard input is not UTF-8 text. Convert it and try again.") from None


def public_key(text: str) -> str:
    """A malformed key of someone else's is the user's error, not a fault of their own key."""
    try:
        return parse_public_key(text)
    except InvalidKey as problem:
        raise InvalidInput(str(problem)) from None


def receipt_with(receipt: Receipt, **extra: object) -> dict[str, object]:
    return msgspec.structs.asdict(receipt) | extra


def event_rows(events: Iterable[Event]) -> list[dict[str, object]]:
    full = ("id", "pubkey", "kind", "content", "created_at", "tags")
    fields = ("id", "content", "created_at") if is_compact() else full
    return [{name: getattr(event, name) for name in fields} for event in events]


def _caller() -> Caller:
    caller: Caller = click.get_current_context().obj
    return caller


def _is_utf8(argument: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in argument)


def _print(result: object) -> None:
    text = result if isinstance(result, str) else msgspec.json.encode(result).decode()
    if sys.stdout.isatty():
        text = printable(text)
    click.echo(text.encode(), nl=not text.endswith("\n"))
