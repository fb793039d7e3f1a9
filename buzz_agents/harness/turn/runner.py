"""Run one turn on a runtime: prepare a session and a prompt, send it, and record what it used."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from buzz_agents.harness.acp import failures
from buzz_agents.harness.acp.failures import CutShort, ProviderLimit
from buzz_agents.harness.acp.pool import RuntimePool, Slot
from buzz_agents.harness.acp.runtime import Runtime
from buzz_agents.harness.acp.sessions import AcpSession
from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_agents.harness.acp.transcript import Transcript
from buzz_agents.harness.approvals.broker import ApprovalBroker
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output.observer import Observer, iso_now
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.commands import ScheduledTurn
from buzz_agents.harness.scheduling.request import HEARTBEAT, AgentRequest, ConversationKey
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import LeaseTerm
from buzz_agents.harness.tasks import BackgroundTasks
from buzz_agents.harness.turn import hooks
from buzz_agents.harness.turn.core_memory import CoreMemory
from buzz_agents.harness.turn.prompt import PromptBuilder
from buzz_agents.harness.turn.session_manager import SessionManager
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import Refused
from buzz_core.protocol import tags
from buzz_core.protocol.agents import observer as frames
from buzz_core.protocol.agents.directory import OwnerCommand
from buzz_core.protocol.agents.usage import Spend, Usage
from buzz_core.protocol.chat import presence
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import MESSAGE_KINDS

log = logging.getLogger(__name__)

_NEW_SESSION = "I am in a new session, so of this channel I know only what is in front of me."
_STOP_REASONS = ("end_turn", "max_tokens", "cancelled", "error")


@dataclass(eq=False)
class ActiveTurn:
    """A scheduled turn, with what it holds while it runs."""

    scheduled: ScheduledTurn
    channel: Channel | None
    """A heartbeat has none."""
    slot: Slot
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    began: tags.Order = field(default_factory=tags.next_timestamp)
    session_id: str | None = None
    spend: Spend = field(default_factory=Spend)
    work: asyncio.Task[str | None] | None = None
    is_over: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def key(self) -> ConversationKey:
        return self.scheduled.key

    @property
    def requests(self) -> list[AgentRequest]:
        """Steering adds to these, and a deletion takes from them, at any await."""
        return self.scheduled.requests

    def cancel(self) -> None:
        if self.work:
            self.work.cancel()


@dataclass(frozen=True)
class PreparedPrompt:
    runtime: Runtime
    session: AcpSession
    sections: list[str]
    command: str | None = None
    """One of the runtime's own /commands, which must come first."""
    day: date = field(default_factory=date.today)
    """The day whose budget it counts toward."""


