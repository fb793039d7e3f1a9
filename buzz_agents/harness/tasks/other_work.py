"""Give an agent the diffs of a thread's tasks that are in another folder, or on another machine."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from buzz_agents.harness.tasks import briefing
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.task import AgentTask
from buzz_agents.harness.turn.active_turn import ActiveTurn
from buzz_core.client.api.tasks import TaskApi
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.tasks import Task
from buzz_core.errors import BuzzError
from buzz_core.local.files import private_folder, writing
from buzz_core.nostr import Event
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import MESSAGE_KINDS
from buzz_core.protocol.tasks import records
from buzz_core.protocol.tasks.records import TaskRecord

log = logging.getLogger(__name__)

_SHARING_SECONDS, _POLL_SECONDS = 5, 0.25
"""The task's own agent reads the same request, and then makes this one a reader."""


@dataclass(kw_only=True)
class OtherTaskDiffs:
    client: LiveClient
    registry: TaskRegistry
    reporter: TaskReporter

    def note(self, event: Event) -> None:
        """An owner who asks another of their agents in a task's thread shows it the task."""
        if event.pubkey != self.registry.config.owner or event.kind not in MESSAGE_KINDS:
            return
        message = Message.parse(event)
        asked = [key for key in message.mentions if key in self._siblings(message.channel)]
        task = self.registry.get(message.root) if asked else None
        if task is None or task.record.channel != message.channel:
            return
        if new := [key for key in asked if key not in task.stored.agent_readers]:
            task.stored.agent_readers += tuple(new)
            self.reporter.update(task)
            self.reporter.publish(task)

    async def lines_for(self, turn: ActiveTurn, own: AgentTask | None) -> list[str]:
        """Only in its owner's turn. Someone else who asks may not be able to read them."""
        request, store = turn.asker, self.registry.store
        if turn.key.guests or request is None or request.is_top_level or request.is_delegated:
            return []
        if not (siblings := self._siblings(request.channel)):
            return []
        lines, known = [], {own.record.checkout} if own else set()
        try:
            for other in await asyncio.to_thread(store.of_task, request.root):
                known.add(store.public_id(other))
                is_own = own and own.checkout.id == other.id
                if not is_own and other.info.channel == request.channel:
                    path = await self.write(turn, other.id, other.write_diff)
                    lines.append(briefing.of_other_project(other.project.name, path))
            for task in await self._elsewhere(request.channel, request.root, siblings, known):
                diff = await TaskApi(self.client.http).diff(task.latest)
                path = await self.write(turn, task.checkout, partial(_write_all, diff))
                name = self.client.state.people[task.latest.agent].name
                lines.append(briefing.of_other_machine(name, path))
        except BuzzError as error:
            log.warning("Could not read the thread's other tasks: %s", error)
            lines.append(briefing.UNREADABLE)
        return lines

    async def write(self, turn: ActiveTurn, name: str, write: Callable[[BinaryIO], None]) -> Path:
        """Into the folder of the turn's attachments, which goes with the turn."""
        path = self.registry.config.attachments(turn.key.guests) / turn.id / f"{name}.diff"

        def save() -> None:
            private_folder(path.parent)
            with writing(path), path.open("wb") as file:
                write(file)

        await asyncio.to_thread(save)
        return path

    async def _elsewhere(
        self, channel: str, root: str, siblings: list[str], known: set[str]
    ) -> list[Task]:
        deadline, skipped = time.monotonic() + _SHARING_SECONDS, set(map(records.slot_of, known))
        while True:
            listed = await self.client.http.query_all(records.by_agents_in(siblings, root))
            events = [x for x in listed if x.pubkey in siblings and x.value("d") not in skipped]
            read = {x: TaskRecord.decrypt(x, self.client.identity.keys) for x in events}
            unread = {x.pubkey for x in events if records.is_open(x) and not read[x]}
            if not unread:
                break
            is_coming = any(map(self.client.state.people.is_present, unread))
            if not is_coming or time.monotonic() > deadline:
                raise BuzzError("Its agent has not made it readable, and may be stopped.")
            await asyncio.sleep(_POLL_SECONDS)
        found = [x for x in read.values() if x and x.channel == channel and not x.is_job]
        tasks = (
            Task.of(x for x in found if x.checkout == id_) for id_ in {x.checkout for x in found}
        )
        return [task for task in tasks if task.is_open and task.changes.file_count]

    def _siblings(self, channel: str) -> list[str]:
        state, owner = self.client.state, self.registry.config.owner
        members = state.members_of(found) if (found := state.conversations.get(channel)) else ()
        return [x.key for x in members if owner and x.owner == owner and x.key != self.client.me]


def _write_all(data: bytes, file: BinaryIO) -> None:
    file.write(data)
