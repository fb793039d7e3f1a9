"""`--limit` and `--cursor`. A cursor is opaque: the notice of a cut-off list gives the next."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

from buzz_agents.cli.common.output import Page
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags

_PLACE = re.compile(r"(\d{1,15})-(\d{1,3})-([0-9a-f]{64})")
_COUNT = re.compile(r"\d{1,6}")


@dataclass(frozen=True)
class Span:
    limit: int
    cursor: str | None

    @property
    def offset(self) -> int:
        return int(self._read(_COUNT)[0]) if self.cursor else 0

    def of(self, rows: Sequence[object]) -> Page:
        end = self.offset + self.limit
        return Page(rows[self.offset : end], str(end) if len(rows) > end else None)

    async def events(self, queries: Queries, *filters: Filter) -> tuple[list[Event], str | None]:
        """Return events, newest first, and the cursor for those before them."""
        place = self._read(_PLACE) if self.cursor else None
        before = (int(place[1]), int(place[2]), place[3]) if place else None
        events, has_more = await queries.page(filters, self.limit, before)
        return events, "-".join(map(str, tags.order_of(events[-1]))) if has_more else None

    def _read(self, form: re.Pattern[str]) -> re.Match[str]:
        if match := form.fullmatch(self.cursor or ""):
            return match
        raise InvalidInput(
            "That is not this command's --cursor. Copy it from the notice on stderr."
        )


def paged(default: int, most: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a `span`. As upstream, a limit above the most is lowered and not refused."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.option(
            "--limit",
            type=click.IntRange(1),
            default=default,
            help=f"Default {default}, at most {most}.",
        )
        @click.option("--cursor", help="Go on from where a cut-off list ended.")
        @wraps(command)
        def with_span(limit: int, cursor: str | None, **options: Any) -> None:
            command(span=Span(min(limit, most), cursor), **options)

        return with_span

    return decorate
