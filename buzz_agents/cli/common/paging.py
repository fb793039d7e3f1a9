"""`--limit` and `--cursor`. A cursor is opaque: the notice of a cut-off list gives the next."""

import re
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import click
import msgspec

from buzz_agents.cli.common.output import ResultPage
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags

_EVENT_CURSOR = re.compile(r"(\d{1,15})-(\d{1,3})-([0-9a-f]{64})")
_OFFSET_CURSOR = re.compile(r"\d{1,6}")


class PageRequest(msgspec.Struct, frozen=True):
    limit: int
    cursor: str | None

    @property
    def offset(self) -> int:
        return int(self._parse_cursor(_OFFSET_CURSOR)[0]) if self.cursor else 0

    def of(self, rows: Sequence[object]) -> ResultPage:
        end = self.offset + self.limit
        return ResultPage(rows[self.offset : end], str(end) if len(rows) > end else None)

    async def events(self, queries: Queries, *filters: Filter) -> tuple[list[Event], str | None]:
        """Return events, newest first, and the cursor for those before them."""
        match = self._parse_cursor(_EVENT_CURSOR) if self.cursor else None
        before = (int(match[1]), int(match[2]), match[3]) if match else None
        events, has_more = await queries.page(filters, self.limit, before)
        return events, self.after(events[-1]).cursor if has_more else None

    def after(self, event: Event) -> "PageRequest":
        return PageRequest(self.limit, "-".join(map(str, tags.order_of(event))))

    def _parse_cursor(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if match := pattern.fullmatch(self.cursor or ""):
            return match
        raise InvalidInput(
            "That is not this command's --cursor. Copy it from the notice on stderr."
        )


def paged(default: int, maximum: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add `--limit` and `--cursor`. As upstream, a limit above the maximum is lowered to it."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.option(
            "--limit",
            type=click.IntRange(1),
            default=default,
            help=f"Default {default}, at most {maximum}.",
        )
        @click.option("--cursor", help="Go on from where a cut-off list ended.")
        @wraps(command)
        def with_paging(limit: int, cursor: str | None, **options: Any) -> None:
            command(paging=PageRequest(min(limit, maximum), cursor), **options)

        return with_paging

    return decorate
