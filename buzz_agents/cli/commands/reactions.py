from dataclasses import replace

import click

from buzz_agents.cli.common.context import connected, event_option
from buzz_agents.cli.common.group import CommandGroup
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.protocol.chat import messages, reactions


def _not_blank(_context: click.Context, _: click.Parameter, emoji: str) -> str:
    """The protocol reads an empty reaction as +, which an unset variable did not mean."""
    if not emoji.strip():
        raise InvalidInput("--emoji is empty. Give one, such as 👍.")
    return emoji


_emoji_option = click.option(
    "--emoji", required=True, callback=_not_blank, help="An emoji, or a custom one's shortcode."
)

group = CommandGroup(
    "reactions",
    "React to messages.",
    """
    add --event EVENT_ID --emoji 👍
    remove --event EVENT_ID --emoji 👍
    get --event EVENT_ID
    """,
)


@group.command()
@event_option
@_emoji_option
@click.option("--emoji-url", metavar="URL", help="The picture of a custom emoji.")
@connected
async def add(queries: Queries, event: str, emoji: str, emoji_url: str | None) -> object:
    """Add a reaction. If you have made it already, `accepted` is false."""
    target = (await queries.event(event)).id
    if emoji_url:
        reaction = reactions.react_with_picture(target, emoji, emoji_url)
    else:
        reaction = reactions.react(target, emoji)
    return await queries.http.publish(reaction, may_exist=True)


@group.command()
@event_option
@_emoji_option
@connected
async def remove(queries: Queries, event: str, emoji: str) -> object:
    """Take back a reaction of yours."""
    mine = replace(reactions.to((await queries.event(event)).id), authors=[queries.me])
    if not (found := [x for x in await queries.http.query_all(mine) if reactions.is_of(x, emoji)]):
        raise NotFound("You have no such reaction there. `buzz reactions get` lists them.")
    receipts = [await queries.http.publish(messages.retract(each.id)) for each in found]
    return receipts[0]


@group.command()
@event_option
@connected
async def get(queries: Queries, event: str) -> object:
    """List a message's reactions, and who made each."""
    found = await queries.http.query_all(reactions.to((await queries.event(event)).id))
    keys = reactions.reactors(found)
    rows = [{"emoji": x, "count": len(keys[x]), "pubkeys": keys[x]} for x in sorted(keys)]
    return {"reactions": rows}
