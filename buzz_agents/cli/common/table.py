"""`--format table`: the same result for a person, with names for keys and dates for seconds."""

import shutil
import sys
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from buzz_core.client.api.queries import Queries
from buzz_core.client.state.people import People
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.chat import channels
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.kinds import MESSAGE_KINDS
from buzz_core.protocol.people import names
from buzz_core.protocol.people.profiles import MAX_NAME_CHARACTERS
from buzz_core.text import one_line, printable

_PUBKEY_FIELDS = (
    "pubkey",
    "pubkeys",
    "participants",
    "mention_pubkeys",
    "archived",
    "target",
    "owner",
    "requester",
    "assignee",
    "assignees",
    "author",
    "set_off_by",
)
_DATE_FIELDS = ("created_at", "updated_at", "published_at", "uploaded")
_LABELS = {"pubkey": "member", "pubkeys": "members", "mention_pubkeys": "mentioned"}
_ID_FIELDS = ("id", "event_id", "channel_id", "dm_id", "key", "job")
_TOO_LONG_FOR_A_ROW = (
    "naddr",
    "coordinate",
    "content",
    "limits",
    "remote",
    "command",
    "picture",
    "parent",
    "thread",
)
_ROOM_BESIDE_IDS = 70
_UNWRAPPED = 10_000
_LAST_DATE = 253_402_000_000


async def render(result: Any, queries: Queries | None) -> str:
    if isinstance(result, dict) and len(result) == 1:
        [(field, items)] = result.items()
        if isinstance(items, list):  # Such as {"reactions": […]}, which is shown as the list.
            result = [each if isinstance(each, dict) else {field: each} for each in items]
    if not result:
        return "Nothing."
    rows = result if isinstance(result, list) else [result]
    if queries and any(row.get("channel") or row.get("channels") for row in rows):
        await _replace_channel_ids(rows, queries)
    keys = set(_keys_in(rows))
    # Fetch everyone, since another member with the same name may be in none of the rows.
    people = await queries.people() if keys and queries else People()
    for row in rows:
        _disambiguate_name(row, people)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _UNWRAPPED
    if isinstance(result, list):
        table = _list_table([_list_row(row) for row in rows], people, width)
    else:
        table = Table.grid(Column(), Column(overflow="fold"), padding=(0, 2))
        for field, value in result.items():
            table.add_row(Text(_label(field)), Text(_cell(field, value, people)))
    console = Console(width=width, color_system=None)
    with console.capture() as capture:
        console.print(table)
    return "\n".join(line.rstrip() for line in capture.get().split("\n"))


def message_line(row: dict[str, Any], channel: str, people: People) -> str:
    """One message of `messages watch`, whose stream cannot be laid out in columns."""
    when, who, text = (_cell(x, row[x], people) for x in ("created_at", "pubkey", "content"))
    return f"{when}  {channel}  {who}: " + text.strip().replace("\n", "\n    ")


async def _replace_channel_ids(rows: list[dict[str, Any]], queries: Queries) -> None:
    known = [*map(Channel.parse, await queries.http.query_all(channels.records()))]
    keys = {key for channel in known for key in channel.participants}
    people = await queries.people() if keys else People()
    names = {
        x.id: ", ".join(f"@{people[key].name}" for key in x.participants if key != queries.me)
        or f"#{x.label}"
        for x in known
    }
    for row in rows:
        if "channel" in row:
            row["channel"] = names.get(row["channel"], row["channel"])
        if "channels" in row:
            row["channels"] = [names.get(each, each) for each in row["channels"]]


def _disambiguate_name(row: dict[str, Any], people: People) -> None:
    field = "display_name" if row.get("display_name") else "name"
    key = row.get("pubkey") or row.get("key")
    if row.get(field) and key in people.records:
        profile = people[key]
        if names.displayable(one_line(str(row[field]), MAX_NAME_CHARACTERS)) == profile.given_name:
            row[field] = profile.name


def _list_row(row: dict[str, Any]) -> dict[str, Any]:
    if "kind" in row:
        text = (
            row["content"] if row["kind"] in MESSAGE_KINDS else f"[{row['kind']}] {row['content']}"
        )
        return {
            "created_at": row["created_at"],
            "channel": row.get("channel"),
            "pubkey": row["pubkey"],
            "text": text,
            "id": row["id"],
        }
    row = {field: value for field, value in row.items() if field not in _TOO_LONG_FOR_A_ROW}
    if "pubkey" in row and ("name" in row or "display_name" in row):
        row["key"] = row.pop("pubkey")
    return row


def _list_table(rows: list[dict[str, Any]], people: People, width: int) -> Table:
    """An id that does not fit is left out, since a part of one is useless."""
    filled = dict.fromkeys(x for row in rows for x in row if row[x] not in (None, "", []))
    fields = [field for field in filled if field not in _ID_FIELDS]
    for field in (field for field in filled if field in _ID_FIELDS):
        if width >= max(len(str(row.get(field))) for row in rows) + _ROOM_BESIDE_IDS:
            fields.append(field)
    table = Table(box=None, pad_edge=False)
    for field in fields:
        table.add_column(
            Text(_label(field).upper()),
            no_wrap=field in (*_ID_FIELDS, *_DATE_FIELDS),
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(_cell(field, row.get(field), people)) for field in fields))
    return table


def _label(field: str) -> str:
    return _LABELS.get(field) or one_line(field.removesuffix("_at").replace("_", " "))


def _cell(field: str, value: object, people: People) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case list():
            return ", ".join(_cell(field, each, people) for each in value)
        case dict():
            return ", ".join(f"{_label(x)} {_cell(x, value[x], people)}" for x in value)
        case int() if field in _DATE_FIELDS and 0 <= value < _LAST_DATE:
            return f"{datetime.fromtimestamp(value):%Y-%m-%d %H:%M}"
        case str() if field in _PUBKEY_FIELDS and value in people.records:
            return people[value].name
    return printable(str(value)).strip().expandtabs(4)


def _keys_in(rows: list[dict[str, Any]]) -> Iterator[str]:
    for value in (row[field] for row in rows for field in (*_PUBKEY_FIELDS, "key") if field in row):
        listed = value if isinstance(value, list) else [value]
        yield from (each for each in listed if isinstance(each, str) and is_hex_id(each))
