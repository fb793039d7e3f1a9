"""The drafts that my agents have sent me, until I save or discard each."""

from buzz_core.nostr import Event, Keys
from buzz_core.protocol import drafts
from buzz_core.protocol.drafts import AgentDraft


class PendingDrafts:
    def __init__(self, keys: Keys) -> None:
        self.waiting: dict[str, AgentDraft] = {}
        self._keys = keys
        self._settled: set[str] = set()

    def take(self, event: Event) -> bool:
        """Take in a stored draft, or my own settlement of one. Say whether it was news."""
        if event.pubkey == self._keys.public and (key := drafts.key_settled_by(event)):
            self._settled.add(key)
            return self.waiting.pop(key, None) is not None
        key = drafts.key_of_record(event)
        return (
            key is not None and self._is_new(key) and self.add(AgentDraft.open(event, self._keys))
        )

    def add(self, draft: AgentDraft | None) -> bool:
        """The first text under an id stands, so that a draft cannot change while it is read."""
        if draft is None or not self._is_new(draft.key):
            return False
        self.waiting[draft.key] = draft
        return True

    def _is_new(self, key: str) -> bool:
        return key not in self._settled and key not in self.waiting
