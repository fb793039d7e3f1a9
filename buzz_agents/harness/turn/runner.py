"""One turn: a session, a prompt, and an account of what it used."""

import asyncio
import logging
import uuid
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial

from buzz_agents.harness.acp import failures
from buzz_agents.harness.acp.failures import CutShort, ProviderLimit
from buzz_agents.harness.acp.pool import Pool, Slot
from buzz_agents.harness.acp.runtime import Runtime
from buzz_agents.harness.acp.sessions import Session, open_session
from buzz_agents.harness.approvals.broker import Approvals, Spawn
from buzz_agents.harness.config.settings import HarnessConfig
from buzz_agents.harness.output import observer
from buzz_agents.harness.output.observer import Observer
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.state.ledger import ENDED, Ledger
from buzz_agents.harness.state.term import Term
from buzz_agents.harness.turn import hooks
from buzz_agents.harness.turn.core_memory import Recall
from buzz_agents.harness.turn.prompt import Writer
from buzz_agents.harness.turn.transcript import Transcript
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import Refused
from buzz_core.protocol import observer as frames
from buzz_core.protocol import tags
from buzz_core.protocol.agents import OwnerCommand
from buzz_core.protocol.channels import Channel
from buzz_core.protocol.kinds import MESSAGE_KINDS
from buzz_core.protocol.messages import Message
from buzz_core.protocol.usage import Spend, Usage

log = logging.getLogger(__name__)

HEARTBEAT = "heartbeat"
"""Stands in for a channel, since heartbeats have a session of their own."""

_AFRESH = "I am in a new session, so of this channel I know only what is in front of me."
_STOP_REASONS = ("end_turn", "max_tokens", "cancelled", "error")
_FULL = ("max_tokens", "max_turn_requests")


@dataclass(eq=False)
class Turn:
    channel: Channel | None
    """A heartbeat has none, and no batch."""
    batch: list[AgentRequest]
    slot: Slot
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    began: tags.Order = field(default_factory=tags.next_timestamp)
    session: str | None = None
    is_prompting: bool = False
    spend: Spend = field(default_factory=Spend)

    @property
    def place(self) -> str:
        return self.channel.id if self.channel else HEARTBEAT


