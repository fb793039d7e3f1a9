"""NIP-01 filters, with NIP-50 search and Buzz's exact paging cursor."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr.event import Event, HexId, KindNumber, Timestamp


class _WireFields(msgspec.Struct):
    ids: frozenset[HexId] | None = None
    authors: frozenset[HexId] | None = None
    kinds: frozenset[KindNumber] | None = None
    since: Timestamp | None = None
    until: Timestamp | None = None
    limit: Annotated[int, msgspec.Meta(ge=0, le=2**53)] | None = None
    search: str | None = None
    before_id: HexId | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """Which events are wanted. `None` allows anything; an empty collection allows nothing."""

    ids: Collection[str] | None = None
    authors: Collection[str] | None = None
    kinds: Collection[int] | None = None
    tags: Mapping[str, Collection[str]] = field(default_factory=dict)
    since: int | None = None
    until: int | None = None
    limit: int | None = None
    search: str | None = None
    before_id: str | None = None
    """Among the events dated exactly `until`, keep only those with a greater id."""
    extensions: Mapping[str, Any] = field(default_factory=dict)
    """Any other fields. They pass through unread, and do not affect `matches`."""

    @classmethod
    def from_wire(cls, fields: Mapping[str, Any]) -> Self:
        """Read a decoded JSON object."""
        tags, extensions = {}, {}
        try:
            known = msgspec.convert(fields, _WireFields)
            for key, value in fields.items():
                if len(key) == 2 and key[0] == "#":
                    tags[key[1]] = msgspec.convert(value, frozenset[str])
                elif key not in _WireFields.__struct_fields__:
                    extensions[key] = value
        except msgspec.ValidationError as error:
            raise InvalidInput(f"malformed filter: {error}") from None
        return cls(tags=tags, extensions=extensions, **msgspec.structs.asdict(known))

    def to_wire(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in _WireFields.__struct_fields__}
        fields |= {f"#{name}": values for name, values in self.tags.items()}
        return dict(self.extensions) | {
            name: value if isinstance(value, int | str) else sorted(value)
            for name, value in fields.items()
            if value is not None
        }

    def without_tag(self, name: str) -> "Filter":
        # Spelled out, since `replace` takes several times as long, twice for each request.
        return Filter(
            ids=self.ids,
            authors=self.authors,
            kinds=self.kinds,
            tags={key: values for key, values in self.tags.items() if key != name},
            since=self.since,
            until=self.until,
            limit=self.limit,
            search=self.search,
            before_id=self.before_id,
            extensions=self.extensions,
        )

    def older_than(self, event: Event) -> Self:
        """Return the filter for the page that follows the one ending in this event."""
        return replace(self, until=event.created_at, before_id=event.id)

    def matches(self, event: Event, values: Callable[[str], frozenset[str]] | None = None) -> bool:
        """Test every field but `limit` and `search`.

        To test one event against many filters, pass `values`, a cached form of `event.values`.
        """
        return (
            (self.kinds is None or event.kind in self.kinds)
            and (self.authors is None or event.pubkey in self.authors)
            and (self.ids is None or event.id in self.ids)
            and (self.since is None or event.created_at >= self.since)
            and (self.until is None or event.created_at <= self.until)
            and (event.created_at != self.until or event.id > (self.before_id or ""))
            and (not self.tags or self._has_tags(values or event.values))
        )

    def _has_tags(self, values: Callable[[str], Collection[str]]) -> bool:
        return all(not frozenset(values(name)).isdisjoint(x) for name, x in self.tags.items())
