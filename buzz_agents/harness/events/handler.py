"""Act on what comes from the relay, by socket or by sweep: obey, refuse, queue, amend or drop."""

import asyncio
import logging
import time
from collections import deque
from functools import partial

from buzz_agents.harness.events.backfill import Backfill
from buzz_agents.harness.events.classifier import Command, EventClassifier, Refusal
from buzz_agents.harness.events.commands import Commands
from buzz_agents.harness.jobs.delegation import Delegation
from buzz_agents.harness.output.outcomes import Outcomes
from buzz_agents.harness.scheduling.dispatcher import Dispatcher
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.state.checkpoint_sync import CheckpointSync
from buzz_agents.harness.state.ledger import BACKDATING_SECONDS
from buzz_agents.harness.turn.runner import HEARTBEAT, Turns
from buzz_agents.harness.verification.verifier import Verifier
from buzz_core.client.state import notifications
from buzz_core.client.state.conversation import Conversation
from buzz_core.nostr import Event
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import jobs, mentions, messages, reactions, tags
from buzz_core.protocol.kinds import DELETE_KINDS, MESSAGE_KINDS, Kind
from buzz_core.protocol.messages import RequestStatus
from buzz_core.protocol.workflows import WorkflowOrigin
from buzz_core.workflows.verification import VerificationError

log = logging.getLogger(__name__)

_REFUSALS_PER_MINUTE = 10