@dataclass(frozen=True)
class Turns:
    settings: HarnessConfig
    member: LiveClient
    ledger: Ledger
    pool: Pool
    voice: Publisher
    approvals: Approvals
    observer: Observer
    recall: Recall
    spawn: Spawn
    term: Term
    models: dict[str, str] = field(default_factory=dict)
    """By channel, where the owner has switched."""

    async def take(self, turn: Turn) -> str:
        """Return the closing text, or raise why there is none."""
        ids = [request.id for request in turn.batch]
        source = "channel" if turn.channel else HEARTBEAT
        self._tell(turn, frames.TURN_STARTED, {"source": source, "triggeringEventIds": ids})
        about = turn.batch[-1] if turn.batch and not self.settings.no_typing else None
        pulse = asyncio.create_task(self._pulse(turn))
        try:
            async with self.voice.typing(about):
                text = await self._converse(turn)
        except BaseException as error:
            outcome = "cancelled" if isinstance(error, asyncio.CancelledError) else "error"
            self._tell(
                turn, frames.TURN_ERROR, {"outcome": outcome, "error": str(error) or outcome}
            )
            raise
        finally:
            pulse.cancel()
        self._tell(turn, frames.TURN_COMPLETED, {})
        return text

    async def steer(self, turn: Turn, request: AgentRequest) -> bool:
        if turn.channel is None or turn.slot.runtime is None:
            return False
        return await turn.slot.runtime.steer(self._writer.steering(turn.channel, request))

    def forget(self, place: str) -> None:
        self.pool.drop_session(place)
        self.ledger.note(place, session=None)

    @property
    def _writer(self) -> Writer:
        return Writer(self.settings, self.member.state.people)

    async def _converse(self, turn: Turn) -> str:
        def watch(is_incoming: bool, message: object) -> None:
            self._tell(turn, frames.READ if is_incoming else frames.WRITE, message)

        for request in (each for each in turn.batch if not each.prompted_at):
            await hooks.run(self.settings, "on_message", request.text)
        runtime = await self.pool.runtime_in(turn.slot, watch)
        session = turn.slot.sessions.get(turn.place) or await self._open(turn, runtime)
        turn.session, prompts = session.id, self.settings.prompts
        if turn.channel is None:
            return await self._prompt(
                turn, runtime, session, [], [*await self.recall.sections(), prompts.heartbeat]
            )
        if prompts.initial and not (session.turns or session.is_resumed):
            with suppress(CutShort):  # Nobody waits for its answer.
                await self._prompt(
                    turn, runtime, session, [], [*await self.recall.sections(), prompts.initial]
                )
        command = self._writer.runtime_command(turn.batch)
        memory, earlier = await asyncio.gather(self.recall.sections(), self._earlier(turn))
        writer = replace(self._writer, is_built_in=runtime.is_built_in and len(turn.batch) == 1)
        sections = memory + writer.turn(turn.channel, turn.batch, earlier)
        for request in turn.batch:
            request.prompted_at, request.was_interrupted = (
                request.prompted_at or tags.next_timestamp(),
                False,
            )
        self.ledger.keep(turn.batch)
        turn.is_prompting = True
        try:
            return await self._prompt(turn, runtime, session, command, sections)
        finally:
            turn.is_prompting = False

    async def _open(self, turn: Turn, runtime: Runtime) -> Session:
        channel, canvas = turn.channel, None
        if channel and not channel.participants:
            canvas = await self.voice.insist(partial(self.member.queries.canvas, channel.id))
        earlier, standing = (
            self.ledger.notes(turn.place).session,
            self._writer.standing(channel, canvas),
        )
        model = self.models.get(turn.place, self.settings.model)
        session = await open_session(
            runtime, self.settings, standing, None if earlier == ENDED else earlier, model
        )
        if earlier and not session.is_resumed:
            self.ledger.note(turn.place, session=None)
            if asking := next((each for each in turn.batch if each.is_owed_words), None):
                await self.voice.notice(asking, _AFRESH)
        turn.slot.sessions[turn.place], turn.session = session, session.id
        self._tell(turn, "session_resolved", {"isNewSession": not session.is_resumed})
        return session

    async def _prompt(
        self,
        turn: Turn,
        runtime: Runtime,
        session: Session,
        command: list[str],
        sections: list[str],
    ) -> str:
        settings, transcript, day = self.settings, Transcript(session.totals), date.today()
        judge = partial(self.approvals.judge, turn.batch[-1] if turn.batch else None)
        seconds = (settings.idle_timeout, settings.max_turn_duration)
        await self.term.confirmed()
        self.ledger.spend(day, Spend(turns=1))  # First, so that a crash does not make it free.
        watching = asyncio.create_task(self._mention_silence(turn, transcript))
        try:
            texts = [*command, *session.unsent, *sections]
            # A runtime posts by itself, so its calls wait while another harness may be answering.
            await runtime.prompt(session.id, texts, transcript, self.term.guarding(judge), seconds)
            failures.check_closing_text(transcript.closing_text)
        except BaseException as error:
            if not session.turns:  # Ending the turn's processes may have ended its MCP servers.
                self.pool.drop_session(turn.place)
            if isinstance(error, ProviderLimit) and not transcript.has_done_anything:
                self.ledger.spend(day, Spend(turns=-1))
            else:
                is_cancelled = isinstance(error, asyncio.CancelledError)
                transcript.stop_reason = "cancelled" if is_cancelled else "error"
                self._account(turn, transcript)
            raise
        finally:
            watching.cancel()
        self._account(turn, transcript)
        # A runtime acts on its own command and may ignore the rest of that message.
        session.unsent, session.turns = session.unsent if command else [], session.turns + 1
        if transcript.stop_reason in _FULL or session.turns == settings.max_turns_per_session:
            self.pool.drop_session(turn.place)
            self.ledger.note(turn.place, session=ENDED)
        else:
            self.ledger.note(turn.place, session=session.id)
        return failures.with_stop_reason(transcript.closing_text, transcript.stop_reason)

    async def _mention_silence(self, turn: Turn, transcript: Transcript) -> None:
        """Claude Code retries a refused call for three minutes, and tells nobody."""
        seconds = self.settings.silence_notice
        await asyncio.sleep(seconds)
        asking = next((x for x in turn.batch if x.is_owed_words and not x.delays), None)
        if seconds and asking and not transcript.has_begun:
            why = (
                f"My runtime has shown nothing in {seconds:g} seconds. Its provider may be slow, "
                "or refusing it. I am still waiting."
            )
            await self.voice.notice(asking, why)

    def _account(self, turn: Turn, transcript: Transcript) -> None:
        counts, reason = transcript.counts, transcript.stop_reason
        tokens = counts.total_tokens or transcript.context_tokens
        self.ledger.spend(date.today(), spend := Spend(0, tokens, counts.cost_usd or 0))
        turn.spend += spend
        usage = Usage(
            harness="buzz-acp",
            timestamp=observer.now(),
            model=self.models.get(turn.place, self.settings.model),
            channel_id=turn.channel.id if turn.channel else None,
            session_id=turn.session,
            turn_id=turn.id,
            turn=counts,
            stop_reason=reason if reason in _STOP_REASONS else "unknown",
        )
        if self.settings.identity.attestation and self.settings.owner:  # A relay checks the link.
            seal = partial(usage.seal, self.settings.identity.keys, self.settings.owner)
            self.spawn(self.voice.say(seal))

    async def _earlier(self, turn: Turn) -> list[Message]:
        last, limit, queries = (
            turn.batch[-1],
            self.settings.context_message_limit,
            self.member.queries,
        )
        count = limit + len(turn.batch)
        if not limit or (last.is_top_level and not last.is_inline):
            return []
        fetch = partial(queries.thread, last.channel, last.root, count)
        if last.is_inline:
            fetch = partial(queries.newest, tags.channel_filter(last.channel, MESSAGE_KINDS, count))
        asked, me = {each.id for each in turn.batch}, self.member.state.people[self.member.me]
        with suppress(Refused):
            found = await self.voice.insist(fetch)
            edited = await self.voice.insist(partial(queries.as_edited, found))
            said = (x for x in edited if not (x.id in asked or x.is_notice))
            return [each for each in said if not OwnerCommand.parse(each.text, [me])]
        return []

    async def _pulse(self, turn: Turn) -> None:
        while self.settings.turn_liveness_secs:
            await asyncio.sleep(self.settings.turn_liveness_secs)
            self._tell(turn, "turn_liveness", {})

    def _tell(self, turn: Turn, kind: str, payload: object) -> None:
        channel = turn.channel.id if turn.channel else None
        where = {"channel_id": channel, "session_id": turn.session, "turn_id": turn.id}
        self.observer.tell(kind, payload, agent_index=turn.slot.index, **where)
