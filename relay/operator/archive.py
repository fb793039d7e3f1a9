"""Signed history as JSON Lines: a header, every event in order, then the state beside them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Keys, Template
from buzz_core.nostr.event import HexId, is_ephemeral
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.system import SystemEventType, SystemLine
from buzz_core.protocol.kinds import RELAY_ONLY_KINDS, Kind
from buzz_core.protocol.people import member_changes, members, roster
from buzz_core.protocol.people.moderation import LogEntry, Report, Restriction
from relay import limits, policy
from relay.audit import AuditAction
from relay.effects import content
from relay.huddle_state import Huddle
from relay.operator.replica import entries_of
from relay.state import ChannelState
from relay.store import Snapshot, Transaction
from relay.store.tombstones import is_tombstone
from relay.workflows import export
from relay.write import event_context
from relay.write.write_context import WriteContext

FORMAT = 2
_RECORDS = (
    *(Kind.CHANNEL, Kind.ADMINS, Kind.MEMBERS, Kind.ROSTER, Kind.HIDDEN_DMS),
    *(Kind.WORKFLOW_RUN, Kind.WORKFLOW_GATE, Kind.REPO_REFS, *member_changes.KINDS),
)
_MAX_LINE_BYTES = 128 * limits.MIB  # An unfinished run may hold the answers to fifty calls.

Progress = Callable[[int], object]


class _Version(msgspec.Struct):
    format: int


class ExportHeader(_Version):
    relay: HexId
    events: int
    owners: dict[HexId, HexId] = msgspec.field(default_factory=dict)
    """Each agent's owner. A relay learns these from logins, which it does not store."""
    states: int = 0
    """How many lines follow the events: one for each workflow, and each unfinished run."""
    whole: bool = False
    """Whether the lines are an exact copy of the store instead."""
    bans: frozenset[HexId] = frozenset()
    records: int = 0
    """How many lines follow the states: one for each restriction, report, log entry and huddle."""
    icon: str = ""
    former_keys: list[HexId] = []
    """Other keys that signed the relay's posts."""


class _RecordLine(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    restriction: Restriction | None = None
    report: Report | None = None
    log_entry: LogEntry | None = None
    huddle: Huddle | None = None


def write(store: Snapshot, relay_key: str, file: BinaryIO, advance: Progress) -> None:
    states = export.states(store)
    records = [
        *(_RecordLine(restriction=each) for each in store.restrictions()),
        *(_RecordLine(report=each) for each in store.reports()),
        *(_RecordLine(log_entry=each) for each in store.moderation_log()),
        *(_RecordLine(huddle=each) for each in store.huddles()),
    ]
    counts = (store.size(), store.owners(), len(states))
    header = ExportHeader(
        FORMAT,
        relay_key,
        *counts,
        bans=store.bans(),
        records=len(records),
        icon=store.icon(),
        former_keys=store.posting_keys(),
    )
    file.write(msgspec.json.encode(header) + b"\n")
    for row in store.rows():
        file.write(row.json + b"\n")
        advance(1)
    file.writelines(state + b"\n" for state in states)
    file.writelines(msgspec.json.encode(line) + b"\n" for line in records)


def write_whole(store: Snapshot, relay_key: str, file: BinaryIO, advance: Progress) -> None:
    header = ExportHeader(FORMAT, relay_key, store.size(), whole=True)
    for line in chain([header], entries_of(store, advance)):
        file.write(msgspec.json.encode(line) + b"\n")


def lines_of(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_BYTES), b""), 1):
        if len(line) >= _MAX_LINE_BYTES:
            raise InvalidInput(f"Line {number} is over 128 MiB, so this is not an export.")
        if line := line.removeprefix(b"\xef\xbb\xbf").strip():
            yield number, line


def read_header(lines: Iterator[tuple[int, bytes]]) -> ExportHeader:
    _, line = next(lines, (0, b""))
    try:
        if (version := msgspec.json.decode(line, type=_Version).format) > FORMAT:
            raise InvalidInput(f"The export has format {version}. Upgrade buzz-tui to read it.")
        return msgspec.json.decode(line, type=ExportHeader)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as problem:
        raise InvalidInput(
            f"The first line is not an export's header ({problem}). "
            "Use a UTF-8 file written by `buzz-relay export`."
        ) from None


