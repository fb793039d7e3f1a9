"""One write in progress. Whatever it stores is also audited and, once committed, delivered."""

from collections.abc import Collection

from buzz_core.nostr import Event, Keys, Template
from buzz_core.nostr.event import replacement_slot
from buzz_core.protocol import profiles
from buzz_core.protocol.kinds import Kind
from relay import visibility
from relay.audit import Action
from relay.state import GLOBAL, Filed, Outcome
from relay.store import Transaction


class Change:
    def __init__(
        self, store: Transaction, relay_keys: Keys, actor: str, is_open: bool = False
    ) -> None:
        self.is_open = is_open
        self.store = store
        self.actor = actor
        self.relay_key = relay_keys.public
        self.outcome = Outcome()
        self._relay_keys = relay_keys

    def audit(self, action: Action, subject: str, detail: str = "") -> None:
        self.store.audit(action, self.actor, subject, detail)

    def insert(self, filed: Filed, files: Collection[str] = ()) -> None:
        self.store.insert(filed, files)
        self.audit(Action.EVENT_CREATED, filed.event.id, filed.channel)

    def hide(self, event: Event) -> None:
        self.store.hide(event.id)
        self.audit(Action.EVENT_DELETED, event.id)

    def discard(self, event: Event) -> None:
        self.store.discard(event.id)
        self.audit(Action.EVENT_REPLACED, event.id)

    def sign(self, template: Template) -> Event:
        return template.sign(self._relay_keys)

    def own_record(self, kind: int, slot: str) -> Event | None:
        occupant = self.store.occupant(kind, self.relay_key, slot)
        return occupant.event if occupant else None

    def introduce(self) -> None:
        """So that every client has a name for the relay's posts."""
        if not self.own_record(Kind.PROFILE, ""):
            self.emit(profiles.describe("Buzz", "Posts for workflows and repositories", None))

    def emit(self, template: Template, channel: str = GLOBAL) -> None:
        """Sign an event as the relay. A record takes the place of its previous version."""
        event = template.sign(self._relay_keys)
        slot = replacement_slot(event)
        if slot is not None and (previous := self.own_record(event.kind, slot)):
            self.discard(previous)
            event = template.replacing(previous.created_at).sign(self._relay_keys)
        filed = Filed(event, channel, slot, visibility.readers_of(event))
        self.insert(filed)
        self.outcome.deliveries.append(filed)
