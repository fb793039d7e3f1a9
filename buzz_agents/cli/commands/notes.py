import click

from buzz_agents.cli.common import inputs, output
from buzz_agents.cli.common.context import connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.paging import PageRequest, paged
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.nostr import Filter
from buzz_core.nostr.coordinate import Coordinate
from buzz_core.protocol.chat import notes
from buzz_core.protocol.chat.notes import Note
from buzz_core.text import one_line

_name_option = click.option("--name", required=True, help="Such as release-steps.")

group = CommandGroup(
    "notes",
    "Keep long notes, which every member of the relay can read.",
    """
    set --name release-steps --title 'How we release' --content - < steps.md
    get --name release-steps --content-only
    ls --author all --tag howto
    rm --name release-steps
    """,
)


@group.command("set")
@_name_option
@click.option("--content", required=True, help="Markdown, or - to read stdin.")
@click.option("--title", help="Needed the first time.")
@click.option("--summary")
@click.option("--tag", multiple=True, help="Replaces the note's tags.")
@click.option("--clear-tags", is_flag=True)
@click.option("--allow-empty", is_flag=True, help="Save empty standard input.")
@connected
async def set_(
    queries: Queries,
    name: str,
    content: str,
    tag: tuple[str, ...],
    clear_tags: bool,
    allow_empty: bool,
    **heading: str | None,
) -> object:
    """Write a note. The title, summary and tags stay unless you give them."""
    if tag and clear_tags:
        raise InvalidInput("Give --tag or --clear-tags, not both.")
    text = inputs.refuse_empty(inputs.text_or_stdin(content), allow_empty or content != "-")
    previous = await _query_notes(queries, notes.matching(queries.me, notes.checked_slug(name)))
    topics = tag if tag or clear_tags else None
    template = notes.save(name, text, previous[0] if previous else None, topics=topics, **heading)
    note = Note.parse(queries.http.identity.sign(template))
    await queries.http.publish(note.event)
    address = {"naddr": note.coordinate.naddr, "coordinate": note.coordinate}
    return _lines(event_id=note.event.id, **address, slug=note.slug, title=one_line(note.title))


@group.command()
@click.option("--naddr", help="A note's address.")
@click.option("--name")
@click.option("--author", metavar="MEMBER", help="Whose, if several have that name.")
@click.option("--latest", is_flag=True, help="The newest, if several have that name.")
@click.option("--content-only", is_flag=True, help="Print only the Markdown.")
@connected
async def get(
    queries: Queries,
    naddr: str | None,
    name: str | None,
    author: str | None,
    latest: bool,
    content_only: bool,
) -> object:
    """Show a note."""
    if naddr and not (name or author or latest):
        wanted = notes.at(Coordinate.parse(naddr))
    elif name and not (naddr or (author and latest)):
        key = await queries.key_of(author) if author else None
        wanted = notes.matching(key, notes.checked_slug(name))
    else:
        raise InvalidInput(
            "Give --naddr alone, or --name with at most one of --author and --latest."
        )
    found = await _query_notes(queries, wanted)
    if not found:
        raise NotFound("There is no such note. `buzz notes ls --author all` lists them.")
    if len(found) > 1 and not latest:
        authors = " or ".join(note.event.pubkey for note in found[:10])
        raise InvalidInput(
            f"{len(found)} notes have that name. Give --latest, or --author {authors}"
        )
    return found[0].event.content if content_only else _row(found[0])


@group.command()
@click.option("--author", default="me", metavar="MEMBER", help="Or `all`. Default: you.")
@click.option("--tag")
@paged(50, 200)
@connected
async def ls(queries: Queries, author: str, tag: str | None, paging: PageRequest) -> object:
    """List notes, newest first."""
    key = None if author == "all" else await queries.key_of(author)
    events, cursor = await paging.events(queries, notes.matching(key, topic=tag))
    return output.ResultPage([_row(Note.parse(event)) for event in events], cursor)


@group.command()
@_name_option
@connected
async def rm(queries: Queries, name: str) -> object:
    """Delete a note of yours."""
    found = await _query_notes(queries, notes.matching(queries.me, notes.checked_slug(name)))
    if not found:
        raise NotFound("You have no note of that name. `buzz notes ls` lists yours.")
    receipt = await queries.http.publish(found[0].delete())
    return _lines(deleted=found[0].coordinate, deletion=receipt.event_id)


async def _query_notes(queries: Queries, wanted: Filter) -> list[Note]:
    return [Note.parse(event) for event in await queries.http.query_all(wanted)]


def _lines(**fields: object) -> str:
    return "\n".join(f"{name:<11}{value}" for name, value in fields.items())


def _row(note: Note) -> dict[str, object]:
    return {
        "id": note.event.id,
        "pubkey": note.event.pubkey,
        "naddr": note.coordinate.naddr,
        "coordinate": str(note.coordinate),
        "slug": note.slug,
        "title": note.title,
        "summary": note.summary,
        "tags": note.topics,
        "published_at": note.published_at,
        "updated_at": note.event.created_at,
        "content": note.event.content,
    }
