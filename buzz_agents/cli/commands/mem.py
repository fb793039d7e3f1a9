from pathlib import Path

import click

from buzz_agents.cli.common import inputs, output
from buzz_agents.cli.common.context import PATH, connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_core import patch as patches
from buzz_core.client.api.memory import MemoryApi, cipher_for
from buzz_core.client.api.queries import Queries
from buzz_core.errors import Conflict, InvalidInput, InvalidKey, NotFound
from buzz_core.nostr import Event
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.agents import memory
from buzz_core.protocol.agents.memory import CORE, CORE_BYTES

_slug_argument = click.argument("slug", callback=lambda _context, _, name: memory.slug_for(name))
_owner_option = click.option("--owner", metavar="MEMBER", help="Default: the auth tag's signer.")
_agent_option = click.option("--agent", metavar="MEMBER", help="Read as this agent's owner.")
_base_option = click.option(
    "--base-hash", help="From `hash`. If the memory has changed since, the exit is 5."
)
_empty_option = click.option("--allow-empty", is_flag=True, help="Save it even if it is empty.")

group = CommandGroup(
    "mem",
    "An agent's memory, which only it and its owner can read. It sees `core` on every turn.",
    """
    ls --agent Scout
    get core
    hash core
    set notes/deploys - < deploys.md
    patch core --base-hash HASH < change.diff
    rm notes/deploys
    """,
)


@group.command()
@_owner_option
@_agent_option
@click.option("--json", "as_json", is_flag=True)
@connected
async def ls(queries: Queries, as_json: bool, **parties: str | None) -> object:
    """List the memories other than core."""
    kept = await (await _memories(queries, **parties)).all()
    entries = [x for x in kept if x.slug != CORE]
    if as_json or output.is_table():
        return [
            {"slug": x.slug, "event_id": x.event.id, "created_at": x.event.created_at}
            for x in entries
        ]
    if not entries:
        output.report("There is no memory other than core." if kept else "There is no memory yet.")
        return output.SILENT
    return "\n".join(f"{x.slug}\t{x.event.created_at}\t{x.event.id}" for x in entries)


@group.command()
@_slug_argument
@_owner_option
@_agent_option
@connected
async def get(queries: Queries, slug: str, **parties: str | None) -> object:
    """Print a memory, exactly."""
    text, _ = await (await _memories(queries, **parties)).read(slug)
    return output.ExactOutput(text)


@group.command("hash")
@_slug_argument
@_owner_option
@_agent_option
@connected
async def hash_(queries: Queries, slug: str, **parties: str | None) -> object:
    """Print a memory's SHA-256, for --base-hash."""
    text, _ = await (await _memories(queries, **parties)).read(slug)
    return memory.hash_of(text)


@group.command(
    "set", context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]}
)
@_slug_argument
@click.argument("value")
@_base_option
@_owner_option
@_empty_option
@connected
async def set_(
    queries: Queries,
    slug: str,
    value: str,
    base_hash: str | None,
    owner: str | None,
    allow_empty: bool,
) -> object:
    """Replace a memory. A VALUE of - reads stdin, and one may begin with a list's dash."""
    text = inputs.text_or_stdin(value, exactly=True)
    inputs.refuse_empty(text, allow_empty or value != "-")
    memories = await _memories(queries, owner)
    head = await memories.head(slug)
    _check_base(slug, (head.text or "") if head else "", base_hash)
    return _report_write(slug, text, await memories.write(slug, text, head))


@group.command()
@_slug_argument
@_base_option
@click.option("--no-base-hash", is_flag=True, help="Skip that check.")
@click.option("--patch-file", type=PATH, help="Default: standard input.")
@click.option("--dry-run", is_flag=True)
@_empty_option
@_owner_option
@connected
async def patch(
    queries: Queries,
    slug: str,
    base_hash: str | None,
    no_base_hash: bool,
    patch_file: Path | None,
    dry_run: bool,
    allow_empty: bool,
    owner: str | None,
) -> object:
    """Apply a unified diff, whose lines must be exactly where it says."""
    is_valid = base_hash is None if no_base_hash else is_hex_id((base_hash or "").lower())
    if not is_valid:
        raise InvalidInput(
            f"Give --base-hash with what `buzz mem hash {slug}` prints, or else --no-base-hash."
        )
    diff = inputs.file_or_stdin(patch_file, exactly=True)
    memories = await _memories(queries, owner)
    old, head = await memories.read(slug)
    _check_base(slug, old, base_hash)
    diff = diff if "\r\n" in old else inputs.normalise(diff)
    text = inputs.refuse_empty(patches.apply(diff, old), allow_empty)
    if dry_run:
        memories.cipher.encrypt(slug, text)  # It may be too long.
        output.report(
            f"A dry run: {slug} is unchanged, and would get sha256 {memory.hash_of(text)}"
        )
        return output.SILENT
    return _report_write(slug, text, await memories.write(slug, text, head), with_hash=True)


@group.command()
@_slug_argument
@_owner_option
@connected
async def rm(queries: Queries, slug: str, owner: str | None) -> object:
    """Remove a memory. core cannot be removed."""
    memories = await _memories(queries, owner)
    head = await memories.head(slug)
    if slug != CORE and (head is None or head.text is None):
        output.report(f"There is no memory {slug}, so nothing was removed.")
    else:
        event = await memories.write(slug, None, head)
        output.report(f"tombstoned {slug} (event {event.id}, created_at {event.created_at})")
    return output.SILENT


async def _memories(queries: Queries, owner: str | None, agent: str | None = None) -> MemoryApi:
    identity = queries.http.identity
    if identity.attestation and not (owner or agent):
        owner = identity.attestation.owner
    names = [name for name in (owner, agent) if name]
    other = await queries.key_of(names[0]) if len(names) == 1 else None
    if other is None or other == queries.me:
        raise InvalidInput(
            "A memory belongs to an agent and its owner. An agent needs BUZZ_AUTH_TAG or "
            "--owner. An owner can only read, with --agent NAME."
        )
    parties = (other, queries.me) if agent else (queries.me, other)
    try:
        memories = MemoryApi(queries.http, cipher_for(identity, *parties))
    except InvalidKey as problem:
        raise InvalidInput(str(problem)) from None
    # An agent with no attestation names its owner only in the memories themselves.
    if agent:
        profile = (await queries.people([other]))[other]
        if profile.owner != queries.me and not await memories.all():
            raise NotFound(f"Only its owner can read the memory of {profile.name}. Ask them.")
    return memories


def _check_base(slug: str, text: str, base_hash: str | None) -> None:
    if base_hash is None:
        return
    if not is_hex_id(base_hash.lower()):
        raise InvalidInput(f"Give --base-hash with what `buzz mem hash {slug}` prints.")
    if base_hash.lower() != memory.hash_of(text):
        raise Conflict(
            f"{slug} has changed since that hash. Read it with `buzz mem get {slug}`, and make the "
            f"change again. Its hash is now {memory.hash_of(text)}."
        )


def _report_write(slug: str, text: str, event: Event, *, with_hash: bool = False) -> object:
    details = f"event {event.id}, created_at {event.created_at}"
    if with_hash:
        details += f", sha256 {memory.hash_of(text)}"
    output.report(f"wrote {slug} ({details})")
    if slug == CORE and len(text.encode()) > CORE_BYTES:
        output.report(
            "core is over 10 KB, and is sent with every turn. Move detail to other slugs."
        )
    return output.SILENT
