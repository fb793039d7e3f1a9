"""The command line of the operator's tasks."""

import asyncio
import functools
import math
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

import click
import msgspec
from click.core import ParameterSource

from buzz_core.errors import InvalidInput, NotFound, Refused, StorageError
from buzz_core.local import files
from buzz_core.nostr import Event, parse_public_key, to_npub
from buzz_core.nostr.address import RelayAddress
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.people import profiles, roster
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import counted, one_line
from relay import limits, upgrade
from relay.folder import DataFolder
from relay.operator import archive, replica
from relay.operator.backup import back_up
from relay.operator.control import RelayControl, control
from relay.operator.verify import verify
from relay.server.routes.erase import ERASE_PATH, EraseRequest
from relay.state import ChannelState, RepoState
from relay.store import Snapshot
from relay.write.write_context import WriteContext

_ERASE_STALL_SECONDS = 120
_database_option = click.option(
    "--database",
    metavar="URL",
    envvar="BUZZ_DATABASE_URL",
    show_envvar=True,
    help="Keep events in PostgreSQL, which several processes can share.",
)
_data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The relay's folder.  [default: relay/ in BUZZ_HOME]",
)


def with_folder(action: Callable[..., None]) -> Callable[..., None]:
    """Give a command its `folder`. The flags for it may stand before or after a subcommand."""

    @functools.wraps(action)
    def command(*arguments: Any, data_dir: Path | None, database: str | None, **rest: Any) -> None:
        context = click.get_current_context()
        outer: DataFolder = context.obj or DataFolder(files.home() / "relay")
        is_typed = context.get_parameter_source("database") is ParameterSource.COMMANDLINE
        url = database if is_typed else outer.url or database
        context.obj = DataFolder(data_dir or outer.path, url)
        action(*arguments, folder=context.obj, **rest)

    return _data_dir_option(_database_option(command))


