"""`buzz-relay members` and `buzz-relay invites`."""

import math
from datetime import datetime

import click

from buzz_core.batches import batched
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.nostr import parse_public_key, to_npub
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.people import moderation, profiles, roster
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import counted
from relay import limits
from relay.folder import DataFolder
from relay.operator.commands import with_control, with_folder
from relay.operator.control import RelayControl


@click.group("members")
@with_folder
def members(folder: DataFolder) -> None:
    """List, add, remove and ban members."""


@click.group("invites")
@with_folder
def invites(folder: DataFolder) -> None:
    """Create, list and revoke invite links."""


@members.command("list")
@with_control
async def list_members(relay: RelayControl) -> None:
    """Show each member's key, role and name, and each banned key."""
    with relay.folder.snapshot() as store:
        banned = dict.fromkeys(sorted(store.bans()), "banned")
        is_open = not store.roster()
    roles = banned if banned and is_open else {**await relay.roster(), **banned}
    names: dict[str, str] = {}
    for batch in batched(list(roles), limits.ROWS):
        wanted = profiles.of(batch)
        names |= {each.key: each.name for each in map(Profile.parse, await relay.query(wanted))}
    for key, role in roles.items():
        click.echo(f"{to_npub(key)}  {role:<6}  {names.get(key, '')}".rstrip())


@members.command("add")
@click.argument("key", type=parse_public_key)
@click.option(
    "--role", type=click.Choice(["member", "admin"]), help="Also changes a member's role."
)
@with_control
async def add_member(relay: RelayControl, key: str, role: str | None) -> None:
    """Admit KEY, and the agents that it attests."""
    roles = await relay.roster()
    with relay.folder.snapshot() as store:
        if store.is_banned(key):
            raise InvalidInput("That key, or its owner, is banned. First run `members unban`.")
    wanted = Role(role or roles.get(key, Role.MEMBER))
    if roles.get(key) is not wanted:
        _check_not_owner(roles.get(key))
        command = roster.set_role(key, wanted) if key in roles else roster.add(key, wanted)
        await relay.publish(command)
    click.echo(f"{to_npub(key)} has the role {wanted}.")


@members.command("remove")
@click.argument("key", type=parse_public_key)
@with_control
async def remove_member(relay: RelayControl, key: str) -> None:
    """Remove KEY and its agents at once. If KEY is an agent, it is banned."""
    with relay.folder.snapshot() as store:
        is_agent = store.owner_of(key) is not None
        role = store.roster().get(key)
    _check_not_owner(role)
    if role:
        await relay.publish(roster.remove(key))
    if is_agent:  # Its owner's attestation would still admit it.
        await relay.publish(moderation.ban(key))
    elif role is None:
        await relay.roster()  # On an open relay, its error is the more useful one.
        raise NotFound("That key is not a member. `buzz-relay members list` shows who is.")
    click.echo(f"{'Banned the agent' if is_agent else 'Removed'} {to_npub(key)}.")


@members.command("ban")
@click.argument("key", type=parse_public_key)
@with_control
async def ban_member(relay: RelayControl, key: str) -> None:
    """Refuse KEY and its agents, whatever would admit them."""
    await relay.publish(moderation.ban(key))
    click.echo(f"Banned {to_npub(key)}.")


@members.command("unban")
@click.argument("key", type=parse_public_key)
@with_control
async def unban_member(relay: RelayControl, key: str) -> None:
    """Lift the ban on KEY."""
    with relay.folder.snapshot() as store:
        if key not in store.bans():
            raise NotFound("That key is not banned. `buzz-relay members list` shows which are.")
    await relay.publish(moderation.unban(key))
    click.echo(f"Lifted the ban on {to_npub(key)}.")


def _check_not_owner(role: Role | None) -> None:
    if role is Role.OWNER:
        raise InvalidInput("That is the owner. First start the relay with another key as --owner.")


@invites.command("create")
@click.option("--hours", type=click.FloatRange(1 / 60, 720), default=72, help="How long it lasts.")
@click.option(
    "--uses", type=click.IntRange(1, 1_000_000), help="How many may use it. Default: any."
)
@click.option("--url", help="The relay's address, if it is not running or you want another.")
@with_control
async def create_invite(
    relay: RelayControl, hours: float, uses: int | None, url: str | None
) -> None:
    """Print a link for `buzz-tui --relay`. It is shown only this once."""
    if math.isnan(hours):
        raise InvalidInput("--hours takes a number, such as 24.")
    address = relay.reached_at(RelayAddress.parse(url)) if url else None
    await relay.roster()  # It fails on an open relay.
    if not (address or relay.is_running):
        raise InvalidInput(
            "The relay's address is unknown: it is not running, or uses --database. Give --url."
        )
    terms = roster.InviteTerms(round(hours * 3600), uses)
    invite = await relay.call("POST", roster.INVITES_PATH, terms)
    click.echo(roster.invite_link(address, invite["code"]) if address else invite["url"])


@invites.command("list")
@with_control
async def list_invites(relay: RelayControl) -> None:
    """Show the invites that can still be used."""
    usable = await relay.call("GET", roster.INVITES_PATH)
    for invite in usable:
        left = counted(invite["uses_remaining"], "use") if invite["max_uses"] else "unlimited uses"
        until = datetime.fromtimestamp(invite["expires_at"])
        click.echo(f"{invite['id']}  until {until:%Y-%m-%d %H:%M}  {left} left")
    if not usable:
        click.echo("No invite is open. `buzz-relay invites create` makes one.", err=True)


@invites.command("revoke")
@click.argument("id_", metavar="ID")
@with_control
async def revoke_invite(relay: RelayControl, id_: str) -> None:
    """End an invite. Those who have used it stay."""
    if id_ not in (invite["id"] for invite in await relay.call("GET", roster.INVITES_PATH)):
        raise NotFound("No open invite has that id. `buzz-relay invites list` shows them.")
    await relay.call("DELETE", f"{roster.INVITES_PATH}/{id_}")
    click.echo(f"Revoked {id_}.")