def restore(
    header: ExportHeader,
    lines: Iterable[tuple[int, bytes]],
    store: Transaction,
    keys: Keys,
    advance: Progress,
) -> None:
    """Replay history without its policy, which was applied when each event was first accepted."""
    count = 0
    importer = export.WorkflowImporter(WriteContext(store, keys, keys.public))
    tombstones = []
    total = header.events + header.states + header.records
    _restore_header(header, store, keys)
    for count, (number, line) in enumerate(lines, 1):
        try:
            if header.events < count <= header.events + header.states:
                importer.restore(line)
            elif header.events < count <= total:
                _restore_record(line, store)
            else:
                event = _verified(line, header.relay, keys)
                _restore_event(event, store, keys, importer)
                if is_tombstone(event):
                    tombstones.append(event.id)
                advance(1)
        except InvalidInput as problem:
            raise InvalidInput(f"Line {number}: {problem}. Nothing was imported.") from None
    if count != total:
        raise InvalidInput(
            f"The export should hold {total} entries, and holds {count}. "
            "Nothing was imported; copy the file again."
        )
    # A tombstone is unsigned, so it must not be served even if its deletion is missing.
    for id_ in tombstones:
        if stored_event := store.event(id_):
            WriteContext(store, keys, keys.public).delete(stored_event.event)


def _restore_header(header: ExportHeader, store: Transaction, keys: Keys) -> None:
    """It comes before the events, since an owner may have deleted their agent's records."""
    for agent, owner in header.owners.items():
        store.put_owner(agent, owner)
        store.audit(AuditAction.OWNER_RECORDED, agent, owner, "")
    store.put_imported_keys(sorted({*header.former_keys, header.relay}))
    store.put_icon(header.icon)
    store.put_bans(header.bans)
    for key in sorted(header.bans):
        store.audit(AuditAction.BANNED, keys.public, key, "")


def _restore_record(text: bytes, store: Transaction) -> None:
    if not (line := json_text.decode_or_none(text, _RecordLine)):
        raise InvalidInput("it is not a restriction, a report, a log entry or a huddle")
    if line.restriction:
        store.put_restriction(line.restriction)
    if line.report:
        store.put_report(line.report)
    if line.log_entry:
        store.put_log_entry(line.log_entry)
    if line.huddle:
        store.put_huddle(line.huddle)


def _verified(line: bytes, old_relay: str, keys: Keys) -> Event:
    event = Event.from_json(line)
    if is_tombstone(event):
        return event
    if not event.is_authentic():
        raise InvalidInput("the event's signature does not match it")
    if event.kind not in RELAY_ONLY_KINDS and event.kind != Kind.APPROVAL_REQUESTED:
        if event.kind not in policy.RULES or is_ephemeral(event.kind):
            raise InvalidInput(f"a relay does not store kind {event.kind}")
        return event
    if event.kind not in _RECORDS:
        return event  # A line of history keeps its id, since others may refer to it.
    if event.pubkey != old_relay:
        raise InvalidInput("the record was not signed by the relay that wrote the export")
    return Template(event.kind, event.content, event.tags, event.created_at).sign(keys)


def _restore_event(
    event: Event, store: Transaction, keys: Keys, importer: export.WorkflowImporter
) -> None:
    if store.has(event.id):
        raise InvalidInput("the event is in the file twice")
    context = event_context.gather(event, store)
    if event.kind in (Kind.REACTION, Kind.DELETE) and context.target is None:
        return  # Its target was a record since replaced, so nothing says who may see it.
    if not importer.place(context):
        return
    content.store(context, WriteContext(store, keys, event.pubkey), files=())
    if is_tombstone(event):
        return
    if context.proposed_permissions:
        store.put_repo(context.proposed_permissions.repo)
    elif event.kind == Kind.DELETE and context.permissions and context.target:
        store.put_repo(
            replace(context.permissions.repo, deleted=context.target.event.kind == Kind.REPO)
        )
    else:
        _restore_channel(context, store)


def _restore_channel(context: event_context.EventContext, store: Transaction) -> None:
    event = context.event
    state = context.channel or ChannelState(Channel(context.channel_id, ""), {})
    line = SystemLine.parse(event) if event.kind == Kind.SYSTEM else None
    if event.kind == Kind.CHANNEL:
        store.put_channel(replace(state, info=Channel.parse(event), last_active=event.created_at))
    elif event.kind == Kind.MEMBERS:
        store.put_channel(replace(state, members=members.parse(event)))
    elif event.kind == Kind.ROSTER:
        store.put_roster(roster.parse(event))
    elif event.kind in member_changes.KINDS:
        store.change_member(member_changes.MemberChange.parse(event))
    elif line and line.report.type is SystemEventType.CHANNEL_DELETED:
        store.put_channel(replace(state, deleted=True))
    elif state.info.ttl:
        store.put_channel(replace(state, last_active=max(state.last_active, event.created_at)))
