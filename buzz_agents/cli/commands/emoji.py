from collections.abc import Mapping
from pathlib import Path

import click
import msgspec

from buzz_agents.cli.common import inputs, output
from buzz_agents.cli.common.context import PATH, connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput
from buzz_core.local.files import replacing
from buzz_core.nostr import Event
from buzz_core.protocol.chat import emoji

_shortcode_option = click.option("--shortcode", required=True, help="Its name, such as ship-it.")

group = CommandGroup(
    "emoji",
    "Manage custom emoji. Each member has a set, and the workspace has them all.",
    """
    list
    set --shortcode ship-it --url https://example.com/ship.png
    rm --shortcode ship-it
    export --file emoji.json
    import --file emoji.json --dry-run
    """,
)


class _Emoji(msgspec.Struct):
    shortcode: str
    url: str


class _EmojiFile(msgspec.Struct):
    emojis: list[_Emoji]


@group.command("list")
@connected
async def list_(queries: Queries) -> object:
    """List everyone's custom emoji."""
    return _emoji_file(emoji.union(await queries.http.query_all(emoji.sets())))


@group.command("set")
@_shortcode_option
@click.option("--url", required=True)
@connected
async def set_(queries: Queries, shortcode: str, url: str) -> object:
    """Add an emoji to your set, or change it."""
    mine, record = await _own_set(queries)
    mine[emoji.shortcode_for(shortcode)] = url
    return await queries.http.publish(emoji.save(mine, record))


@group.command()
@_shortcode_option
@connected
async def rm(queries: Queries, shortcode: str) -> object:
    """Remove an emoji from your set."""
    mine, record = await _own_set(queries)
    if mine.pop(emoji.shortcode_for(shortcode), None) is None:
        return {"accepted": True, "message": "not present"}
    return await queries.http.publish(emoji.save(mine, record))


@group.command()
@click.option("--file", type=PATH, help="Default: standard output.")
@click.option("--scope", type=click.Choice(["own", "workspace"]), default="own")
@connected
async def export(queries: Queries, file: Path | None, scope: str) -> object:
    """Write emoji as JSON that `import` reads."""
    wanted = emoji.sets(queries.me if scope == "own" else None)
    exported = _emoji_file(emoji.union(await queries.http.query_all(wanted)))
    if file is None:
        return exported
    with replacing(file) as target:
        target.write(output.json_text(exported).encode() + b"\n")
    return output.SILENT


@group.command("import")
@click.option("--file", type=PATH, help="Default: standard input.")
@click.option("--replace", is_flag=True, help="Drop your present set. Otherwise it wins a clash.")
@click.option("--dry-run", is_flag=True, help="Show the set that would result.")
@connected
async def import_(queries: Queries, file: Path | None, replace: bool, dry_run: bool) -> object:
    """Add exported emoji to your set."""
    try:
        exported = msgspec.json.decode(inputs.file_or_stdin(file), type=_EmojiFile)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidInput(f"That is not what `buzz emoji export` writes: {error}.") from None
    mine, record = await _own_set(queries)
    urls = {} if replace else mine
    for each in exported.emojis:
        urls.setdefault(emoji.shortcode_for(each.shortcode), each.url)
    update = emoji.save(urls, record)
    if dry_run:
        output.report("This was a dry run, so nothing was saved.")
        return _emoji_file(urls)
    return await queries.http.publish(update)


async def _own_set(queries: Queries) -> tuple[dict[str, str], Event | None]:
    record = await queries.current(emoji.sets(queries.me))
    return emoji.union(filter(None, [record])), record


def _emoji_file(urls: Mapping[str, str]) -> _EmojiFile:
    return _EmojiFile([_Emoji(code, url) for code, url in urls.items()])
