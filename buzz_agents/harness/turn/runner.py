"""Run one turn on a runtime: prepare a session and a prompt, send it, and record what it used."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from buzz_agents.harness.acp import failures
from buzz_agents.harness.acp.failures import CutShort, ProviderLimit, RuntimeFailure, SessionFailure
from buzz_agents.harness.acp.pool import Slot
from buzz_agents.harness.acp.runtime import Runtime, text_blocks
from buzz_agents.harness.acp.session import AcpSession, SessionWork
from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_agents.harness.acp.transcript import Transcript
from buzz_agents.harness.approvals.broker import ApprovalBroker
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output.publisher import ClosingAnswer, Publisher
from buzz_agents.harness.sandboxing.sandbox import SandboxContext
from buzz_agents.harness.scheduling.commands import ScheduledTurn
from buzz_agents.harness.scheduling.request import HEARTBEAT, AgentRequest
from buzz_agents.harness.scheduling.scheduler import MAX_CRASHES
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import LeaseTerm
from buzz_agents.harness.turn import hooks
from buzz_agents.harness.turn.active_turn import ActiveTurn, PreparedPrompt, SentPrompt
from buzz_agents.harness.turn.attachments import Attachments
from buzz_agents.harness.turn.background import BackgroundWork
from buzz_agents.harness.turn.core_memory import CoreMemory
from buzz_agents.harness.turn.progress import TurnProgress
from buzz_agents.harness.turn.prompt import PromptBuilder
from buzz_agents.harness.turn.session_manager import SessionManager
from buzz_agents.harness.turn.spending import SpendRecorder, TurnUsage
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import Refused, StorageError
from buzz_core.protocol import tags
from buzz_core.protocol.agents.directory import OwnerCommand
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import MESSAGE_KINDS
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_FORGETTING_COMMANDS = ("/compact", "/compress", "/clear")
_NEW_SESSION = "I am in a new session, so of this channel I know only what is in front of me."


@dataclass(kw_only=True)
class TurnRunner:
    config: HarnessConfig
    sandbox_context: SandboxContext
    client: LiveClient
    ledger: Ledger
    sessions: SessionManager
    approvals: ApprovalBroker
    background: BackgroundWork
    spending: SpendRecorder
    attachments: Attachments
    publisher: Publisher
    progress: TurnProgress
    term: LeaseTerm
    huddle_sections: Callable[[Sequence[AgentRequest]], list[str]]

    def __post_init__(self) -> None:
        self._memory = CoreMemory(self.config, self.client.http)
        self.attachments.remove()  # What a killed harness has left.

    def begin(self, scheduled: ScheduledTurn, slot: Slot) -> ActiveTurn:
        key = scheduled.key
        conversations = self.client.state.conversations
        channel = None if key == HEARTBEAT else conversations[key.channel].channel
        return ActiveTurn(scheduled, channel, slot)

    async def prepare(self, turn: ActiveTurn) -> PreparedPrompt:
        """Run the hooks, get a runtime and a session, and write the prompt."""
        for request in turn.requests:
            if not request.prompted_at:
                await hooks.run(self.sandbox_context, "on_message", request.text, turn.key.guests)
        if turn.requests:
            await self.background.wait_for_other_threads(turn.key, turn.requests[-1])
        self.approvals.turn_started(turn.scheduled)
        runtime, session = await self._open_session(turn)
        builder = self._builder(is_built_in=runtime.is_built_in and len(turn.requests) == 1)
        prompts = self.config.prompts
        if turn.channel and prompts.initial and not (session.turns or session.is_resumed):
            blocks = text_blocks([*await self._memory.sections(turn.key.guests), prompts.initial])
            await self.term.confirmed()
            with suppress(CutShort):  # Nobody waits for its answer.
                await self._send(turn, PreparedPrompt(runtime, session, blocks), Spend())
        command = builder.runtime_command(turn.requests[0]) if turn.requests else None
        # A command that was put aside has begun, and it goes on with what the owner has decided.
        if (
            command
            and not turn.requests[0].approvals.is_put_aside
            and await _is_offered(command, session)
        ):
            await self.term.confirmed()
            return PreparedPrompt(runtime, session, text_blocks([command]), command)
        memory, earlier, attached = await asyncio.gather(
            self._memory.sections(turn.key.guests),
            self._earlier(turn),
            self.attachments.blocks(turn.id, turn.requests, runtime),
        )
        await self.term.confirmed()
        if turn.channel is None:
            return PreparedPrompt(runtime, session, text_blocks([*memory, prompts.heartbeat]))
        news = turn.task_sections + self.approvals.prompt_sections(turn.requests)
        news += self.huddle_sections(turn.requests)
        sections = memory + builder.turn(turn.channel, turn.requests, earlier, news)
        return PreparedPrompt(runtime, session, text_blocks(sections) + attached)

    async def send(self, turn: ActiveTurn, prompt: PreparedPrompt) -> None:
        """Run the prompt, or raise why it has no answer. The turn has been counted."""
        await self._send(turn, prompt, refund=Spend(turns=-1))
        self.sessions.forget_replaced(turn.key)

    async def answer(self, turn: ActiveTurn) -> ClosingAnswer:
        """Return what the model ended the turn with."""
        assert turn.prompted, "`send` has returned"
        prompt, transcript = turn.prompted
        turn.needs_closing_text = True
        await self.background.add_late_chunks(prompt.session, transcript.answer)
        answer = await self.attachments.answer_of(turn.id, transcript.answer)
        if prompt.command and not answer:
            return ClosingAnswer(f"Ran `{prompt.command.split()[0]}`.")
        return replace(answer, text=failures.with_stop_reason(answer.text, transcript.stop_reason))

    async def steer(self, turn: ActiveTurn, request: AgentRequest) -> bool:
        """Add a request to the running prompt. Return whether the runtime accepted it."""
        if turn.channel is None or (runtime := turn.slot.runtime) is None:
            return False
        blocks = text_blocks(self._builder().steering(turn.channel, request))
        return await runtime.steer(
            blocks + await self.attachments.blocks(turn.id, [request], runtime)
        )

    async def tell(self, turn: ActiveTurn, text: str, with_rejection: bool) -> bool:
        """Add words of the harness to the running prompt. Return whether the runtime took them."""
        if turn.prompted is None:
            return False
        prompt, transcript = turn.prompted
        # After a rejection Codex ends its turn, and Claude Code asks its model once without them.
        if with_rejection and not (prompt.runtime.is_built_in or transcript.goose_run):
            return False
        return await prompt.runtime.steer(text_blocks([text]))

    def keep_session(self, turn: ActiveTurn) -> None:
        """A session is otherwise stored only once a turn of it has ended well."""
        if turn.prompted and turn.prompted.prompt.runtime.declares("loadSession"):
            with suppress(StorageError):  # Storing the request fails next, and stops the harness.
                self.ledger.save_session(turn.key, turn.prompted.prompt.session.id)

    def end(self, turn: ActiveTurn) -> None:
        turn.slot.take_back()
        if not turn.needs_closing_text:
            self.background.drop_late_chunks(turn.key)
        turn.is_over.set()
        self.sessions.turn_ended(turn.key)
        self.attachments.remove(turn.id)

    def _builder(self, *, is_built_in: bool = False) -> PromptBuilder:
        return PromptBuilder(self.config, self.client.state.people, is_built_in)

    async def _open_session(self, turn: ActiveTurn) -> tuple[Runtime, AcpSession]:
        is_last_try = any(each.crashes == MAX_CRASHES - 1 for each in turn.requests)
        if is_last_try and self.ledger.session_of(turn.key):  # The session may be what crashes it.
            self.sessions.end(turn.key)
        runtime, session = await self.sessions.open(
            turn.key, turn.slot, partial(self.progress.watch, turn)
        )
        turn.session_id = session.id
        turn.has_old_session = bool(session.turns) or session.is_resumed
        if not session.turns:
            self.progress.observe(
                turn, "session_resolved", {"isNewSession": not session.is_resumed}
            )
        asking = next((each for each in turn.requests if each.needs_reply), None)
        if asking and (why := session.dropped_choice):
            session.dropped_choice = ""
            await self.publisher.notice(asking, f"I go on with my usual settings, since {why}")
        if session.has_lost_context:
            session.has_lost_context = False
            self.ledger.save_session(turn.key, None)
            if asking:
                await self.publisher.notice(asking, _NEW_SESSION)
        return runtime, session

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

    async def _send(self, turn: ActiveTurn, prompt: PreparedPrompt, refund: Spend) -> None:
        """`refund` is given back if the provider turns the prompt away at no cost."""
        session, transcript = prompt.session, Transcript(prompt.session.spec)
        turn.prompted = SentPrompt(prompt, transcript)
        turn.prompted_with = list(turn.requests)
        self.progress.follow(turn, transcript)

        def permit(call: ToolCall) -> Awaitable[bool]:
            is_planning = self.sessions.is_held_to_planning(turn.key, session)
            return self.approvals.permit(turn.asker, call, transcript, is_planning=is_planning)

        work = SessionWork(
            transcript,
            permit,
            lambda text, fields: self.approvals.ask(turn.asker, text, fields),
            partial(self.progress.watch, turn),
            lambda: self.approvals.is_waiting_for(turn.asker),
        )
        # A runtime takes a command only if nothing comes with it.
        is_alone = prompt.command or session.is_told_system_prompt
        blocks = prompt.blocks if is_alone else text_blocks(session.system_prompt) + prompt.blocks
        limits = (self.config.limits.idle_timeout, self.config.limits.max_turn_duration)
        silence = asyncio.create_task(self._mention_silence(turn, transcript))
        try:
            assert turn.slot.sandbox, "`prepare` has started it"
            async with turn.slot.sandbox.turn(turn.key):
                await prompt.runtime.prompt(session, blocks, work, limits)
                failures.check_answer(transcript)
                # Before any wait, or what the runtime sends meanwhile would go to nobody.
                self.background.follow(turn.key, prompt.runtime, session, turn.asker, transcript)
        except BaseException as error:
            self.background.stop_following(session)
            is_cancelled = isinstance(error, asyncio.CancelledError)
            transcript.stop_reason = "cancelled" if is_cancelled else "error"
            self._after_failure(turn, error, refund)
            raise
        finally:
            silence.cancel()
            self.approvals.report_unasked(turn.asker, session, transcript)
        used = self._measure(turn, turn.asker)
        if not prompt.command:
            session.is_told_system_prompt = True
        elif prompt.command.split()[0] in _FORGETTING_COMMANDS:
            session.is_told_system_prompt = False
        self.sessions.prompt_succeeded(turn.key, session, transcript.stop_reason)
        turn.bookings.append(self.spending.book(used))

    def _after_failure(self, turn: ActiveTurn, error: BaseException, refund: Spend) -> None:
        """Book what was used. If another session may do better, replace this one and say so."""
        assert turn.prompted
        prompt, transcript = turn.prompted
        session = prompt.session
        used = self._measure(turn, None)
        if turn.scheduled.is_put_aside:
            self.keep_session(turn)
        elif not turn.has_old_session and self.ledger.session_of(turn.key) == session.id:
            self.ledger.save_session(turn.key, None)  # It was kept for an approval.
        self.sessions.save_totals(turn.key, session)
        is_replaced = turn.has_old_session and type(error) is RuntimeFailure and not prompt.command
        is_free = not (transcript.calls or used.measured.tokens.total_tokens or used.measured.cost)
        if is_free and (is_replaced or isinstance(error, ProviderLimit)):
            self.ledger.spend(prompt.day, refund)
        else:
            turn.bookings.append(self.spending.book(used))
        if is_replaced:
            self.sessions.replace(turn.key, session)
            raise SessionFailure(str(error)) from None
        if not turn.has_old_session:
            self.sessions.first_turn_failed(turn.key, session, error)

    def _measure(self, turn: ActiveTurn, request: AgentRequest | None) -> TurnUsage:
        assert turn.prompted
        prompt, transcript = turn.prompted
        return TurnUsage(
            key=turn.key,
            session=prompt.session,
            measured=prompt.session.meter.measure(
                transcript.usage,
                transcript.request_number + 1,
                is_cut=transcript.is_cancelled and transcript.has_begun,
            ),
            channel=turn.channel.id if turn.channel else None,
            turn_id=turn.id,
            stop_reason=transcript.stop_reason,
            request=request,
        )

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


async def _is_offered(command: str, session: AcpSession) -> bool:
    """A sentence may start with a path, such as /tmp. A lone word can only be a command."""
    await session.wait_for_commands()
    name, *arguments = command[1:].split()
    if not session.has_commands.is_set() or any(
        x.name.split()[:1] == [name] for x in session.commands
    ):
        return True
    if arguments:
        return False
    offered = one_line(" ".join(f"/{x.name}" for x in session.commands if " " not in x.name), 600)
    raise RuntimeFailure(f"my runtime has no command /{name}. It has: {offered or 'none'}")
