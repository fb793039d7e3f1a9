"""What the relay asks of a database. SQL lives only behind this interface."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from buzz_core.nostr import Event, Filter
from relay.state import ChannelState, Directory, Filed


class StoreFailure(Exception):
    """The database could not do it, and nothing was changed."""


class Scope(NamedTuple):
    """What one reader may see."""

    channels: Collection[str]
    reader: str
    addressed_kinds: Collection[int]
    """Kinds that are visible only when they name the reader."""


class Query(NamedTuple):
    wanted: Filter
    scope: Scope


class Transaction(Protocol):
    """Lookups see the transaction's own writes, and skip hidden events unless they say so."""

    def has(self, event_id: str) -> bool:
        """Whether the event is stored, hidden or not."""

    def event(self, event_id: str) -> Filed | None: ...

    def occupant(self, kind: int, author: str, slot: str) -> Filed | None: ...

    def newest(self, channel: str, kind: int) -> Event | None: ...

    def referring_to(self, event_id: str, kind: int) -> list[Event]: ...

    def channel(self, channel_id: str) -> ChannelState | None: ...

    def owner_of(self, agent: str) -> str | None: ...

    def insert(self, filed: Filed) -> None: ...

    def hide(self, event_id: str) -> None:
        """Withdraw an event from every read, but remember it so that it cannot be replayed."""

    def discard(self, event_id: str) -> None:
        """Forget an event that a newer version replaces."""

    def index_text(self, event_id: str, text: str) -> None:
        """Set the text by which a search finds an event."""

    def put_channel(self, state: ChannelState) -> None: ...

    def put_owner(self, agent: str, owner: str) -> None:
        """Record an agent's owner. The first one recorded stays."""


class Store(Protocol):
    """Blocking calls. One thread writes while another reads."""

    def transaction(self) -> AbstractContextManager[Transaction]:
        """Commit durably when the block ends, or undo everything if it raises."""

    def directory(self) -> Directory: ...

    def query(self, queries: Sequence[Query]) -> list[bytes]:
        """Return each matching event once, as JSON: newest first, or best first for a search."""

    def count(self, queries: Sequence[Query]) -> int: ...

    def close(self) -> None: ...
