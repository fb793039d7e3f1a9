"""From event to turn: owner command? → author gate → queue → runtime."""

import asyncio
import logging
import time

from buzz_agents.harness.approvals import Approvals
from buzz_agents.harness.ledger import Ledger
from buzz_agents.harness.queue import Queue
from buzz_agents.harness.settings import Settings
from buzz_agents.harness.turns import Turns
from buzz_agents.harness.voice import Voice
from buzz_core.client import notices
from buzz_core.client.workspace import Workspace
from buzz_core.errors import Refused, Unreachable
from buzz_core.protocol import messages
from buzz_core.protocol.agents import OwnerCommand, Verb
from buzz_core.protocol.messages import Message

log = logging.getLogger(__name__)

_GOODBYE_SECONDS = 5


class Harness:
    def __init__(self, settings: Settings, workspace: Workspace, ledger: Ledger) -> None:
        self.shut_down_by_owner = False
        self._owner = settings.owner
        self._workspace = workspace
        self._ledger = ledger
        self._voice = Voice(workspace)
        self._approvals = Approvals(settings, self._voice)
        self._turns = Turns(settings, workspace, self._voice, self._approvals)
        self._started = time.time()
        self._inbox: asyncio.Queue[notices.Notice] = asyncio.Queue()
        self._queue = Queue()
        self._accepted: set[str] = set()
        self._has_work = asyncio.Event()
        self._stopping = asyncio.Event()
        self._turn: tuple[list[Message], asyncio.Task[None]] | None = None

    async def run(self) -> None:
        self._workspace.listen(self._inbox.put_nowait)
        for conversation in self._workspace.conversations.values():
            if self._workspace.is_member(conversation):
                self._inbox.put_nowait(notices.ChannelFollowed(conversation.id))
        jobs = [asyncio.create_task(job) for job in (self._listen(), self._work(), self._stopped())]
        done, _ = await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED)
        for job in jobs:
            job.cancel()
        await self._wind_down()
        for job in done:
            job.result()

    def stop(self) -> None:
        self._stopping.set()

    async def _stopped(self) -> None:
        await self._stopping.wait()

    async def _wind_down(self) -> None:
        """A turn that is cut short stays out of the ledger, so the next start takes it up."""
        if self._turn:
            self._turn[1].cancel()
            await asyncio.wait([self._turn[1]])
        await self._turns.close()
        await asyncio.wait(
            [asyncio.create_task(self._approvals.finish())], timeout=_GOODBYE_SECONDS
        )

    async def _listen(self) -> None:
        while True:
            match await self._inbox.get():
                case notices.MessageArrived(message):
                    await self._consider(message)
                case notices.ChannelFollowed(channel):
                    for message in await self._missed(channel):
                        await self._consider(message, stale=message.created_at < self._started)

    async def _missed(self, channel: str) -> list[Message]:
        wanted = messages.mentioning(self._workspace.me, channel, self._ledger.horizon)
        try:
            events = await self._workspace.lookup.bridge.query_all(wanted)
        except (Refused, Unreachable) as error:
            log.warning("Could not catch up: %s", error)
            return []
        return sorted(map(Message.parse, events), key=lambda message: message.order)

    async def _consider(self, message: Message, *, stale: bool = False) -> None:
        me = self._workspace.people[self._workspace.me]
        if me.key not in message.mentions or message.author != self._owner:
            return
        if message.id in self._accepted or message in self._ledger:
            return
        if command := OwnerCommand.parse(message.text, [me]):
            self._ledger.record([message])
            if not stale:  # A command was meant for the moment at which it was given.
                await self._obey(command, message)
            return
        self._accepted.add(message.id)
        await self._voice.mark_seen(message)
        self._queue.add(message)
        self._has_work.set()

    async def _obey(self, command: OwnerCommand, message: Message) -> None:
        log.info("The owner says %s", command)
        if command.approval_id:
            if not self._approvals.decide(command.approval_id, allow=command.verb is Verb.ALLOW):
                await self._voice.notice(message, f"No request {command.approval_id} is waiting.")
        elif command.verb is Verb.CANCEL:
            dropped = self._queue.drop_channel(message.channel)
            await self._settle(dropped)
            cancelled = await self._cancel_turn(message.channel) or dropped
            await self._voice.notice(message, "Cancelled." if cancelled else "Nothing to cancel.")
        elif command.verb is Verb.ROTATE:
            await self._cancel_turn(message.channel)
            self._turns.forget(message.channel)
            await self._voice.notice(message, "My next turn here starts a fresh session.")
        else:
            self.shut_down_by_owner = True
            await self._cancel_turn(None)
            await self._voice.notice(message, "Shutting down.")
            self.stop()

    async def _cancel_turn(self, channel: str | None) -> bool:
        """Cancel the running turn if it is in this channel, or anywhere for `None`."""
        if self._turn is None or channel not in (None, self._turn[0][0].channel):
            return False
        batch, task = self._turn
        self._turns.forget(batch[0].channel)
        self._ledger.record(batch)
        task.cancel()
        await asyncio.wait([task])
        await self._voice.unmark(batch)
        return True

    async def _work(self) -> None:
        while await self._has_work.wait():
            if not self._queue or self.shut_down_by_owner:
                self._has_work.clear()
                continue
            batch = self._queue.next_batch()
            conversation = self._workspace.conversations.get(batch[0].channel)
            if conversation and self._workspace.is_member(conversation):
                task = asyncio.create_task(self._turns.take(conversation.channel, batch))
                self._turn = (batch, task)
                await asyncio.wait([task])
                self._turn = None
                if task.cancelled():
                    continue
                if failure := task.exception():
                    log.error("A turn crashed", exc_info=failure)
                    await self._voice.notice(batch[-1], "I could not answer; my log says why.")
            await self._settle(batch)

    async def _settle(self, batch: list[Message]) -> None:
        self._ledger.record(batch)
        self._accepted.difference_update(message.id for message in batch)
        await self._voice.unmark(batch)
