"""Read tasks with no socket, and find the one that a command names."""

import asyncio
import functools
import re
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import click

from buzz_agents.cli.common import context, output
from buzz_core.client.api.queries import Queries
from buzz_core.client.api.tasks import TaskApi
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.state.tasks import Task
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import MESSAGE_KINDS, Kind
from buzz_core.protocol.tasks import records
from buzz_core.protocol.tasks.records import TaskState
from buzz_core.text import one_line

COMMAND = "buzz --as-me tasks"
SHORT_ID = 8

_PREFIX = re.compile(r"[0-9a-f]{1,64}")
_PLACE_DIGITS = 16
_RECENT_MESSAGES = 50
_TURN_END_SECONDS = 30
"""How long a turn is given to end after its answer."""
_RECORD_SECONDS = 3
"""How long a record may wait to be published."""
_POLL_SECONDS, _QUIET_SECONDS = 0.2, 3


@dataclass(frozen=True)
class TaskReader:
    queries: Queries
    state: RelayState
    api: TaskApi

    @classmethod
    async def open(cls, queries: Queries) -> Self:
        http = queries.http
        if http.identity.signer or http.identity.attestation:
            raise InvalidInput(
                f"An agent cannot read or control tasks. Its owner can, with `{COMMAND} …`. "
                "For your own changes, use git."
            )
        reader = cls(queries, RelayState(http.identity), TaskApi(http))
        places = channels.records(kinds=(Kind.CHANNEL, Kind.MEMBERS))
        reader.state.people = await queries.people()
        reader.apply(await http.query_all(places))
        return reader

    def apply(self, events: Iterable[Event]) -> None:
        for event in events:
            self.state.apply(event)

    async def find(self, typed: str, agent: str | None = None, *, is_mine: bool = False) -> Task:
        """Return a task with the changes of the last turn that has been answered."""
        found = await self._matching(typed)
        if agent:
            key = await self.queries.key_of(agent, {x.agent for y in found for x in y.records})
            found = [task for task in found if any(x.agent == key for x in task.records)]
        if is_mine:
            found = [task for task in found if task.owner == self.state.me] or found
        task = await self._after_answer(self._only(typed, found))
        if not _has_work(task):
            raise NotFound("That thread has changed no file, so it has no task.")
        if is_mine and task.owner != self.state.me:
            owner = self.state.people[task.owner].name
            raise InvalidInput(f"Only its owner, {owner}, can do that to this task.")
        return task

    async def refreshed(self, task: Task) -> Task:
        self.apply(await self.api.of_checkouts([task.checkout]))
        return self.state.tasks.get(*task.key) or task

    async def _matching(self, typed: str) -> list[Task]:
        if not _PREFIX.fullmatch(prefix := typed.strip().lower()):
            raise InvalidInput(
                "A task is named by the hex id of its thread's first message, or the start of "
                f"that. `{COMMAND} list` shows them."
            )
        me, http = self.state.me, self.queries.http
        quick = [records.in_places(me, [prefix])] if len(prefix) >= _PLACE_DIGITS else []
        for wanted in (*quick, records.readable_by(me)):
            self.apply(await http.query_all(wanted))
            if found := self.state.tasks.named(prefix):
                return found
        return []

    def _only(self, typed: str, found: list[Task]) -> Task:
        found = [*filter(_has_work, found)] or found
        if len({(task.id, task.owner) for task in found}) == 1:  # Asked again after a discard.
            found = [task for task in found if task.is_open] or found
        if not found:
            raise NotFound(
                f"No task that you can read has the id {typed.strip()}. A thread that has changed "
                f"no file has none. `{COMMAND} list --all` shows them."
            )
        if len(found) == 1:
            return found[0]
        if len({task.id for task in found}) > 1:
            some = "; ".join(f"{x.id[:12]} ({one_line(x.title, 40)})" for x in found[:5])
            raise InvalidInput(f"{len(found)} tasks start with that. Give more of one: {some}")
        people = self.state.people
        some = "; ".join(f"{x.checkout} ({people[x.first.agent].name})" for x in found[:5])
        raise InvalidInput(
            f"That thread has {len(found)} tasks. Give --agent, or a checkout's id: {some}"
        )

    async def _after_answer(self, task: Task) -> Task:
        """A model posts its answer before its turn ends, and so before the turn's snapshot."""
        if task.latest.is_job or task.channel not in self.state.conversations:
            return task
        recent = await self._recent_messages(task)
        agents = {record.agent for record in task.records}
        answer = next((x for x in recent if x.author in agents and not x.is_notice), None)
        if answer is None:
            return task
        age, began = max(await self.queries.http.now() - answer.created_at, 0), time.monotonic()
        is_announced = False
        while (waited := time.monotonic() - began) + age < _patience(task, answer, recent):
            if waited > _QUIET_SECONDS and not is_announced:
                name, is_announced = self.state.people[answer.author].name, True
                output.write_notice("waiting", f"Waiting for {name}'s turn to end…")
            await asyncio.sleep(_POLL_SECONDS)
            task = await self.refreshed(task)
        return task

    async def _recent_messages(self, task: Task) -> list[Message]:
        """Newest first."""
        wanted = tags.channel_filter(task.channel, MESSAGE_KINDS)
        if root := task.latest.thread_root:
            wanted = messages.replies_to(task.channel, root)
        events = await self.queries.newest(replace(wanted, limit=_RECENT_MESSAGES))
        return [Message.parse(event) for event in reversed(events)]


def pass_task(
    *, is_mine: bool = False
) -> Callable[[Callable[..., Awaitable[object]]], Callable[..., None]]:
    """Add the argument TASK and `--agent`. The command gets a `TaskReader` and the `Task`."""

    def decorate(action: Callable[..., Awaitable[object]]) -> Callable[..., None]:
        @functools.wraps(action)
        async def with_task(
            queries: Queries, task: str, agent: str | None, **options: Any
        ) -> object:
            reader = await TaskReader.open(queries)
            return await action(reader, await reader.find(task, agent, is_mine=is_mine), **options)

        return context.stacked(
            click.argument("task"),
            click.option("--agent", metavar="NAME", help="Whose, if the thread has several tasks."),
        )(context.connected(with_task))

    return decorate


def _has_work(task: Task) -> bool:
    """One whose only turn was undone has no state, but can be redone."""
    return task.state is not None or bool(task.changes.redo or task.latest.landing)


def _patience(task: Task, answer: Message, recent: list[Message]) -> int:
    """Return for how many seconds after an answer it is worth waiting for a later record."""
    record = next((x for x in task.records if x.agent == answer.author), None)
    later = {message.id for message in recent if message.order > answer.order}
    if record is None or record.request in later:
        return 0
    if record.state in (TaskState.WORKING, TaskState.QUEUED):
        return _TURN_END_SECONDS
    asked = (x.id for x in recent if x.id not in later and answer.author in x.mentions)
    return 0 if next(asked, record.request) == record.request else _RECORD_SECONDS
