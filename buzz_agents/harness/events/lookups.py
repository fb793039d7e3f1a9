"""Classify the events that need a query first: a relay's post, and an edit that adds a mention."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.events.classifier import (
    Classified,
    EditedMention,
    EventClassifier,
    UnverifiedPost,
)
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.verification.verifier import Verifier
from buzz_core.client.live_client import LiveClient
from buzz_core.protocol.chat import messages
from buzz_core.workflows.verification import VerificationError

log = logging.getLogger(__name__)

Handler = Callable[[Classified], None]


@dataclass(kw_only=True)
class EventLookups:
    client: LiveClient
    ledger: Ledger
    classifier: EventClassifier
    verifier: Verifier
    background_tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self._running: dict[str, asyncio.Task[object]] = {}
        self._one_at_a_time = asyncio.Lock()

    def start(self, pending: UnverifiedPost | EditedMention, *, then: Handler) -> None:
        event_id = pending.event.id
        if event_id in self._running:
            return
        if isinstance(pending, UnverifiedPost):
            task = self.background_tasks.spawn(self._verify(pending, then))
        else:
            task = self.background_tasks.spawn(self._fetch_edited(pending, then))
        self._running[event_id] = task
        task.add_done_callback(lambda _: self._running.pop(event_id))

    async def finish(self) -> None:
        """Wait until the events given so far are handled, or are in the ledger."""
        if self._running:
            await asyncio.wait(list(self._running.values()))

    async def _verify(self, post: UnverifiedPost, then: Handler) -> None:
        passes_gate = partial(self.classifier.passes_gate, post)
        try:
            async with self._one_at_a_time:
                signed = await self.verifier.verified(
                    post.conversation, post.event, post.origin, passes_gate
                )
        except VerificationError as why:
            log.info("Refused %s: %s", post.event.id, why)
            then(self.classifier.classify_unproven(post, why))
            self.ledger.mark_handled([post.event.id])
        else:
            then(self.classifier.classify_verified(post.conversation, signed))

    async def _fetch_edited(self, edit: EditedMention, then: Handler) -> None:
        wanted = (messages.by_id(edit.message_id), messages.edits_of([edit.message_id]))
        found = await self.client.retry(partial(self.client.http.query, *wanted))
        then(self.classifier.classify_edited(edit, found))
        if edit.message_id not in self.ledger:  # Else a new disk needs the edit to find it.
            self.ledger.mark_handled([edit.event.id])
