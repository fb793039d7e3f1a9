"""Print a result: as JSON, bare text or a table, with a notice on stderr if it was cut off."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click
import msgspec

from buzz_core.client.api.queries import Queries
from buzz_core.client.transport.http import PublishReceipt
from buzz_core.nostr import Event
from buzz_core.text import counted, printable

FORMATS = ("json", "compact", "table")
SILENT = object()
"""The result of a command that has nothing more to print."""

# JSON allows these raw, but a terminal obeys them: DEL, C1, line separators and bidi controls.
_CONTROLS = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


class ResultPage(msgspec.Struct, frozen=True):
    rows: Sequence[object]
    cursor: str | None
    """What `--cursor` takes for the next page, if there is one."""


class ExactOutput(msgspec.Struct, frozen=True):
    """A text that gets no line end added, since it may be hashed or patched."""

    text: str


def chosen_format() -> str:
    return str(click.get_current_context().find_root().params["output"])


def is_table() -> bool:
    return chosen_format() == "table"


def is_compact() -> bool:
    return chosen_format() == "compact"


def receipt_with(receipt: PublishReceipt, **extra: object) -> dict[str, object]:
    return msgspec.structs.asdict(receipt) | extra


def event_rows(events: Iterable[Event]) -> list[dict[str, object]]:
    full = ("id", "pubkey", "kind", "content", "created_at", "tags")
    fields = ("id", "content", "created_at") if is_compact() else full
    return [{name: getattr(event, name) for name in fields} for event in events]


async def event_page(
    queries: Queries,
    events: Sequence[Event],
    cursor: str | None,
    *,
    as_edited: bool = False,
    names_channels: bool = False,
) -> ResultPage:
    """A table always has the edited text, and only a table has a column for the channel."""
    rows = event_rows(events)
    if is_table() or as_edited:
        for row, message in zip(rows, await queries.as_edited(events), strict=True):
            if is_table():
                note = " (edited by its owner)" if message.corrected_by else " (edited)"
                row["content"] = message.text.rstrip() + (note if message.edited else "")
                row["channel"] = message.channel if names_channels else None
            elif message.edited:
                row |= {"content": message.text, "edited": True}
                row |= {"edited_by": message.corrected_by} if message.corrected_by else {}
    return ResultPage(rows, cursor)


async def show(result: Any, queries: Queries | None) -> None:
    if isinstance(result, ResultPage):
        await show(result.rows, queries)
        if result.cursor:
            shown = counted(len(result.rows), "result")
            more = f"The list is cut off after {shown}. For more, add: --cursor {result.cursor}"
            write_notice("truncated", more, cursor=result.cursor)
    elif isinstance(result, ExactOutput):
        write(result.text, end="")
    elif isinstance(result, str):
        write(result)
    elif result is SILENT:
        return
    elif is_table():
        from buzz_agents.cli.common import table  # Late: Rich is slow to load.

        write(await table.render(msgspec.json.decode(msgspec.json.encode(result)), queries))
    else:
        write(json_text(result))


def json_text(value: object) -> str:
    return _CONTROLS.sub(lambda x: f"\\u{ord(x[0]):04x}", msgspec.json.encode(value).decode())


def write(text: str, end: str = "\n") -> None:
    if sys.stdout.isatty():
        text = printable(text)
        end = "\n"
    click.echo((text.removesuffix(end) + end).encode(), nl=False)


def report(text: str) -> None:
    """Write a plain line to stderr, whatever the format."""
    click.echo(printable(text), err=True)


def write_notice(kind: str, message: str, **details: object) -> None:
    """Write a notice to stderr: as text beside a table, and otherwise as JSON."""
    fields = {"notice": kind, "message": printable(message), **details}
    report(message if is_table() else json_text(fields))
