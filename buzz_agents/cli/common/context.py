"""What every `buzz` subcommand shares: who is calling, the connection, and common flags."""

import asyncio
import functools
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import msgspec
from click.core import ParameterSource

from buzz_agents.cli.common import output, relay_timeout
from buzz_core import json_text
from buzz_core.client.api.queries import Queries
from buzz_core.client.identity import Identity, has_signer, through_signer
from buzz_core.client.transport import failures
from buzz_core.client.transport.http import HttpClient, PublishReceipt
from buzz_core.errors import BuzzError, InvalidInput, InvalidKey, NotAdmitted
from buzz_core.local import pins
from buzz_core.local.files import home
from buzz_core.local.keyfile import given_keys
from buzz_core.nostr import Event, Keys
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat import channels
from buzz_core.protocol.chat.channels import Channel

_DEFAULT_RELAY = "http://localhost:3000"
_COMPLETION_SECONDS = 2
_PLAIN_WORD = re.compile(r"\w[\w.-]*")

CHANNEL_HELP = "A channel's name or id, or @Name for a direct message."
MEMBER_HELP = "A name, a key as hex or npub, or `me`."
PATH = click.Path(path_type=Path, readable=False)
SECONDS = click.IntRange(0, 2**53)

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class GlobalFlags(msgspec.Struct, frozen=True):
    """With `as_me`, no `relay` means your own workspace."""

    relay: str | None
    private_key: str | None
    private_key_file: str | None
    auth_tag: str | None
    as_me: bool
    output: str
    uses_signer: bool = False
    """In an agent's sandbox, unless a flag gives a key."""

    def keys(self) -> Keys | None:
        if self.uses_signer:
            return None
        if not self.as_me:
            return given_keys(self.private_key, self.private_key_file)
        from buzz_agents.hosting.own_relay import existing_own_keys  # Late: it loads the launcher.

        return existing_own_keys(home())

    def is_own_relay(self, url: str) -> bool:
        if not self.as_me:
            return False
        from buzz_agents.hosting import own_relay, relay_aliases  # Late, as above.

        with suppress(NotAdmitted, InvalidKey):  # `resolve` reports these.
            me = own_relay.existing_own_keys(home()).public
            return relay_aliases.is_url_of(url, None, me, home())
        return False

    def resolve(self) -> tuple[RelayAddress, Identity]:
        if self.uses_signer:
            relay, agent = through_signer()
            if self.relay and RelayAddress.parse(self.relay).canonical != relay.canonical:
                raise InvalidInput(f"This sandbox reaches only {relay}. Leave out --relay.")
            return relay, agent
        if self.as_me:
            from buzz_agents.hosting import own_relay, relay_aliases  # Late, as above.

            me = Identity(own_relay.existing_own_keys(home()))
            joined = pins.resolve(self.relay, home()) if self.relay else None
            relay_aliases.update_agent_urls(joined, me.key, home())
            with relay_timeout.report_slow_start():
                return joined or own_relay.OwnRelay(me.key, home()).start(), me
        relay = pins.resolve(self.relay or _DEFAULT_RELAY, home())
        if (keys := self.keys()) is None:
            raise NotAdmitted(
                "No key. Set BUZZ_PRIVATE_KEY_FILE or BUZZ_PRIVATE_KEY, "
                "or act as yourself with `buzz --as-me`."
            )
        try:
            return relay, Identity.with_auth_tag(keys, self.auth_tag and _requoted(self.auth_tag))
        except InvalidKey as problem:
            raise NotAdmitted(str(problem)) from None


def stacked(*decorators: Decorator) -> Decorator:
    """Join options into one decorator, in the order in which `--help` lists them."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def connected(action: Callable[..., Awaitable[object]]) -> Callable[..., None]:
    """Run an async subcommand with a `Queries`, and print what it returns."""

    @functools.wraps(action)
    def command(**options: Any) -> None:
        for name, value in options.items():
            texts = value if isinstance(value, tuple) else [value]
            if any(isinstance(text, str) and not _is_utf8(text) for text in texts):
                raise InvalidInput(f"--{name.replace('_', '-')} is not valid UTF-8. Convert it.")
        relay, identity = caller().resolve()

        async def run() -> None:
            async with HttpClient(relay, identity) as http:
                queries = Queries(http)
                await output.show(await action(queries, **options), queries)

        with relay_timeout.report_slow_relay(relay):
            asyncio.run(run())

    return command


def local(action: Callable[..., Awaitable[object]]) -> Callable[..., None]:
    """Run an async subcommand that needs no relay and no key, and print what it returns."""

    @functools.wraps(action)
    def command(**options: Any) -> None:
        async def run() -> None:
            await output.show(await action(**options), None)

        asyncio.run(run())

    return command


def caller(context: click.Context | None = None) -> GlobalFlags:
    root = (context or click.get_current_context()).find_root()
    key_flags = [
        name
        for name in ("private_key", "private_key_file", "as_me")
        if root.get_parameter_source(name) is ParameterSource.COMMANDLINE
    ]
    if len(key_flags) > 1:
        raise InvalidInput("Give only one of --private-key, --private-key-file and --as-me.")
    params = dict(root.params)
    for name in ("private_key", "private_key_file"):
        if key_flags and name not in key_flags:  # A flag for a key beats any variable for one.
            params[name] = None
    who = GlobalFlags(**params, uses_signer=has_signer() and not key_flags)
    # An empty --relay always means your own workspace. A clone's credential helper passes that.
    if who.as_me and who.relay is None:
        from buzz_agents.hosting.own_relay import default_relay  # Late, as in `GlobalFlags`.

        return msgspec.structs.replace(who, relay=default_relay(home()))
    if who.relay and who.is_own_relay(who.relay):
        return msgspec.structs.replace(who, relay=None)
    return who


def require_as_me() -> None:
    if not click.get_current_context().find_root().params["as_me"]:
        raise InvalidInput("This is about your own machine, so put --as-me right after `buzz`.")


async def publish_live(queries: Queries, event: Event) -> PublishReceipt:
    """Publish an ephemeral event, which a relay takes only over a WebSocket."""
    from buzz_core.client.transport.connection import Connection  # Late: few commands need one.

    async with Connection.open(queries.http.relay, queries.http.identity) as connection:
        await failures.retry_while_busy(functools.partial(connection.publish, event))
    return PublishReceipt(event.id, accepted=True)


def complete_channel(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    async def names() -> list[str]:
        http = HttpClient(*caller(context).resolve())
        async with http, asyncio.timeout(_COMPLETION_SECONDS):
            records = await http.query_all(channels.records())
        return [each.label for each in map(Channel.parse, records) if not each.participants]

    try:
        # A shell puts a completion on the line unquoted, and anyone can name a channel.
        plain = filter(_PLAIN_WORD.fullmatch, asyncio.run(names()))
        return sorted(name for name in plain if name.lower().startswith(start.lower()))
    except (BuzzError, TimeoutError):
        return []


def _requoted(auth_tag: str) -> str:
    """A shell takes the double quotes out of an attestation that is not itself in quotes."""
    bare = re.fullmatch(r'\[([^"]*)\]', auth_tag.strip())
    return json_text.encode([each.strip() for each in bare[1].split(",")]) if bare else auth_tag


def _is_utf8(argument: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in argument)


channel_option = click.option(
    "--channel", required=True, help=CHANNEL_HELP, shell_complete=complete_channel
)
event_option = click.option("--event", required=True, help="An event's id.")
pubkey_option = click.option("--pubkey", required=True, metavar="MEMBER", help=MEMBER_HELP)
since_option = click.option("--since", type=SECONDS, help="Unix seconds.")