def _with_control(action: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    @with_folder
    @functools.wraps(action)
    def command(folder: DataFolder, **options: Any) -> None:
        async def run() -> None:
            async with control(folder) as relay:
                await action(relay, **options)

        asyncio.run(run())

    return command


@contextmanager
def _snapshot() -> Iterator[Snapshot]:
    """Read the store of the running command's relay, for what no route tells."""
    folder: DataFolder = click.get_current_context().obj
    with folder.require().store() as store, store.snapshot() as snapshot:
        yield snapshot


@contextmanager
def _progress(label: str, total: int) -> Iterator[archive.Progress]:
    bar: Any = click.progressbar(
        length=total,
        label=label,
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
        show_percent=True,
        update_min_steps=max(total // 200, 1),
    )
    with bar:
        yield bar.update
        bar.finish()
        bar.render_progress()


@click.group("members")
@with_folder
def members(folder: DataFolder) -> None:
    """List, add, remove and ban members."""


@click.group("invites")
@with_folder
def invites(folder: DataFolder) -> None:
    """Create, list and revoke invite links."""


@members.command("list")
@_with_control
async def list_members(relay: RelayControl) -> None:
    """Show each member's key, role and name, and each banned key."""
    with _snapshot() as store:
        banned = dict.fromkeys(sorted(store.bans()), "banned")
        is_open = not store.roster()
    roles = banned if banned and is_open else {**await relay.roster(), **banned}
    names = {}
    for start in range(0, len(roles), limits.ROWS):
        wanted = profiles.of(list(roles)[start : start + limits.ROWS])
        for event in await relay.call("POST", "/query", [wanted.to_wire()]):
            profile = Profile.parse(msgspec.convert(event, Event))
            names[profile.key] = profile.name
    for key, role in roles.items():
        click.echo(f"{to_npub(key)}  {role:<6}  {names.get(key, '')}".rstrip())


@members.command("add")
@click.argument("key")
@click.option(
    "--role", type=click.Choice(["member", "admin"]), help="Also changes a member's role."
)
@_with_control
async def add_member(relay: RelayControl, key: str, role: str | None) -> None:
    """Admit KEY, and the agents that it attests."""
    key = parse_public_key(key)
    roles = await relay.roster()
    with _snapshot() as store:
        if store.is_banned(key):
            raise InvalidInput("That key, or its owner, is banned. First run `members unban`.")
    wanted = Role(role or roles.get(key, Role.MEMBER))
    if roles.get(key) is not wanted:
        _check_not_owner(roles.get(key))
        command = roster.set_role(key, wanted) if key in roles else roster.add(key, wanted)
        await relay.publish(command)
    click.echo(f"{to_npub(key)} has the role {wanted}.")


@members.command("remove")
@click.argument("key")
@_with_control
async def remove_member(relay: RelayControl, key: str) -> None:
    """Remove KEY and its agents at once. If KEY is an agent, it is banned."""
    key = parse_public_key(key)
    with _snapshot() as store:
        is_agent = store.owner_of(key) is not None
        role = store.roster().get(key)
    _check_not_owner(role)
    if role:
        await relay.publish(roster.remove(key))
    if is_agent:  # Its owner's attestation would still admit it.
        await relay.publish(roster.ban(key))
    elif role is None:
        await relay.roster()  # On an open relay, its error is the more useful one.
        raise NotFound("That key is not a member. `buzz-relay members list` shows who is.")
    click.echo(f"{'Banned the agent' if is_agent else 'Removed'} {to_npub(key)}.")


@members.command("ban")
@click.argument("key")
@_with_control
async def ban_member(relay: RelayControl, key: str) -> None:
    """Refuse KEY and its agents, whatever would admit them."""
    key = parse_public_key(key)
    await relay.publish(roster.ban(key))
    click.echo(f"Banned {to_npub(key)}.")


@members.command("unban")
@click.argument("key")
@_with_control
async def unban_member(relay: RelayControl, key: str) -> None:
    """Lift the ban on KEY."""
    with _snapshot() as store:
        key = parse_public_key(key)
        if key not in store.bans():
            raise NotFound("That key is not banned. `buzz-relay members list` shows which are.")
    await relay.publish(roster.unban(key))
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
@_with_control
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
@_with_control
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
@_with_control
async def revoke_invite(relay: RelayControl, id_: str) -> None:
    """End an invite. Those who have used it stay."""
    if id_ not in (invite["id"] for invite in await relay.call("GET", roster.INVITES_PATH)):
        raise NotFound("No open invite has that id. `buzz-relay invites list` shows them.")
    await relay.call("DELETE", f"{roster.INVITES_PATH}/{id_}")
    click.echo(f"Revoked {id_}.")


@click.command("erase")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every deleted channel and repository.")
@_with_control
async def erase(relay: RelayControl, names: tuple[str, ...], everything: bool) -> None:
    """Erase deleted channels and repositories now. With no NAME, list them."""
    with _snapshot() as store:
        deleted = store.directory().awaiting_erasure()
    labels = {place: _label(state) for place, state in deleted.items()}
    chosen = set(deleted) if everything else {x for name in names for x in _named(name, labels)}
    for place in chosen:
        await relay.call("POST", ERASE_PATH, EraseRequest(place))
    files_left = await _until_erased(chosen) if chosen else 0
    for place, state in deleted.items():
        if place in chosen:
            click.echo(f"Erased {labels[place]}.")
        elif not chosen:
            due = datetime.fromtimestamp(state.erase_at or time.time() + limits.ERASE_AFTER_SECONDS)
            click.echo(f"{labels[place]}  is erased on {due:%Y-%m-%d %H:%M}")
    if not deleted:
        click.echo("No deleted channel or repository is waiting to be erased.", err=True)
    if files_left:
        raise StorageError(
            f"The relay cannot remove {counted(files_left, 'erased file')}, and keeps trying. "
            f"Check the permissions in {click.get_current_context().obj.blob_store.folder}."
        )


def _label(state: ChannelState | RepoState) -> str:
    return state.info.id if isinstance(state, RepoState) else f"#{state.info.label}"


def _named(name: str, labels: Mapping[str, str]) -> list[str]:
    """A bare name is a repository's if there is one, since a shell takes # for a comment."""
    for wanted in (name.casefold(), f"#{name}".casefold()):
        if found := [place for place, label in labels.items() if label.casefold() == wanted]:
            return found
    raise NotFound(f"Nothing deleted is called “{one_line(name)}”. `buzz-relay erase` lists them.")


async def _until_erased(places: set[str]) -> int:
    """Return how many erased files the relay could not remove."""
    last_token, deadline = None, time.monotonic() + _ERASE_STALL_SECONDS
    while time.monotonic() < deadline:
        with _snapshot() as store:
            token = store.cleanup_token()
            if token is None and places.isdisjoint(store.directory().awaiting_erasure()):
                return len(store.erased_files())
        if token != last_token:
            last_token, deadline = token, time.monotonic() + _ERASE_STALL_SECONDS
        await asyncio.sleep(0.2)
    raise StorageError("The relay has not finished, and keeps trying. Its log says what is wrong.")


@click.command("verify")
@click.option(
    "--head", metavar="HASH", help="A head noted earlier, which must still be in the chain."
)
@with_folder
def verify_chain(head: str | None, folder: DataFolder) -> None:
    """Check the audit chain, and all history against it."""
    if head is not None and not is_hex_id(head.strip().lower()):
        raise InvalidInput("--head takes the 64 hex digits that an earlier run printed.")
    folder.require()
    with (
        folder.store() as store,
        store.snapshot() as snapshot,
        _progress("Verifying", snapshot.size()) as advance,
    ):
        result = verify(snapshot, folder.blob_store, bytes.fromhex(head) if head else None, advance)
    click.echo(f"The chain holds: {counted(result.links, 'link')}. Its head is {result.head}")


@click.command("backup")
@click.argument("destination", type=click.Path(path_type=Path))
@with_folder
def backup(destination: Path, folder: DataFolder) -> None:
    """Copy a relay, running or not, to a new folder."""
    back_up(folder.require(), destination)
    click.echo(f"Backed up to {destination}. To restore it, run a relay with it as --data-dir.")


@click.command("export")
@click.argument("path", metavar="FILE", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--whole", is_flag=True, help="Copy it exactly, to move it to another database.")
@with_folder
def export(path: str, whole: bool, folder: DataFolder) -> None:
    """Write the signed history as JSON Lines; - is stdout."""
    folder.require()
    with folder.store() as store, store.snapshot() as snapshot:
        total = snapshot.size()
        with _new_file(path) as file, _progress("Exporting", total) as advance:
            write_to = archive.write_whole if whole else archive.write
            write_to(snapshot, folder.keys().public, file, advance)
    click.echo(f"Exported {counted(total, 'event')}.", err=True)


@click.command("import")
@click.argument("file", type=click.File("rb"))
@with_folder
def import_(file: BinaryIO, folder: DataFolder) -> None:
    """Read an export into an empty relay; - is stdin."""
    lines = archive.lines_of(file)
    header = archive.read_header(lines)
    if header.whole and not (folder.key_file.exists() and folder.keys().public == header.relay):
        raise InvalidInput(
            "A whole export needs its relay's own key and files. Use the same --data-dir, "
            "or first copy relay.key, media/ and git/ from there."
        )
    if folder.url and folder.instance.is_running():
        raise Refused(f"A relay runs on {folder.path}. Stop it, and export again.")
    with folder.claim(), folder.store(is_moving=True) as store, store.transaction() as transaction:
        if transaction.size():
            where = "The database" if folder.url else f"The relay in {folder.path}"
            remedy = f"Name a new --data-dir, or move {folder.database.name} away."
            raise Refused(f"{where} is not empty. {'Name a new one.' if folder.url else remedy}")
        with _progress("Importing", header.events) as advance:
            if header.whole:
                replica.load(replica.parsed(lines), transaction)
            else:
                archive.restore(header, lines, transaction, folder.keys(), advance)
            if header.format < archive.FORMAT:
                upgrade.apply(WriteContext(transaction, folder.keys(), folder.keys().public))
                transaction.flush()
            if header.whole:
                verify(transaction, folder.blob_store, None, advance)
    click.echo(f"Imported {counted(header.events, 'event')} into {folder.path}.")


@contextmanager
def _new_file(path: str) -> Iterator[BinaryIO]:
    if path == "-":
        with open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
            yield stdout
        return
    if Path(path).exists():
        raise InvalidInput(f"{path} exists already. Name a new file.")
    with files.private_file(Path(path), overwrite=False) as file:
        yield file


ALL: list[click.Command] = [members, invites, erase, verify_chain, backup, export, import_]
