"""One write in progress. Whatever it stores is also audited and, once committed, delivered."""

import uuid
from collections.abc import Collection
from itertools import islice

from buzz_core.nostr import Event, Keys, Template
from buzz_core.nostr.event import replacement_slot
from buzz_core.protocol.chat import media
from buzz_core.protocol.kinds import UNERASED_KINDS, Kind
from buzz_core.protocol.people import profiles
from relay.audit import AuditAction
from relay.read import visibility
from relay.state import GLOBAL, ChannelState, RepoState, StoredEvent, WriteOutcome
from relay.store import Transaction
from relay.store.tombstones import tombstone_of


class WriteContext:
    def __init__(self, store: Transaction, keys: Keys, actor: str, is_open: bool = False) -> None:
        self.is_open = is_open
        self.store = store
        self.actor = actor
        self.relay_key = keys.public
        self.outcome = WriteOutcome()
        self._relay_keys = keys

    def put_state(self, state: ChannelState | RepoState) -> None:
        if isinstance(state, RepoState):
            self.store.put_repo(state)
            self.outcome.repo = state
        else:
            self.store.put_channel(state)
            self.outcome.channel = state

    def audit(self, action: AuditAction, subject: str, detail: str = "") -> None:
        self.store.audit(action, self.actor, subject, detail)

    def insert(self, stored_event: StoredEvent, files: Collection[str] = ()) -> None:
        self.store.events.insert(stored_event, files)
        self.audit(AuditAction.EVENT_CREATED, stored_event.event.id, stored_event.channel)

    def delete(self, event: Event) -> None:
        """Hide an event, and leave only its tombstone."""
        if event.kind not in UNERASED_KINDS:
            self.overwrite(event)
        elif event.kind == Kind.REACTION:  # It may be the last to show a custom emoji.
            self._release_files(event)
        self.store.events.hide(event.id)
        self.audit(AuditAction.EVENT_DELETED, event.id)

    def overwrite(self, event: Event) -> None:
        self._release_files(event)
        self.store.events.overwrite(event, tombstone_of(event))
        self.request_cleanup()

    def erase(self, event: Event) -> None:
        """Remove an event of a deleted channel or repository, and leave nothing."""
        self._release_files(event)
        self.store.events.discard(event)
        self.audit(AuditAction.EVENT_ERASED, event.id)
        self.request_cleanup()

    def supersede(self, previous: Event, new: Event) -> None:
        """Discard a record's previous version, and the files that only that version shared."""
        if linked := media.files_linked_by(previous):
            for sha256 in linked - media.files_linked_by(new):
                # An imported event's links are not indexed, so a file with none may be in use.
                if self._some_links_to(sha256) == {previous.id}:
                    self._drop_file(sha256)
        self.discard(previous)

    def discard(self, event: Event) -> None:
        self.store.events.discard(event)
        self.audit(AuditAction.EVENT_REPLACED, event.id)

    def request_cleanup(self) -> None:
        if not self.outcome.needs_cleanup:
            self.outcome.needs_cleanup = True
            self.store.put_cleanup_token(uuid.uuid4().hex)

    def sign(self, template: Template) -> Event:
        return template.sign(self._relay_keys)

    def relay_record(self, kind: int, slot: str) -> Event | None:
        event_in_slot = self.store.event_in_slot(kind, self.relay_key, slot)
        return event_in_slot.event if event_in_slot else None

    def ensure_relay_profile(self) -> None:
        """Publish a profile for the relay's key, so that clients have a name for its posts."""
        if not self.relay_record(Kind.PROFILE, ""):
            self.emit(
                profiles.describe("Buzz", "Posts for workflows, repositories and moderators", None)
            )

    def emit(self, template: Template, channel: str = GLOBAL, *, is_restated: bool = False) -> None:
        """Sign an event as the relay. A record takes the place of its previous version."""
        event = template.sign(self._relay_keys)
        slot = replacement_slot(event)
        if slot is not None and (previous := self.relay_record(event.kind, slot)):
            self.discard(previous)
            event = template.replacing(previous.created_at).sign(self._relay_keys)
        readers = visibility.readers_of(event)
        stored_event = StoredEvent(event, channel, slot, readers, is_restated=is_restated)
        self.insert(stored_event)
        self.outcome.deliveries.append(stored_event)

    def _release_files(self, event: Event) -> None:
        """Drop the files that only this event shares.

        A link to a file that the author could not read does not share it.
        """
        for sha256 in media.files_linked_by(event):
            links = self._some_links_to(sha256)
            blob = self.store.blob(sha256)
            if blob and (links == {event.id} or (not links and event.pubkey in blob.uploaders)):
                self._drop_file(sha256)

    def _some_links_to(self, sha256: str) -> set[str]:
        """Return the ids of at most two events that share a file."""
        return {each.event.id for each in islice(self.store.linking_to(sha256), 2)}

    def _drop_file(self, sha256: str) -> None:
        self.store.drop_blob(sha256)
        self.audit(AuditAction.MEDIA_ERASED, sha256)
        self.request_cleanup()