class EventHandler:
    def __init__(
        self,
        turns: Turns,
        outcomes: Outcomes,
        delegation: Delegation,
        dispatcher: Dispatcher,
        commands: Commands,
        keeper: CheckpointSync,
        started: tags.Order,
    ) -> None:
        self._turns, self._outcomes, self._delegation = turns, outcomes, delegation
        self._dispatcher, self._commands = dispatcher, commands
        self._keeper, self._started = keeper, started
        self._member, self._ledger, self._spawn = turns.member, turns.ledger, turns.spawn
        self._intake = EventClassifier(turns.settings, turns.member, turns.ledger)
        self._verifier = Verifier(turns.member, turns.ledger)
        self._verifying: dict[str, asyncio.Event] = {}
        self._one_at_a_time = asyncio.Lock()
        self._refusals: deque[tuple[float, object]] = deque(maxlen=_REFUSALS_PER_MINUTE)
        self.notices: asyncio.Queue[notifications.Notification] = asyncio.Queue()
        swept, interval = partial(self._take, is_live=False), turns.settings.poll_interval
        self.sweeper = Backfill(
            turns.member, turns.ledger, dispatcher, interval, swept, self._all_verified
        )

    async def listen(self) -> None:
        self._leave_lost_channels()
        while True:
            match await self.notices.get():
                case notifications.EventReceived(channel, event):
                    self._take(channel, event, is_live=True)
                case notifications.FrameArrived(event):
                    self._commands.control(event)
                case notifications.ChannelFollowed(channel):
                    self.sweeper.note_gap(channel)
                case notifications.ChannelsChanged():
                    self._leave_lost_channels()
                    self._outcomes.marks.thaw()
                    self._dispatcher.dispatch()
                case notifications.ConnectionChanged():
                    log.info("%s", self._member.state.offline_reason or "Connected again")
                    self._dispatcher.dispatch()

    def _submit(self, request: AgentRequest) -> None:
        if self._keeper.is_owed(request):
            self._dispatcher.submit(request)

    def _submit_results(self, request: AgentRequest) -> None:
        if ending := self._verifier.job_ending(request.event, request.channel):
            request.event = ending
            self._submit(request)

    def _leave_lost_channels(self) -> None:
        known = self._member.state.conversations
        for channel in self._ledger.channels():
            is_in = channel in known and self._member.state.is_member(known[channel])
            if channel != HEARTBEAT and not is_in:
                self._outcomes.settle(self._dispatcher.clear(channel))
                self._turns.pool.drop_session(channel)
                self._ledger.forget_channel(channel)

    def _take(self, channel: str, event: Event, *, is_live: bool) -> None:
        conversation = self._member.state.conversations.get(channel)
        if conversation is None or not self._member.state.is_member(conversation):
            return
        if event.kind == Kind.JOB_REQUEST:
            self._delegation.note_request(event)
        if event.kind in DELETE_KINDS:
            self._take_deletion(event)
        elif event.id in self._ledger or self._is_replayed(channel, event):
            return
        elif event.kind in jobs.ENDINGS:
            dispatcher = self._dispatcher
            if event.pubkey != self._member.me:
                self._outcomes.settle(dispatcher.drop_job(jobs.id_in(event)))
            self._spawn(self._delegation.gather(event, self._submit_results, dispatcher.turn_over))
        elif event.kind == Kind.EDIT:
            self._take_edit(conversation, event)
        else:
            is_stale = not is_live and self._predates_start(event)
            self._act_on(conversation, event, event.content, is_stale=is_stale)

    def _is_replayed(self, channel: str, event: Event) -> bool:
        """A relay can deliver what was signed for another channel, or handled and forgotten."""
        is_old = event.created_at < self._ledger.horizon - BACKDATING_SECONDS
        return is_old or tags.channel_of(event) != channel

    def _predates_start(self, event: Event) -> bool:
        """A sender whose clock is ahead must not stop a new launch with an old `!shutdown`."""
        is_ahead = event.created_at > time.time() and not self.sweeper.caught_up.is_set()
        return is_ahead or tags.order_of(event) < self._started

    def _act_on(
        self, conversation: Conversation, event: Event, text: str, *, is_stale: bool
    ) -> None:
        if (origin := self._intake.claim_to_verify(conversation, event)) is None:
            self._read(conversation, event, text, is_stale=is_stale)
        elif event.id not in self._verifying and self._intake.is_wanted(conversation, event):
            self._verifying[event.id] = asyncio.Event()
            self._spawn(self._verify(conversation, event, origin))

    async def _verify(
        self, conversation: Conversation, post: Event, origin: WorkflowOrigin
    ) -> None:
        try:
            async with self._one_at_a_time:
                signed = await self._verifier.verified(conversation, post, origin)
            self._read(conversation, signed, signed.content, is_stale=True)
        except VerificationError as why:
            log.info("Refused %s: %s", post.id, why)
            refusal = self._intake.unproven(conversation, post, why)
            if refusal.request.is_addressed and self._keeper.is_owed(refusal.request):
                self._refuse(refusal.request, refusal.why)
            self._ledger.settle([post.id])
        finally:
            self._verifying.pop(post.id).set()

    async def _all_verified(self) -> None:
        for done in list(self._verifying.values()):
            await done.wait()

    def _read(self, conversation: Conversation, event: Event, text: str, *, is_stale: bool) -> None:
        intake, is_job = self._intake, event.kind == Kind.JOB_REQUEST
        match (
            intake.read_job(conversation, event)
            if is_job
            else intake.read(conversation, event, text)
        ):
            case Command() as command:
                if not is_stale or self._keeper.is_owed(command.request):
                    self._commands.obey(command, is_stale=is_stale)
                return
            case Refusal(why, request):
                if self._keeper.is_owed(request):
                    self._refuse(request, why)
                return
            case AgentRequest() as request:
                self._submit(request)
        if self._breaks_chain(conversation, event):
            self._dispatcher.resume(conversation.id)

    def _breaks_chain(self, conversation: Conversation, event: Event) -> bool:
        """Whether a person whom it hears has spoken after turns that only agents asked for."""
        notes = self._ledger.notes(conversation.id)
        return (
            notes.agent_turns > 0
            and tags.order_of(event) > notes.last_turn_at
            and self._intake.is_person(conversation, event)
            and not self._intake.why_refused(conversation, event)
        )

    def _refuse(self, request: AgentRequest, why: str) -> None:
        """Say why, but not so often that a stranger could make the agent flood a channel."""
        if request.job:  # Whoever waits for it must always be told.
            self._spawn(self._outcomes.end([request], why, RequestStatus.REFUSED))
            return
        self._ledger.settle([request.id])
        now, place = time.monotonic(), (request.author, request.answer_thread, why)
        recent = [where for at, where in self._refusals if now - at < 60]
        if place not in recent and len(recent) < _REFUSALS_PER_MINUTE:
            self._refusals.append((now, place))
            self._spawn(self._turns.voice.notice(request, why, RequestStatus.REFUSED))

    def _take_deletion(self, deletion: Event) -> None:
        targets, is_moderated = tags.targets_of(deletion), deletion.kind == Kind.MODERATE
        if deletion.pubkey != self._member.me:
            self._outcomes.settle(
                self._dispatcher.take_waiting(
                    lambda x: x.id in targets and (is_moderated or x.author == deletion.pubkey)
                )
            )

    def _take_edit(self, conversation: Conversation, edit: Event) -> None:
        """A request that waits gets the new text. A message that now names the agent is one."""

        async def reconsider(target: str) -> None:
            fetch = partial(self._member.http.query, messages.by_id(target))
            for event in await self._turns.voice.insist(fetch):
                is_same = (event.id, event.pubkey, tags.channel_of(event)) == (
                    target,
                    edit.pubkey,
                    conversation.id,
                )
                # The ledger forgets old requests, and mending a typo in one does not ask it again.
                was_request = me.key in tags.people_of(event) or any(
                    mentions.find(event.content, [me])
                )
                is_new = target not in self._ledger and not was_request
                if is_same and is_new and event.kind in MESSAGE_KINDS:
                    self._act_on(conversation, event, edit.content, is_stale=True)
            if target not in self._ledger:  # Else a new disk needs the edit to find the request.
                self._ledger.settle([edit.id])

        target, me = reactions.target_of(edit) or "", self._member.state.people[self._member.me]
        if target in self._ledger:
            # The relay's post has passed the gate in another's name, and its edit has not.
            may_edit = self._intake.admits_signer(conversation, edit)
            if may_edit and not self._intake.command_in(conversation, edit.content):
                self._dispatcher.amend(target, edit.pubkey, edit.content)
        elif is_hex_id(target) and any(mentions.find(edit.content, [me])):
            self._spawn(reconsider(target))
