"""An exact copy of a store, audit chain and all, for the same relay on another database."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.protocol.chat import media
from relay.audit import AuditLink
from relay.state import StoredEvent
from relay.store import Snapshot, Transaction
from relay.store.snapshot import Record, check_record


class _Event(msgspec.Struct, tag="event", omit_defaults=True):
    stored_event: StoredEvent = msgspec.field(name="filed")
    is_hidden: bool = False
    words: str | None = None
    files: tuple[str, ...] = ()


class _Record(msgspec.Struct, tag="record"):
    sort: str
    key: str
    value: msgspec.Raw


class _Link(msgspec.Struct, tag="link"):
    link: AuditLink


class _End(msgspec.Struct, tag="end"):
    entries: int


Entry = _Event | _Record | _Link | _End


def entries_of(store: Snapshot, advance: Callable[[int], object]) -> Iterator[Entry]:
    count = 0
    for entry in _contents(store, advance):
        count += 1
        yield entry
    yield _End(count)


def parsed(lines: Iterable[tuple[int, bytes]]) -> Iterator[Entry]:
    decode = msgspec.json.Decoder(Entry).decode
    for number, line in lines:
        try:
            entry: Entry = decode(line)
            if isinstance(entry, _Record):
                check_record(entry.sort, bytes(entry.value))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as problem:
            raise InvalidInput(f"Line {number}: {problem}. Nothing was imported.") from None
        yield entry


def load(entries: Iterable[Entry], store: Transaction) -> None:
    """Write the entries to a store. The caller checks the result against its audit chain."""
    try:
        _load(entries, store)
    except OverflowError:
        raise InvalidInput(
            "A number in the export is too large. Nothing was imported; export it again."
        ) from None


def _load(entries: Iterable[Entry], store: Transaction) -> None:
    is_whole = False
    for count, entry in enumerate(entries):
        is_whole = entry == _End(count)
        match entry:
            case _Event(stored_event, is_hidden, words, files):
                store.events.insert(stored_event, files)
                if words is not None:
                    store.events.index_text(stored_event, words)
                if is_hidden:
                    store.events.hide(stored_event.event.id)
            case _Record(sort, key, value):
                store.put_record(Record(sort, key, bytes(value)))
            case _Link(link):
                store.put_link(link)
    if not is_whole:
        raise InvalidInput("The export lacks some lines. Nothing was imported; copy it again.")
    store.flush()


def _contents(store: Snapshot, advance: Callable[[int], object]) -> Iterator[Entry]:
    @lru_cache(1024)
    def sharing(sha256: str) -> set[str]:
        return {stored_event.event.id for stored_event in store.linking_to(sha256)}

    for stored_event, is_hidden, words in store.event_copies():
        linked = media.files_linked_by(stored_event.event)
        files = tuple(x for x in linked if stored_event.event.id in sharing(x))
        yield _Event(stored_event, is_hidden, words, files)
        advance(1)
    yield from (_Record(sort, key, msgspec.Raw(value)) for sort, key, value in store.records())
    yield from map(_Link, store.links())
