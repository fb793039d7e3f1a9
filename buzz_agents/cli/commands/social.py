from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import SECONDS, connected, event_option, pubkey_option
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.inputs import text_or_stdin
from buzz_agents.cli.common.paging import PageRequest, paged
from buzz_core import json_text
from buzz_core.client.api.queries import Queries, checked_event_id
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Template
from buzz_core.protocol.chat import messages, social
from buzz_core.protocol.kinds import Kind

T = TypeVar("T")

_CONTACTS_FORM = '[{"pubkey":HEX,"relay_url":URL,"petname":NAME}]'
_TAGS_FORM = '[["p",HEX],["t","news"]]'
_kind_option = click.option(
    "--kind", required=True, type=click.Choice([int(kind) for kind in social.LIST_KINDS])
)

group = CommandGroup(
    "social",
    "Notes, contacts and lists outside any channel. Every member can read them.",
    """
    publish --content 'Back on Monday'
    notes --pubkey Ada --limit 10
    event --event EVENT_ID
    set-contacts --contacts - < contacts.json
    contacts --pubkey me
    set-list --kind 30003 --tags '[["d","reading"],["e","EVENT_ID"]]'
    list --pubkey me --kind 30003 --d-tag reading
    """,
)


@group.command()
@click.option("--content", required=True, help="The text, or - to read stdin.")
@click.option("--reply-to", metavar="EVENT", help="The note to answer.")
@connected
async def publish(queries: Queries, content: str, reply_to: str | None) -> object:
    """Post a note."""
    parent = None if reply_to is None else checked_event_id(reply_to)
    if not (text := text_or_stdin(content)).strip():
        raise InvalidInput("The note is empty. Write something first.")
    return await queries.http.publish(social.note(text, parent))


@group.command()
@pubkey_option
@paged(50, 100)
@click.option("--before", type=SECONDS, help="Unix seconds.")
@click.option("--before-id", metavar="EVENT", help="With --before: the last note already seen.")
@connected
async def notes(
    queries: Queries, pubkey: str, paging: PageRequest, before: int | None, before_id: str | None
) -> object:
    """List a member's notes, newest first. Comments in repositories are notes too."""
    wanted = replace(social.written_by(await queries.key_of(pubkey), Kind.NOTE), until=before)
    if before_id is not None:
        if before is None or paging.cursor:
            raise InvalidInput(
                "--before-id goes with that note's date as --before, and no --cursor."
            )
        paging = paging.after(await queries.event(before_id))
    events, cursor = await paging.events(queries, wanted)
    return output.ResultPage(_rows(events), cursor)


@group.command()
@event_option
@connected
async def event(queries: Queries, event: str) -> object:
    """Print any event that you can see, in a list that is otherwise empty."""
    found = await queries.http.query(messages.by_id(checked_event_id(event)))
    # A workflow's calls may hold tokens.
    if queries.http.identity.attestation and any(x.kind == Kind.WORKFLOW for x in found):
        raise InvalidInput("An agent reads workflows with `buzz workflows list`.")
    return _rows(found)


@group.command()
@click.option("--contacts", required=True, help=f"{_CONTACTS_FORM}, or - to read stdin.")
@connected
async def set_contacts(queries: Queries, contacts: str) -> object:
    """Replace your whole list of contacts."""
    listed = _decoded("--contacts", contacts, list[social.Contact], _CONTACTS_FORM)
    return await _replace(queries, social.contacts(listed), keeps_content=True)


@group.command()
@pubkey_option
@connected
async def contacts(queries: Queries, pubkey: str) -> object:
    """Print a member's list of contacts."""
    wanted = social.written_by(await queries.key_of(pubkey), Kind.CONTACTS)
    return _list_rows(await queries.http.query(wanted))


@group.command()
@_kind_option
@click.option("--tags", required=True, help=f"Such as {_TAGS_FORM}, or - to read stdin.")
@click.option("--content", help="Default: what the list has now, such as its private items.")
@connected
async def set_list(queries: Queries, kind: int, tags: str, content: str | None) -> object:
    """Replace your mutes, pins, relays or bookmarks, or a named set of people or bookmarks."""
    items = _decoded("--tags", tags, list[tuple[str, ...]], _TAGS_FORM)
    return await _replace(
        queries, social.list_of(kind, items, content or ""), keeps_content=content is None
    )


@group.command("list")
@pubkey_option
@_kind_option
@click.option("--d-tag", metavar="NAME", help="Only the set with this name.")
@connected
async def list_(queries: Queries, pubkey: str, kind: int, d_tag: str | None) -> object:
    """Print a member's lists of one kind."""
    wanted = social.written_by(await queries.key_of(pubkey), kind, d_tag)
    return _list_rows(await queries.http.query_all(wanted))


async def _replace(queries: Queries, record: Template, *, keeps_content: bool) -> object:
    previous = await queries.current(social.replaced_by(record, queries.me))
    if previous and keeps_content:
        record = Template(record.kind, previous.content, record.tags)
    return await queries.http.publish(record.replacing(previous.created_at if previous else None))


def _decoded(flag: str, text: str, shape: type[T], form: str) -> T:
    if (value := json_text.decode_or_none(text_or_stdin(text), shape)) is None:
        raise InvalidInput(f"{flag} takes JSON of the form {form}.")
    return value


def _rows(events: Sequence[Event]) -> Sequence[object]:
    return events if output.chosen_format() == "json" else output.event_rows(events)


def _list_rows(events: Sequence[Event]) -> Sequence[object]:
    """A list's items are its tags, which the shorter forms of an event leave out."""
    if output.chosen_format() == "json":
        return events
    return [
        {"list": event.value("d"), "tag": tag[0], "values": [*filter(None, tag[1:])]}
        for event in events
        for tag in event.tags
        if tag[:1] not in ((), ("d",), ("auth",))
    ]
