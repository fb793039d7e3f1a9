"""What the relay asks of a database. SQL lives only in this package.

`Snapshot` and `Transaction` are the same for every database. What differs is in their parts, a
`SqlReader` and a `SqlWriter`, which `sqlite` and `postgres` each provide.
"""

import asyncio
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol, runtime_checkable

from relay.store.snapshot import Snapshot
from relay.store.sql import Scope, ScopedQuery
from relay.store.transaction import Transaction

__all__ = ["Scope", "ScopedQuery", "Snapshot", "Transaction"]

FEED_CLEANUP_SECONDS = 3
"""A clean-up spares the feed's newest posts, which other processes may not have read."""


class StoreFailure(Exception):
    """The database could not do it. Nothing was changed, unless only a commit's answer was lost."""


class Feed(Protocol):
    """How the processes that share a store tell each other of their writes, and elect a leader."""

    process: str
    """A name for this process."""

    def newest(self) -> int:
        """Return the newest post's number, without waiting for any writer."""

    def since(self, number: int | None, transaction: Transaction) -> tuple[int, list[bytes] | None]:
        """Return the newest post's number and those after `number`, or `None` if not all can be."""

    def post(self, number: int, body: bytes, transaction: Transaction) -> None: ...

    def use_once(self, id_: str, seconds: float) -> bool:
        """Say whether no process has used this id lately."""

    async def watch(self, wake: Callable[[int], None]) -> None:
        """For ever, call `wake` with the newest number: when another posts, and now and then."""

    async def send_unstored(self, texts: asyncio.Queue[str]) -> None:
        """For ever, hand these to the processes that listen now. Each is under 8,000 bytes."""

    async def receive_unstored(self, on_text: Callable[[str], None]) -> None:
        """For ever, call `on_text` with what other processes send. None is sent again."""

    async def run_election(self, lead: Callable[[bool], None]) -> None:
        """For ever, call `lead` when this process becomes the one leader, or ceases to be."""


class Store(Protocol):
    """Blocking calls. One thread writes while others read."""

    @property
    def feed(self) -> Feed | None:
        """`None` if no other process can write to it."""

    def transaction(self, expected: Collection[str] = ()) -> AbstractContextManager[Transaction]:
        """Commit durably when the block ends, or undo everything if it raises.

        `expected` names the events that `has` will be asked about, to be looked up together.
        """

    def snapshot(self, seconds: float = ...) -> AbstractContextManager[Snapshot]:
        """Reading fails once `seconds` have passed. By default it may take as long as it needs."""

    def truncate_log(self) -> bool:
        """Drop old versions of rows from the disk. Say whether readers let that happen."""

    def compact(self) -> None:
        """Drop what its free space holds. It takes long, and nothing may write meanwhile."""

    def begin_stopping(self) -> None:
        """From now on, give up soon on a server that does not answer."""

    def close(self) -> None: ...


@runtime_checkable
class Copyable(Protocol):
    def copy_to(self, path: Path) -> None:
        """Write a consistent copy of its one file, while others go on writing."""
