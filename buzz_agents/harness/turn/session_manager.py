"""Each conversation's session: open or resume it, steer it, replace it, and erase it."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from buzz_agents.harness.acp import opening
from buzz_agents.harness.acp.failures import Crash, ProviderLimit, RuntimeFailure
from buzz_agents.harness.acp.pool import RuntimePool, Slot
from buzz_agents.harness.acp.runtime import Runtime
from buzz_agents.harness.acp.session import AcpSession
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output.observer import Observer
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.sandboxing.sandbox import Sandbox
from buzz_agents.harness.scheduling.request import AgentRequest, ConversationKey, conversation_of
from buzz_agents.harness.state.ledger import ENDED, Ledger, SessionTotals
from buzz_agents.harness.turn.prompt import PromptBuilder
from buzz_agents.harness.turn.session_state import state_of
from buzz_agents.sandbox import agent_files
from buzz_core.client.live_client import LiveClient
from buzz_core.protocol.agents.sessions import OptionKind, SessionState

log = logging.getLogger(__name__)

_MAX_SESSION_BYTES = 2**30
_FULL = ("max_tokens", "max_turn_requests")


@dataclass(kw_only=True)
class SessionManager:
    config: HarnessConfig
    client: LiveClient
    ledger: Ledger
    pool: RuntimePool
    publisher: Publisher
    observer: Observer

    def __post_init__(self) -> None:
        self._replaced: dict[ConversationKey, tuple[str, SessionTotals]] = {}
        """Kept until the new session has worked, since the provider may have been at fault."""
        self._to_erase: defaultdict[ConversationKey, list[str]] = defaultdict(list)

    async def open(
        self, key: ConversationKey, slot: Slot, watch: Callable[[bool, object], None]
    ) -> tuple[Runtime, AcpSession]:
        """Return the conversation's session, which is resumed or started if it is not running."""
        async with slot.lock:
            slot.opening = key
            try:
                runtime, sandbox = await self.pool.runtime_in(slot, key, watch)
                if key not in slot.sessions:
                    slot.sessions[key] = await self._open(key, runtime, sandbox)
                    self._announce(key, slot.sessions[key])
            finally:
                slot.opening = None
        return runtime, slot.sessions[key]

    async def _open(self, key: ConversationKey, runtime: Runtime, sandbox: Sandbox) -> AcpSession:
        conversation = self.client.state.conversations.get(key.channel)
        channel = conversation.channel if conversation else None
        canvas = None
        if channel and not channel.participants:
            canvas = await self.publisher.retry(partial(self.client.queries.canvas, channel.id))
        builder = PromptBuilder(self.config, self.client.state.people)
        folder = sandbox.purpose.folder(self.config)
        prompt = builder.system(channel, canvas, folder, is_task=key.task is not None)
        earlier = self.ledger.session_of(key)
        record = self.ledger.channel(key.channel)
        to_resume = None if earlier == ENDED else earlier
        totals = record.totals.get(earlier or "")
        session = await opening.open_session(
            runtime, self.config, sandbox, prompt, to_resume, totals
        )
        session.has_lost_context = bool(earlier) and not session.is_resumed
        choices = self.ledger.choices_in(key)
        for kind in (each for each in OptionKind if each in choices):
            try:
                await opening.choose(runtime, session, kind, choices[kind])
            except Crash:
                raise
            except RuntimeFailure as failure:  # As after a change of runtime, or of model.
                log.warning("Dropped its owner's choice: %s", failure)
                session.dropped_choice = str(failure)
                self.ledger.save_choice(key, kind, "")
        session.on_change = partial(self._announce, key, session)
        return session

    # The owner looks at a session, or steers it.

    async def state(self, key: ConversationKey, *, may_start: bool) -> SessionState | None:
        session = self.pool.session_of(key)
        if session is None and may_start:
            _, session = await self._open_outside_a_turn(key)
        if session and may_start:
            await session.wait_for_commands()
        return state_of(session, self.config.permissions) if session else None

    async def choose(self, key: ConversationKey, kind: OptionKind, value: str) -> SessionState:
        runtime, session = await self._open_outside_a_turn(key)
        await opening.choose(runtime, session, kind, value)
        # A mode that asks less is not kept, so no later session gets it unnoticed.
        is_kept = kind is not OptionKind.MODE or session.is_planning
        self.ledger.save_choice(key, kind, value if is_kept else "")
        # The channel's others are resumed with the choice.
        self.pool.drop_sessions(lambda other: other != key and key.includes(other))
        return state_of(session, self.config.permissions)

    def is_held_to_planning(self, key: ConversationKey, session: AcpSession) -> bool:
        """Whether the owner, and not the model, has put it in plan mode."""
        return session.is_planning and OptionKind.MODE in self.ledger.choices_in(key)

    async def _open_outside_a_turn(self, key: ConversationKey) -> tuple[Runtime, AcpSession]:
        slot = self.pool.slot_for(key)
        if slot.runtime and slot.runtime.is_alive and key in slot.sessions:
            return slot.runtime, slot.sessions[key]
        return await self.open(key, slot, lambda is_incoming, message: None)

    def _announce(self, key: ConversationKey, session: AcpSession) -> None:
        if key.channel in self.client.state.conversations and not key.guests:
            get_state = partial(state_of, session, self.config.permissions)
            self.observer.session_state(key.channel, key.thread, get_state)

    # A turn has ended.

    def prompt_succeeded(self, key: ConversationKey, session: AcpSession, stop_reason: str) -> None:
        session.turns += 1
        if stop_reason in _FULL or session.turns == self.config.settings.max_turns_per_session:
            self.end(key)
        else:
            self.ledger.save_session(key, session.id, session.meter.booked)
        was_planning = OptionKind.MODE in self.ledger.choices_in(key)
        if was_planning and not (session.is_planning or key.guests):  # Its plan has been approved.
            self.ledger.save_choice(key, OptionKind.MODE, "")
        self._announce(key, session)

    def save_totals(self, key: ConversationKey, session: AcpSession) -> None:
        if self.ledger.session_of(key) == session.id:
            self.ledger.save_session(key, session.id, session.meter.booked)

    def replace(self, key: ConversationKey, session: AcpSession) -> None:
        """The caller tells the thread."""
        self._replaced[key] = (session.id, session.meter.booked)
        self.pool.drop_session(key)
        self.ledger.save_session(key, None)

    def forget_replaced(self, key: ConversationKey) -> None:
        self._replaced.pop(key, None)

    def first_turn_failed(
        self, key: ConversationKey, session: AcpSession, error: BaseException
    ) -> None:
        """If a new session fails too, the one that it replaced was not at fault, and comes back."""
        is_like_the_old = isinstance(error, RuntimeFailure) and not isinstance(error, ProviderLimit)
        if is_like_the_old and (replaced := self._replaced.pop(key, None)):
            self.pool.drop_session(key)
            self.ledger.save_session(key, *replaced)
        elif not session.turns:  # Ending the turn's processes may have ended its MCP servers.
            self.pool.drop_session(key)

    def rotate(self, place: ConversationKey) -> None:
        self._replaced = {key: x for key, x in self._replaced.items() if not place.includes(key)}
        self.pool.drop_sessions(place.includes)
        self.ledger.forget_sessions(place)

    def erase(self, request: AgentRequest) -> None:
        """Delete the built-in runtime's saved sessions that were prompted with a request.

        Other runtimes keep theirs in forms of their own, which this cannot edit.
        """
        if request.prompted_at:
            key = conversation_of(request)
            self._delete_saved(key, request.id)
            if self.pool.is_lent_to(key):  # The runtime saves again when its turn ends.
                self._to_erase[key].append(request.id)

    def turn_ended(self, key: ConversationKey) -> None:
        for event_id in self._to_erase.pop(key, ()):
            self._delete_saved(key, event_id)

    def _delete_saved(self, key: ConversationKey, event_id: str) -> None:
        """By content, since the ledger does not know a session whose first turn was cut short."""
        for path in self.config.sessions_folder(key.guests).glob("*.json"):
            try:
                saved = agent_files.read(path.parent, path.name, _MAX_SESSION_BYTES)
                if saved and event_id.encode() in saved.data:
                    path.unlink()
                    self.end(key)
            except OSError as error:
                log.warning("Could not erase a deleted request from %s: %s", path, error.strerror)

    def end(self, key: ConversationKey) -> None:
        """The next request is told that its session is new."""
        self._replaced.pop(key, None)
        self.pool.drop_session(key)
        self.ledger.save_session(key, ENDED)
