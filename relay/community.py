"""The relay's core: who is admitted, and the one write path."""

import time
from collections.abc import Callable
from functools import partial

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Keys
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol import tags
from buzz_core.protocol.chat import presence
from buzz_core.protocol.kinds import (
    DELETE_KINDS,
    DM_COMMAND_KINDS,
    MESSAGE_KINDS,
    WORKFLOW_COMMAND_KINDS,
    Kind,
)
from relay import effects, policy, refusal
from relay.due_reminders import DueReminders
from relay.effects import roster
from relay.member_records import MemberRecords, outdated_in
from relay.policy import envelope, moderation
from relay.read import visibility
from relay.read.hub import SubscriptionHub
from relay.read.live_summaries import LiveSummaries
from relay.read.presence import GONE, Presence
from relay.read.presence_reports import PresenceReports
from relay.read.query_service import QueryService
from relay.refusal import BANNED, Refusal
from relay.state import (
    GLOBAL,
    ClusterSignal,
    Directory,
    Principal,
    StoredEvent,
    WriteOutcome,
    repo_place,
)
from relay.store import Snapshot, Store, StoreFailure, Transaction
from relay.store.jobs import open_requests
from relay.timers import ExpiryTimers
from relay.workflow_state import WorkflowUpdates
from relay.workflows import commands as workflows
from relay.workflows.triggers import TriggerIndex
from relay.write import event_context
from relay.write.cluster import ClusterWriter
from relay.write.write_context import WriteContext
from relay.write.writer import StoreWriter, WriteJob, WriteResult, wait_for_result


class CommunityObserver:
    """A part that reacts to committed writes. It adds itself to `Community.observers`.

    Each method is called on the event loop, for this process's writes and for other processes'.
    """

    def on_admission_change(self) -> None:
        """The roster or the bans changed. `RelayServer` closes the sockets of former members."""

    def on_deletion(self) -> None:
        """Something was deleted that the disk still holds. `Eraser` removes it."""

    def on_workflow_updates(self, updates: WorkflowUpdates) -> None:
        """Workflows or their runs changed. `WorkflowEngine` schedules what comes next."""

    def on_access_change(self, outcome: WriteOutcome) -> None:
        """A huddle changed, or who may be in one. `HuddleRooms` tells or drops its peers."""

    def on_resync(self) -> None:
        """This process reloaded its state, and any of the calls above may have been missed."""