@dataclass(kw_only=True)
class TurnRunner:
    config: HarnessConfig
    client: LiveClient
    ledger: Ledger
    pool: RuntimePool
    sessions: SessionManager
    approvals: ApprovalBroker
    publisher: Publisher
    observer: Observer
    term: LeaseTerm
    tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self._memory = CoreMemory(self.config, self.client.http)

    def begin(self, scheduled: ScheduledTurn) -> ActiveTurn:
        key = scheduled.key
        conversations = self.client.state.conversations
        channel = None if key == HEARTBEAT else conversations[key.channel].channel
        return ActiveTurn(scheduled, channel, self.pool.lend(key))

    @asynccontextmanager
    async def showing_progress(self, turn: ActiveTurn) -> AsyncIterator[None]:
        """Show the agent as typing, and send the turn's start and end to its owner."""
        ids = [request.id for request in turn.requests]
        source = "channel" if turn.channel else "heartbeat"
        self._observe(turn, frames.TURN_STARTED, {"source": source, "triggeringEventIds": ids})
        loops = [
            asyncio.create_task(x)
            for x in (self._show_typing(turn), self._send_liveness_frames(turn))
        ]
        try:
            yield
        except BaseException as error:
            outcome = "cancelled" if isinstance(error, asyncio.CancelledError) else "error"
            details = {"outcome": outcome, "error": str(error) or outcome}
            self._observe(turn, frames.TURN_ERROR, details)
            raise
        finally:
            for task in loops:
                task.cancel()
        self._observe(turn, frames.TURN_COMPLETED, {})

    async def prepare(self, turn: ActiveTurn) -> PreparedPrompt:
        """Run the hooks, get a runtime and a session, and write the prompt."""

        def watch(is_incoming: bool, message: object) -> None:
            self._observe(turn, frames.READ if is_incoming else frames.WRITE, message)

        for request in turn.requests:
            if not request.prompted_at:
                await hooks.run(self.config, "on_message", request.text)
        runtime = await self.pool.runtime_in(turn.slot, watch)
        session = turn.slot.sessions.get(turn.key) or await self._open_session(turn, runtime)
        turn.session_id = session.id
        prompts = self.config.prompts
        if turn.channel and prompts.initial and not (session.turns or session.is_resumed):
            sections = [*await self._memory.sections(), prompts.initial]
            await self.term.confirmed()
            with suppress(CutShort):  # Nobody waits for its answer.
                await self._send(turn, PreparedPrompt(runtime, session, sections), Spend())
        memory, earlier = await asyncio.gather(self._memory.sections(), self._earlier(turn))
        await self.term.confirmed()
        if turn.channel is None:
            return PreparedPrompt(runtime, session, [*memory, prompts.heartbeat])
        builder = self._builder(is_built_in=runtime.is_built_in and len(turn.requests) == 1)
        sections = memory + builder.turn(turn.channel, turn.requests, earlier)
        return PreparedPrompt(runtime, session, sections, builder.runtime_command(turn.requests))

    async def send(self, turn: ActiveTurn, prompt: PreparedPrompt) -> str:
        """Return the closing text, or raise why there is none. The turn has been counted."""
        return await self._send(turn, prompt, refund=Spend(turns=-1))

    async def steer(self, turn: ActiveTurn, request: AgentRequest) -> bool:
        """Add a request to the running prompt. Return whether the runtime accepted it."""
        if turn.channel is None or turn.slot.runtime is None:
            return False
        return await turn.slot.runtime.steer(self._builder().steering(turn.channel, request))

    def end(self, turn: ActiveTurn) -> None:
        turn.slot.lent_to = None
        turn.is_over.set()
        self.sessions.turn_ended(turn.key)

    def _builder(self, *, is_built_in: bool = False) -> PromptBuilder:
        return PromptBuilder(self.config, self.client.state.people, is_built_in)

    async def _open_session(self, turn: ActiveTurn, runtime: Runtime) -> AcpSession:
        canvas = None
        if turn.channel and not turn.channel.participants:
            fetch = partial(self.client.queries.canvas, turn.channel.id)
            canvas = await self.publisher.retry(fetch)
        system_prompt = self._builder().system(turn.channel, canvas)
        session, has_lost_context = await self.sessions.open(turn.key, runtime, system_prompt)
        asking = next((each for each in turn.requests if each.needs_reply), None)
        if has_lost_context and asking:
            await self.publisher.notice(asking, _NEW_SESSION)
        turn.slot.sessions[turn.key] = session
        turn.session_id = session.id
        self._observe(turn, "session_resolved", {"isNewSession": not session.is_resumed})
        return session

    async def _earlier(self, turn: ActiveTurn) -> list[Message]:
        """Return the messages before the requests, in their thread or DM."""
        limit = self.config.settings.context_message_limit
        if not limit or not turn.requests:
            return []
        last = turn.requests[-1]
        queries = self.client.queries
        count = limit + len(turn.requests)
        if last.is_inline:
            fetch = partial(queries.newest, tags.channel_filter(last.channel, MESSAGE_KINDS, count))
        elif last.is_top_level:
            return []
        else:
            fetch = partial(queries.thread, last.channel, last.root, count)
        asked = {each.id for each in turn.requests}
        try:
            found = await self.publisher.retry(fetch)
            edited = await self.publisher.retry(partial(queries.as_edited, found))
        except Refused:
            return []
        me = self.client.state.people[self.client.me]
        return [
            x
            for x in edited
            if not (x.id in asked or x.is_notice or OwnerCommand.parse(x.text, [me]))
        ]

    async def _send(self, turn: ActiveTurn, prompt: PreparedPrompt, refund: Spend) -> str:
        """`refund` is given back if the provider turns the prompt away at no cost."""
        session = prompt.session
        transcript = Transcript(session.totals)
        prompted = list(turn.requests)

        async def permit(call: ToolCall) -> bool:
            askers = [x for x in prompted if x in turn.requests] or turn.requests
            return await self.approvals.permit(askers[-1] if askers else None, call)

        texts = [*session.unsent, *prompt.sections]
        if prompt.command:
            texts.insert(0, prompt.command)
        limits = (self.config.limits.idle_timeout, self.config.limits.max_turn_duration)
        silence = asyncio.create_task(self._mention_silence(turn, transcript))
        try:
            # A runtime posts by itself, so its calls wait while another harness may be answering.
            guarded = self.term.guarded(permit)
            await prompt.runtime.prompt(session.id, texts, transcript, guarded, limits)
            failures.check_closing_text(transcript.closing_text)
        except BaseException as error:
            if not session.turns:  # Ending the turn's processes may have ended its MCP servers.
                self.pool.drop_session(turn.key)
            if isinstance(error, ProviderLimit) and not transcript.has_done_anything:
                self.ledger.spend(prompt.day, refund)
            else:
                is_cancelled = isinstance(error, asyncio.CancelledError)
                transcript.stop_reason = "cancelled" if is_cancelled else "error"
                self._record_usage(turn, transcript)
            raise
        finally:
            silence.cancel()
        self._record_usage(turn, transcript)
        if not prompt.command:  # A runtime acts on its command, and may ignore the rest.
            session.unsent = []
        self.sessions.count_prompt(turn.key, session, transcript.stop_reason)
        return failures.with_stop_reason(transcript.closing_text, transcript.stop_reason)

    async def _mention_silence(self, turn: ActiveTurn, transcript: Transcript) -> None:
        """Claude Code retries a refused call for three minutes, and tells nobody."""
        seconds = self.config.settings.silence_notice
        await asyncio.sleep(seconds)
        asking = next((x for x in turn.requests if x.needs_reply and not x.delays), None)
        if seconds and asking and not transcript.has_begun:
            why = (
                f"My runtime has shown nothing in {seconds:g} seconds. Its provider may be slow, "
                "or refusing it. I am still waiting."
            )
            await self.publisher.notice(asking, why)

    def _record_usage(self, turn: ActiveTurn, transcript: Transcript) -> None:
        counts = transcript.counts
        spend = Spend(0, counts.total_tokens or transcript.context_tokens, counts.cost_usd or 0)
        self.ledger.spend(date.today(), spend)
        turn.spend += spend
        reason = transcript.stop_reason
        usage = Usage(
            harness="buzz-acp",
            timestamp=iso_now(),
            model=self.sessions.model_in(turn.key.channel),
            channel_id=turn.channel.id if turn.channel else None,
            session_id=turn.session_id,
            turn_id=turn.id,
            turn=counts,
            stop_reason=reason if reason in _STOP_REASONS else "unknown",
        )
        if self.config.identity.attestation and self.config.owner:  # A relay checks the link.
            seal = partial(usage.encrypt, self.config.identity.keys, self.config.owner)
            self.tasks.spawn(self.publisher.publish(seal))

    async def _show_typing(self, turn: ActiveTurn) -> None:
        while turn.requests and not self.config.settings.no_typing:
            if not self.publisher.is_behind:
                last = turn.requests[-1]
                await self.client.send_ephemeral(presence.typing(last.channel, last.answer_thread))
            await asyncio.sleep(presence.TYPING_INTERVAL_SECONDS)

    async def _send_liveness_frames(self, turn: ActiveTurn) -> None:
        while self.config.settings.turn_liveness_secs:
            await asyncio.sleep(self.config.settings.turn_liveness_secs)
            self._observe(turn, "turn_liveness", {})

    def _observe(self, turn: ActiveTurn, kind: str, payload: object) -> None:
        self.observer.tell(
            kind,
            payload,
            agent_index=turn.slot.index,
            channel_id=turn.channel.id if turn.channel else None,
            session_id=turn.session_id,
            turn_id=turn.id,
        )
