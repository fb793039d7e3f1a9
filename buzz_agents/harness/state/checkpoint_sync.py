"""Keep the ledger's checkpoint on the relay, and take over from one that another disk wrote."""

import asyncio
import logging
import math
import time
from functools import partial

from msgspec.structs import replace

from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.recovery import PreviousRun
from buzz_agents.harness.state.term import LeaseTerm
from buzz_core.batches import batched
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import BuzzError, Refused
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.agents import checkpoints
from buzz_core.protocol.agents.checkpoints import Checkpoint
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.chat.many_channels import PER_REQUEST
from buzz_core.protocol.kinds import Kind
from buzz_core.waiting import wait_for_event

log = logging.getLogger(__name__)

_GAP_SECONDS = 30
# A kill loses no answer, since the channels show those, but spend is known only from here.
# With a standby, a fresh checkpoint also leaves less to be judged by clocks that may differ.
_URGENT_GAP_SECONDS = 1
_CLOCK_GAP_SECONDS = 120
"""A relay admits clocks that are up to a minute from its own."""
_AFTER_THE_PROMPT_SECONDS = 0.1
_FLUSH_SECONDS = 5


class CheckpointSync:
    def __init__(
        self, *, client: LiveClient, ledger: Ledger, budget: Spend, term: LeaseTerm
    ) -> None:
        self._client = client
        self._ledger = ledger
        self._term = term
        self._has_budget = budget != Spend()
        self._previous_run: PreviousRun | None = None
        self._stored: Checkpoint | None = None
        self._dated = 0
        self._is_usable = True
        self._is_taking_over = False
        self._changed = asyncio.Event()
        self.left_open: list[Event] = []
        """The earlier run's open requests and their edits. Reading may begin after them."""

    async def restore(self) -> None:
        """Call before anything reads the ledger. One that wrote the checkpoint is left as it is."""
        try:
            fetch = partial(self._client.queries.current, checkpoints.of(self._client.me))
            if event := await self._client.retry(fetch, self._term.confirmed):
                self._dated = event.created_at
                self._stored = Checkpoint.decrypt(event, self._client.identity.keys)
        except Refused as refusal:
            self._is_usable = False
            log.warning("It runs without its checkpoint, on what this disk knows. %s", refusal)
            return
        if self._stored is None:
            if event:
                log.warning("Its checkpoint is damaged, so it runs on what this disk knows.")
            await self.flush()
        elif self._stored.writer != self._ledger.name:
            log.info("Taking over from its checkpoint on the relay")
            checkpoint = _with_floor_lowered(self._stored, self._term.waited_since)
            self.left_open = await self._fetch_with_edits(checkpoint.open)
            self._previous_run = await self._read_previous_run(checkpoint)
            self._ledger.take_over(checkpoint, self._previous_run.marked)
            self._is_taking_over = True

    def is_unhandled(self, request: AgentRequest) -> bool:
        """Return whether it still needs handling.

        If the earlier run handled it, that is recorded. Otherwise it gets that run's `prompted_at`.
        """
        if (previous_run := self._previous_run) is None:
            return True
        request.prompted_at = previous_run.prompted_at(request)
        if previous_run.has_handled(request) or any(
            map(request.is_answered_by, previous_run.dated_ahead)
        ):
            self._ledger.mark_handled([request.id])
            return False
        if request.prompted_at:
            request.prompted_at = min(request.prompted_at, previous_run.read_at)
        return True

    @property
    def dated_ahead(self) -> set[str]:
        """The earlier run's messages that are dated after this one's start."""
        return {each.id for each in self._previous_run.dated_ahead} if self._previous_run else set()

    async def run(self, caught_up: asyncio.Event) -> None:
        # Until the channels are read, only the old checkpoint and the earlier run say what is open.
        await caught_up.wait()
        self._is_taking_over = False
        self._ledger.on_change = self._changed.set
        self._term.on_standbys.append(self._changed.set)
        written_at = -math.inf
        has_failed = False
        while self._is_usable:
            self._changed.clear()
            fresh = self._ledger.checkpoint()
            old = self._stored
            wait = None
            if old is None or _has_changed(fresh, old):
                has_spent = self._has_budget and old and fresh.spend != old.spend
                is_urgent = (has_spent or self._term.standbys) and not has_failed
                gap = _URGENT_GAP_SECONDS if is_urgent else _GAP_SECONDS
                if (wait := written_at + gap - time.monotonic()) <= 0:
                    await self._client.state.online()
                    await self._term.confirmed()
                    await self.flush()
                    written_at = time.monotonic()
                    has_failed = self._stored is old
                    continue
            await wait_for_event(self._changed, wait)
            await asyncio.sleep(_AFTER_THE_PROMPT_SECONDS)

    async def flush(self) -> None:
        if not self._is_usable or self._is_taking_over:
            return
        if not self._term.is_confirmed:  # It could overwrite that of a harness that took over.
            log.warning("Could not store its checkpoint: its lease is not confirmed.")
            return
        checkpoint = self._ledger.checkpoint()
        try:
            template = checkpoint.encrypt(self._client.identity.keys).replacing(self._dated)
            self._dated = template.created_at or 0
            async with asyncio.timeout(_FLUSH_SECONDS):
                await self._client.publish(template)
            self._stored = checkpoint
        except (BuzzError, TimeoutError) as error:
            log.warning("Could not store its checkpoint: %s", str(error) or "no answer in time.")

    async def _fetch_with_edits(self, ids: list[str]) -> list[Event]:
        if not ids:
            return []
        fetch = partial(self._client.http.query, messages.by_id(*ids), messages.edits_of(ids))
        try:
            found = await self._client.retry(fetch, self._term.confirmed)
        except Refused as refusal:
            log.warning("Could not look for its open requests: %s", refusal)
            return []
        wanted = (
            x
            for x in found
            if x.id in ids or (x.kind == Kind.EDIT and reactions.target_of(x) in ids)
        )
        return sorted(wanted, key=lambda x: (x.id not in ids, tags.order_of(x)))

    async def _read_previous_run(self, checkpoint: Checkpoint) -> PreviousRun:
        client = self._client
        found: dict[str, list[Event]] = {}
        oldest = min([checkpoint.floor, *(each.created_at for each in self.left_open)])
        since = max(oldest - _CLOCK_GAP_SECONDS, 0)
        ids = [each.id for each in client.state.joined()]
        for some in batched(ids, PER_REQUEST):
            wanted = {id_: checkpoints.activity_since(client.me, id_, since) for id_ in some}
            try:
                fetch = partial(client.sync.pages.all, wanted)
                found |= await client.retry(fetch, self._term.confirmed)
            except Refused as refusal:
                log.warning("Could not look for its earlier answers: %s", refusal)
        return PreviousRun(checkpoint, found)


def _with_floor_lowered(checkpoint: Checkpoint, waited_since: int | None) -> Checkpoint:
    """A new agent's floor is its first start, which a fast clock puts after what it was asked."""
    if waited_since is None or len(checkpoint.handled) >= checkpoints.MAX_HANDLED:
        return checkpoint
    floor = max(waited_since, checkpoint.floor - _CLOCK_GAP_SECONDS)
    return replace(checkpoint, floor=min(floor, checkpoint.floor))


def _has_changed(fresh: Checkpoint, old: Checkpoint) -> bool:
    """Time that passes, and ids that fall below the floor with it, are not worth a write."""
    is_same = replace(fresh, at=old.at, floor=old.floor, handled=old.handled) == old
    return not (is_same and set(fresh.handled) <= set(old.handled))
