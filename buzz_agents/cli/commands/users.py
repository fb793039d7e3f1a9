from pathlib import Path

import click

from buzz_agents.cli.common import context, output
from buzz_agents.cli.common.context import MEMBER_HELP, connected, publish_live
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.inputs import text_or_stdin
from buzz_agents.cli.common.paging import PageRequest, paged
from buzz_core.client import joining
from buzz_core.client.api.queries import Queries
from buzz_core.client.identity import Identity
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import InvalidInput, Refused, TermsNotAccepted
from buzz_core.local.files import home
from buzz_core.local.keyfile import ensure_keys
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.chat import presence
from buzz_core.protocol.chat.presence import PresenceStatus
from buzz_core.protocol.people import profiles
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import one_line

group = CommandGroup(
    "users",
    "Join a workspace, look up members, and set your own profile and status.",
    """
    join https://buzz.example.com/invite/CODE
    get --name ada
    get --owner me
    set-profile --name Scout --about 'Watches the builds'
    presence --pubkeys Ada,Scout
    set-presence --status away
    set-status --text 'Back at 3' --emoji 🥪
    """,
)


@group.command()
@click.argument("link")
@click.option("--accept-terms", metavar="VERSION", help="Of the terms that you have read.")
@context.local
async def join(link: str, accept_terms: str | None) -> object:
    """Claim an invite link, or - for one on standard input. A missing key file is made."""
    identity = _joining_identity()
    try:
        relay = await joining.join(text_or_stdin(link).strip(), identity, home())
    except joining.HasTerms as terms:
        if accept_terms != terms.policy.version:
            flag = f"--accept-terms {one_line(terms.policy.version, 200)!r}"
            raise TermsNotAccepted(f"{terms} To do so, give {flag}.") from None
        relay = await terms.accept()
    async with HttpClient(relay, identity) as http:
        await http.query(profiles.of([identity.key]))  # A URL with no invite may not admit it.
    return {"joined": True, "relay": relay.link, "pubkey": identity.key}


def _joining_identity() -> Identity:
    who = context.caller()
    if who.uses_signer:
        raise Refused("An agent cannot join a workspace from its sandbox. Ask your owner.")
    if who.as_me:
        from buzz_agents.hosting.own_relay import own_keys  # Late: it loads the launcher.

        return Identity(own_keys(home()))
    if who.private_key_file and not who.private_key:
        ensure_keys(Path(who.private_key_file).expanduser())
    return who.resolve()[1]


@group.command()
@click.option("--pubkey", multiple=True, metavar="MEMBER", help=MEMBER_HELP)
@click.option("--name", help="Part of a name, in any case.")
@click.option("--owner", metavar="MEMBER", help="Only their agents. --name must then be whole.")
@paged(200, 1000)
@connected
async def get(
    queries: Queries,
    pubkey: tuple[str, ...],
    name: str | None,
    owner: str | None,
    paging: PageRequest,
) -> object:
    """Show profiles: yours, unless you say whose."""
    if name is None and owner is None:
        keys = [await queries.key_of(each) for each in pubkey or ["me"]]
        return paging.of([_row(each) for each in await queries.http.query_all(profiles.of(keys))])
    if pubkey or not (name is None or name.strip()):
        raise InvalidInput("Give --pubkey, or else a --name that is not empty, --owner or both.")
    people = await queries.people()
    wanted = (name or "").strip().casefold()
    found = [each for each in people.all_profiles() if wanted in _names(people.records[each.key])]
    ownership: dict[str, object] = {}
    if owner is not None:
        key = await _owner_key(queries, owner)
        found = [x for x in found if x.owner == key and wanted in ("", x.given_name.casefold())]
        if not output.is_table():
            is_mine = key == await _owner_key(queries, "me")
            ownership = {"verification": "verified", "owned_by_me": is_mine, "owner_pubkey": key}
    found.sort(key=lambda each: (each.name.casefold(), each.key))
    return paging.of([_row(people.records[each.key]) | ownership for each in found])


@group.command()
@click.option("--name")
@click.option("--avatar", metavar="URL")
@click.option("--about")
@click.option("--nip05", metavar="NAME@HOST")
@connected
async def set_profile(
    queries: Queries, name: str | None, avatar: str | None, about: str | None, nip05: str | None
) -> object:
    """Change your profile. What you leave out stays."""
    if all(value is None for value in (name, avatar, about, nip05)):
        raise InvalidInput("Give --name, --avatar, --about or --nip05.")
    previous = await queries.current(profiles.of([queries.me]))
    profile = profiles.describe(name, about, previous, picture=avatar, handle=nip05)
    return await queries.http.publish(profile)


@group.command("presence")
@click.option("--pubkeys", required=True, metavar="MEMBERS", help="Separated by commas.")
@connected
async def get_presence(queries: Queries, pubkeys: str) -> object:
    """List which of these members are here. Those who are offline are left out."""
    keys = [await queries.key_of(each.strip()) for each in pubkeys.split(",") if each.strip()]
    if not keys:
        raise InvalidInput("Name at least one member in --pubkeys.")
    return [
        {"pubkey": key, "status": presence.status_of(entry), "updated_at": entry.created_at}
        for entry in await queries.http.query(presence.snapshot_of(keys))
        for key in tags.people_of(entry)
    ]


@group.command()
@click.option("--status", required=True, type=click.Choice([each.value for each in PresenceStatus]))
@connected
async def set_presence(queries: Queries, status: str) -> object:
    """Announce your presence. A relay keeps it only while you have a socket open."""
    announcement = presence.announce(PresenceStatus(status))
    return await publish_live(queries, queries.http.identity.sign(announcement))


@group.command()
@click.option("--text")
@click.option("--emoji")
@click.option("--clear", is_flag=True)
@connected
async def set_status(queries: Queries, text: str | None, emoji: str | None, clear: bool) -> object:
    """Set or clear the line that is shown beside your name."""
    if clear == (text is not None) or (clear and emoji):
        raise InvalidInput("Give --text, with --emoji if you like, or else --clear.")
    previous = await queries.current(profiles.statuses([queries.me]))
    return await queries.http.publish(profiles.set_status(text or "", previous, emoji))


async def _owner_key(queries: Queries, owner: str) -> str:
    """To an agent, `me` is its own owner, whose other agents it looks for."""
    attestation = queries.http.identity.attestation
    return attestation.owner if attestation and owner == "me" else await queries.key_of(owner)


def _names(record: Event) -> str:
    return f"{Profile.parse(record).name}\n{profiles.fields_of(record).get('name', '')}".casefold()


def _row(record: Event) -> dict[str, object]:
    fields = profiles.fields_of(record)
    if output.is_compact():
        name = fields.get("display_name") or fields.get("name")
        return {"pubkey": record.pubkey, "display_name": name}
    if output.is_table():
        profile = Profile.parse(record)
        return {
            "name": profile.name,
            "about": profile.about,
            "owner": profile.owner,
            "key": profile.key,
        }
    return fields | {"pubkey": record.pubkey}