class Community:
    def __init__(self, store: Store, keys: Keys, *, is_open: bool = False) -> None:
        """A community with a roster admits only its members, unless `is_open`."""
        self.keys = keys
        self.feed = store.feed
        self.presence = Presence()
        self.observers: list[CommunityObserver] = []
        self._is_open = is_open
        with store.snapshot() as snapshot:
            self.former_keys = snapshot.relay_keys()[:-1]
            self.directory = snapshot.directory()
            self.triggers = TriggerIndex(snapshot.workflows())
        self.hub = SubscriptionHub(self.directory)
        self.presence_reports = PresenceReports(self.presence, self.hub, keys)
        self._member_records = MemberRecords(partial(self._enqueue, keys.public))
        self.queries = QueryService(
            store, keys, self.directory, self.why_not_admitted, self._member_records.before_reading
        )
        self._timers = ExpiryTimers(self.directory, partial(self._enqueue, keys.public))
        self._reminders = DueReminders(self.queries, self.hub)
        self._summaries = LiveSummaries(self.queries, self.hub)
        self.writer = self._writer_for(store)

    async def start(self, owner: str | None) -> None:
        await self.writer.start()
        if owner:
            await self.commit(self.keys.public, partial(roster.set_owner, owner))

    async def close(self) -> None:
        self._timers.stop()
        self._member_records.stop()
        await self.writer.close()
        self._timers.stop()  # The last writes may have set more.
        self._member_records.stop()
        self._reminders.stop()
        self.presence_reports.stop()
        await self._summaries.stop()
        self.queries.close()

    @property
    def is_closed(self) -> bool:
        return bool(self.directory.roster) and not self._is_open

    def why_not_admitted(
        self, principal: Principal, store: Snapshot | None = None
    ) -> Refusal | None:
        """`store` is a snapshot to ask in place of the directory, which may be behind it."""
        source = store or self.directory
        if any(source.is_banned(key) for key in principal if key):
            return refusal.blocked(BANNED)
        members = store.roster() if store else self.directory.roster
        listed = principal.key in members or principal.attested_owner in members
        if listed or not self.is_closed or principal.key == self.keys.public:
            return None
        return refusal.restricted("not a relay member")

    def admit(self, login: Event, attestation: Attestation | None) -> Principal:
        """Return who signed a verified login, or raise a refusal if they are not admitted."""
        owner = attestation.owner if attestation and attestation.covers(login.created_at) else None
        principal = Principal(login.pubkey, owner)
        if refused := self.why_not_admitted(principal):
            raise refused
        if owner and principal.key not in self.directory.owners:
            self.directory.owners[principal.key] = owner
            self._enqueue(principal.key, partial(roster.record_agent, owner), lambda _: None)
        return principal

    def submit(
        self, event: Event, sender: str, size: int, answer: Callable[[WriteResult], None]
    ) -> None:
        """Take an event through policy, commit and fan-out. `answer` is called exactly once."""
        try:
            if self.directory.is_banned(sender):  # Its request may have begun before the ban.
                raise refusal.blocked(BANNED)
            envelope.check(event, sender, time.time())
            timeout = self.directory.restrictions and moderation.timeout_of(sender, self.directory)
            if timeout and moderation.is_stopped_by_a_timeout(event):
                raise timeout
            if envelope.is_unstored_ephemeral(event):
                self._answer_and_apply(answer, self._broadcast_ephemeral(event, size))
            else:
                effect = partial(_write_event, event, self.triggers)
                self._enqueue(event.pubkey, effect, answer, event.id, size)
        except Refusal as refused:
            answer(refused)
        except InvalidInput as problem:
            answer(refusal.invalid(problem))

    async def commit(self, actor: str, effect: Callable[[WriteContext], None]) -> WriteOutcome:
        """Commit a write that is not an event, such as an invite or an upload."""
        return await wait_for_result(partial(self._enqueue, actor, effect))

    def socket_closed(self, key: str) -> bool:
        """Note that a socket closed. Return whether it was the key's last in this process."""
        if was_last := self.presence.disconnected(key):
            self.writer.broadcast(ClusterSignal(presence={key: GONE}))
        return was_last

    def _writer_for(self, store: Store) -> StoreWriter:
        if store.feed:
            return ClusterWriter(
                store,
                self.triggers.learn,
                feed=store.feed,
                queries=self.queries,
                presence=self.presence,
                apply=self._apply,
                reload=self._reload,
            )
        with store.snapshot() as snapshot:
            everywhere = list(self.directory.channels)
            self._timers.reload_state(open_requests(everywhere, self.keys.public, snapshot))
            self._reminders.reload_state(snapshot.outside_channels(Kind.PRIVATE_REMINDER))
            self._member_records.reload_state(outdated_in(snapshot, self.directory))
        return StoreWriter(store, self.triggers.learn)

    def _broadcast_ephemeral(self, event: Event, size: int) -> WriteOutcome:
        if not envelope.check_ephemeral(event, self.directory):
            return WriteOutcome()
        signal = ClusterSignal()
        if event.kind == Kind.PRESENCE:
            status = presence.status_of(event)
            signal.can_wait = self.presence.latest(event.pubkey)[0] is status
            signal.presence = self.presence.announce(event.pubkey, status)
            signal.announced_at = self.presence.announced_here_at([event.pubkey])
        readers = visibility.readers_of(event)
        channel = GLOBAL if readers else tags.channel_of(event) or GLOBAL
        signal.events.append(StoredEvent(event, channel, readers=readers))
        self.writer.broadcast(signal, size)
        return WriteOutcome(deliveries=signal.events)

    def _reload(self, store: Snapshot) -> Callable[[], None]:
        if store.is_another_key_current(self.keys.public):
            raise StoreFailure("the relay's key has been replaced, so restart this process")
        self.triggers.reload_state(store.workflows())
        directory = store.directory()
        open_jobs = open_requests(list(directory.channels), self.keys.public, store)
        reminders = store.outside_channels(Kind.PRIVATE_REMINDER)
        outdated = outdated_in(store, directory)
        return partial(self._install_state, directory, open_jobs, reminders, outdated)

    def _install_state(
        self,
        directory: Directory,
        open_jobs: list[Event],
        reminders: list[Event],
        outdated: list[str],
    ) -> None:
        vars(self.directory).update(vars(directory))
        self._timers.reload_state(open_jobs)
        self._reminders.reload_state(reminders)
        self._member_records.reload_state(outdated)
        for observer in self.observers:
            observer.on_resync()

    def _enqueue(
        self,
        actor: str,
        effect: Callable[[WriteContext], None],
        answer: Callable[[WriteResult], None],
        event_id: str = "",
        size: int = 0,
    ) -> None:
        def run(transaction: Transaction) -> WriteOutcome:
            write = WriteContext(transaction, self.keys, actor, self._is_open)
            effect(write)
            if not _only_delivers(write.outcome) and write.outcome.changes_directory:
                write.outcome.version = transaction.version()
            return write.outcome

        self.writer.submit(WriteJob(run, partial(self._answer_and_apply, answer), event_id, size))

    def _answer_and_apply(self, answer: Callable[[WriteResult], None], result: WriteResult) -> None:
        answer(result)
        if isinstance(result, WriteOutcome):
            self._apply(result)

    def _update_directory(self, outcome: WriteOutcome) -> None:
        """Update everything but the channel, which `_apply` does around the deliveries."""
        self.directory.owners.update(outcome.owners or ())
        self.directory.version = max(self.directory.version, outcome.version)
        if outcome.roster is not None:
            self.directory.roster = outcome.roster
        if outcome.bans is not None:
            self.directory.bans = outcome.bans
        if outcome.restriction:
            self.directory.restrictions[outcome.restriction.pubkey] = outcome.restriction
            self._timers.watch_ban(outcome.restriction.pubkey)
        if outcome.huddle and outcome.huddle.ended:
            self.directory.huddles.pop(outcome.huddle.room, None)
        elif outcome.huddle:
            self.directory.huddles[outcome.huddle.room] = outcome.huddle
        if outcome.icon is not None:
            self.directory.icon = outcome.icon
        if outcome.repo:
            self.directory.repos[repo_place(outcome.repo.info.id)] = outcome.repo
        if outcome.erased_repo:
            self.directory.repos.pop(outcome.erased_repo, None)

    def _may_shut_anyone_out(self, outcome: WriteOutcome) -> bool:
        """A write that makes the roster longer removes nobody, unless it closes the relay."""
        before, after = self.directory.roster, outcome.roster
        return outcome.bans is not None or (after is not None and not 0 < len(before) < len(after))

    def _notify_observers(self, outcome: WriteOutcome, may_shut_out: bool) -> None:
        channel, repo = outcome.channel, outcome.repo
        has_deleted = (channel and channel.deleted) or (repo and repo.deleted)
        for observer in self.observers:
            if may_shut_out:
                observer.on_admission_change()
            if outcome.workflows:
                observer.on_workflow_updates(outcome.workflows)
            if outcome.needs_cleanup or has_deleted:
                observer.on_deletion()

    def _deliver(self, outcome: WriteOutcome) -> None:
        for stored_event in outcome.deliveries:
            self.hub.deliver(stored_event)
            self._summaries.on_event(stored_event)
            if stored_event.event.kind not in MESSAGE_KINDS:
                self._timers.on_event(stored_event.event)
                self._member_records.on_event(stored_event)
                if stored_event.event.kind == Kind.PRIVATE_REMINDER:
                    self._reminders.watch(stored_event.event)

    def _apply(self, outcome: WriteOutcome) -> None:
        if _only_delivers(outcome):
            self._deliver(outcome)
            return
        may_shut_out = self._may_shut_anyone_out(outcome)
        self._update_directory(outcome)
        self._notify_observers(outcome, may_shut_out)
        changed = outcome.channel
        before = self.directory.channels.get(changed.info.id) if changed else None
        # A deleted channel's last events must be delivered while its members can still see it.
        if changed and not changed.deleted:
            self.directory.channels[changed.info.id] = changed
        self._deliver(outcome)
        if changed:
            self.directory.channels[changed.info.id] = changed
            self.hub.revoke_lost_access(before, changed, outcome.departed)
            self._timers.watch(changed)
        for room in outcome.rooms:
            before = self.directory.channel(room.info.id)
            self.directory.channels[room.info.id] = room
            self.hub.revoke_lost_access(before, room, None)
            self._timers.watch(room)
        if outcome.huddle or outcome.restriction or outcome.changes_directory:
            for observer in self.observers:
                observer.on_access_change(outcome)


def _only_delivers(outcome: WriteOutcome) -> bool:
    """Most writes change nothing that is kept in memory."""
    return outcome == WriteOutcome(deliveries=outcome.deliveries)


def _write_event(event: Event, triggers: TriggerIndex, write: WriteContext) -> None:
    """The write path of every stored event: gather its context, check policy, apply effects."""
    if command := effects.COMMANDS.get(event.kind):
        command(event, write)
    elif write.store.has(event.id):
        is_command = event.kind in DM_COMMAND_KINDS
        write.outcome.message = "duplicate: already processed" if is_command else "duplicate:"
    else:
        context = event_context.gather(event, write.store)
        if event_context.deletes_nothing(context, write.store):  # NIP-09 allows it.
            return
        policy.check(context)
        if event.kind in WORKFLOW_COMMAND_KINDS:
            workflows.handle_command(context, write)
            return
        effects.apply(context, write)
        triggers.fire(context, write)
        if event.kind in DELETE_KINDS or event.kind == Kind.DELETE_CHANNEL:
            workflows.after_deletion(context, write)
