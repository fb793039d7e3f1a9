"""The relay behind its front doors: whom it admits, and the one way to write."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Keys
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol import presence, tags
from buzz_core.protocol.kinds import (
    BAN_COMMAND_KINDS,
    DELETE_KINDS,
    DM_COMMAND_KINDS,
    ROSTER_COMMAND_KINDS,
    WORKFLOW_COMMAND_KINDS,
    Kind,
)
from relay import effects, policy, refusal
from relay.background.job_timeouts import open_requests
from relay.background.timers import Timers
from relay.effects import bans, roster
from relay.effects.write_context import WriteContext
from relay.policy import envelope
from relay.read import visibility
from relay.read.hub import SubscriptionHub
from relay.read.presence import GONE, Presence
from relay.read.query_service import QueryService
from relay.refusal import BANNED, Refusal
from relay.state import (
    GLOBAL,
    ClusterSignal,
    Directory,
    Principal,
    StoredEvent,
    WriteOutcome,
    place_of,
)
from relay.store import Snapshot, Store, Transaction
from relay.workflows import commands as workflows
from relay.workflows.state import WorkflowUpdates
from relay.workflows.triggers import Triggers
from relay.write import event_context
from relay.write.cluster import ClusterWriter
from relay.write.writer import WriteJob, Writer, WriteResult, settled


class Community:
    def __init__(self, store: Store, keys: Keys, *, is_open: bool = False) -> None:
        """It is closed once it has a roster, unless `is_open`."""
        self.keys = keys
        self.feed = store.feed
        self.presence = Presence()
        self.on_roster_change: Callable[[], None] = lambda: None
        self.on_deletion: Callable[[], None] = lambda: None
        self.on_workflow_news: Callable[[WorkflowUpdates], None] = lambda _: None
        self.on_lost_track: list[Callable[[], None]] = []
        """Called when this process has missed more than it can be told."""
        self._is_open = is_open
        with store.snapshot() as snapshot:
            self.directory = snapshot.directory()
            self.triggers = Triggers(snapshot.workflows())
        self.hub = SubscriptionHub(self.directory)
        self.reading = QueryService(store, keys, self.directory, self.why_not_admitted)
        self._times = Timers(self.directory, partial(self._enqueue, keys.public))
        self._writer = self._writer_for(store)

    async def start(self, owner: str | None) -> None:
        await self._writer.start()
        if owner:
            await self.change(self.keys.public, partial(roster.crown, owner))

    async def catch_up(self) -> None:
        """Hear all that other processes have acknowledged, so that it can be read from this one."""
        await self._writer.catch_up()

    async def flush(self) -> None:
        """Wait until every write so far is answered."""
        await self._writer.flush()

    async def close(self) -> None:
        self._times.stop()
        await self._writer.close()
        self._times.stop()  # The last writes may have set more.
        self.reading.close()

    @property
    def is_closed(self) -> bool:
        return bool(self.directory.roster) and not self._is_open

    def admits(self, member: Principal) -> bool:
        return self.why_not_admitted(member) is None

    def why_not_admitted(self, member: Principal, store: Snapshot | None = None) -> Refusal | None:
        """`store` is a snapshot to ask in place of the directory, which may be behind it."""
        known = store or self.directory
        if any(known.is_banned(key) for key in member if key):
            return refusal.blocked(BANNED)
        listing = store.roster() if store else self.directory.roster
        listed = member.key in listing or member.vouched_by in listing
        if listed or not self.is_closed or member.key == self.keys.public:
            return None
        return refusal.restricted("not a relay member")

    def admit(self, login: Event, attestation: Attestation | None) -> Principal:
        """Let the signer of a verified login in, or refuse."""
        owner = attestation.owner if attestation and attestation.covers(login.created_at) else None
        member = Principal(login.pubkey, owner)
        if refused := self.why_not_admitted(member):
            raise refused
        if owner and member.key not in self.directory.owners:
            self.directory.owners[member.key] = owner
            self._enqueue(member.key, partial(roster.record_agent, owner), lambda _: None)
        return member

    def submit(
        self, event: Event, sender: str, size: int, answer: Callable[[WriteResult], None]
    ) -> None:
        """Take an event through policy, commit and fan-out. `answer` is called exactly once."""
        try:
            if self.directory.is_banned(sender):  # Its request may have begun before the ban.
                raise refusal.blocked(BANNED)
            envelope.check(event, sender, time.time())
            if envelope.is_signal(event):
                self._settle(answer, self._signal(event, size))
            else:
                self._enqueue(
                    event.pubkey, partial(_write, event, self.triggers), answer, event.id, size
                )
        except Refusal as refused:
            answer(refused)
        except InvalidInput as problem:
            answer(refusal.invalid(problem))

    async def change(self, actor: str, effect: Callable[[WriteContext], None]) -> WriteOutcome:
        """Commit a write that is not an event, such as an invite or an upload."""
        return await settled(partial(self._enqueue, actor, effect))

    def note_departure(self, key: str) -> bool:
        """Return whether that was the key's last socket here."""
        if was_last := self.presence.disconnected(key):
            self._writer.cluster_signal(ClusterSignal(presence={key: GONE}))
        return was_last

    def presence_snapshot(self, filters: Sequence[Filter]) -> list[bytes]:
        present = self.presence.of(key for wanted in filters for key in wanted.authors or ())
        entries = (presence.snapshot_entry(key, status) for key, status in present.items())
        return [entry.sign(self.keys).to_json() for entry in entries]

    def _writer_for(self, store: Store) -> Writer:
        if store.feed:
            return ClusterWriter(
                store,
                self.triggers,
                feed=store.feed,
                relay_key=self.keys.public,
                reading=self.reading,
                presence=self.presence,
                apply=self._apply,
                start_over=self._start_over,
            )
        with store.snapshot() as snapshot:
            everywhere = list(self.directory.channels)
            self._times.start_over(open_requests(everywhere, self.keys.public, snapshot))
        return Writer(store, self.triggers)

    def _signal(self, event: Event, size: int) -> WriteOutcome:
        if not envelope.check_signal(event, self.directory):
            return WriteOutcome()
        cluster_signal = ClusterSignal()
        if event.kind == Kind.PRESENCE:
            cluster_signal.presence = self.presence.announce(
                event.pubkey, presence.status_of(event)
            )
        readers = visibility.readers_of(event)
        channel = GLOBAL if readers else tags.channel_of(event) or GLOBAL
        cluster_signal.signals.append(StoredEvent(event, channel, readers=readers))
        self._writer.cluster_signal(cluster_signal, size)
        return WriteOutcome(deliveries=cluster_signal.signals)

    def _start_over(self, directory: Directory, open_jobs: list[Event]) -> None:
        vars(self.directory).update(vars(directory))
        self._times.start_over(open_jobs)
        for react in self.on_lost_track:
            react()

    def _enqueue(
        self,
        actor: str,
        effect: Callable[[WriteContext], None],
        answer: Callable[[WriteResult], None],
        event_id: str = "",
        size: int = 0,
    ) -> None:
        def write(transaction: Transaction) -> WriteOutcome:
            change = WriteContext(transaction, self.keys, actor, self._is_open)
            effect(change)
            if change.outcome.changes_directory:
                change.outcome.version = transaction.version()
            return change.outcome

        self._writer.submit(WriteJob(write, partial(self._settle, answer), event_id, size))

    def _settle(self, answer: Callable[[WriteResult], None], verdict: WriteResult) -> None:
        answer(verdict)
        if isinstance(verdict, WriteOutcome):
            self._apply(verdict)

    def _update_directory(self, verdict: WriteOutcome) -> None:
        """All but the channel, which must wait for its deliveries."""
        self.directory.owners.update(verdict.owners or ())
        self.directory.version = max(self.directory.version, verdict.version)
        if verdict.roster is not None:
            self.directory.roster = verdict.roster
        if verdict.bans is not None:
            self.directory.bans = verdict.bans
        if verdict.repo:
            self.directory.repos[place_of(verdict.repo.info.id)] = verdict.repo
        if verdict.erased_repo:
            self.directory.repos.pop(verdict.erased_repo, None)

    def _apply(self, verdict: WriteOutcome) -> None:
        self._update_directory(verdict)
        if verdict.roster is not None or verdict.bans is not None:
            self.on_roster_change()
        if verdict.workflows:
            self.on_workflow_news(verdict.workflows)
        changed = verdict.channel
        if verdict.needs_cleanup or any(x and x.deleted for x in (changed, verdict.repo)):
            self.on_deletion()
        before = self.directory.channels.get(changed.info.id) if changed else None
        # A channel's last words must be delivered while its members can still see it.
        if changed and not changed.deleted:
            self.directory.channels[changed.info.id] = changed
        for stored_event in verdict.deliveries:
            self.hub.deliver(stored_event)
            self._times.note(stored_event.event)
        if changed:
            self.directory.channels[changed.info.id] = changed
            self.hub.revoke_lost_access(before, changed, verdict.departed)
            self._times.watch(changed)


def _write(event: Event, triggers: Triggers, change: WriteContext) -> None:
    if event.kind in ROSTER_COMMAND_KINDS:
        roster.obey(event, change)
    elif event.kind in BAN_COMMAND_KINDS:
        bans.obey(event, change)
    elif change.store.has(event.id):
        is_command = event.kind in DM_COMMAND_KINDS
        change.outcome.message = "duplicate: already processed" if is_command else "duplicate:"
    else:
        known = event_context.gather(event, change.store)
        policy.check(known)
        if event.kind in WORKFLOW_COMMAND_KINDS:
            workflows.obey(known, change)
            return
        effects.apply(known, change)
        triggers.fire(known, change)
        if event.kind in DELETE_KINDS or event.kind == Kind.DELETE_CHANNEL:
            workflows.follow_deletion(known, change)
