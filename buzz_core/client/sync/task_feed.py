"""Load the tasks of what is on screen, and control mine."""

import asyncio
import shlex
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from buzz_core.client.api.tasks import TaskApi
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications, task_reviews
from buzz_core.client.state.tasks import Task
from buzz_core.client.sync.agent_sessions import AgentSessions
from buzz_core.errors import AgentSilent, BuzzError, Refused
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.agents.sessions import ControlResult
from buzz_core.protocol.chat import messages
from buzz_core.protocol.tasks import reviews
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.reviews import TaskRemark

if TYPE_CHECKING:
    from buzz_core.client.api.task_search import TaskSearch


class TaskFeed:
    """The open tasks, and all that is live, reach `RelayState.tasks` without this."""

    def __init__(self, client: LiveClient, sessions: AgentSessions) -> None:
        self._client, self._sessions = client, sessions
        self.api = TaskApi(client.http)
        self._with_records: set[str] = set()
        self._erasing, self._erased = asyncio.Lock(), set[str]()
        client.state.listen(self._on_notification)

    @cached_property
    def search(self) -> "TaskSearch":
        from buzz_core.client.api.task_search import TaskSearch  # Late: not at start.

        return TaskSearch(self._client.state, self.api)

    async def load(self, channel: str, thread_root: str | None) -> None:
        """Fetch a thread's records and activity, or those of a channel's top level."""
        state, place = self._client.state, (channel, thread_root)
        if not (thread_root or self._may_have_tasks(channel)):
            return
        if state.tasks.pages.open(place) or state.offline_reason:
            return
        connection = await self._client.sync.connection()  # From now on they come live.
        await self._take(await self.api.in_place(thread_root or channel))
        if connection is await self._client.sync.connection():
            state.tasks.pages.mark_loaded(place)

    async def load_records(self, roots: Iterable[str]) -> None:
        """Fetch these threads' records alone, so that a channel also shows its closed tasks."""
        wanted = set(roots) - self._with_records
        if wanted and not self._client.state.offline_reason:
            self._client.sync.apply(*await self.api.of_threads(wanted))
            self._with_records |= wanted

    async def load_closed(self) -> None:
        self._client.sync.apply(*await self.api.listed(is_open=False))

    async def refresh(self, task: Task) -> None:
        """Fetch its records and its reviews, which a list of tasks does without."""
        fetching = (self.api.of_checkouts([task.checkout]), self.api.reviews_of([task.checkout]))
        for events in await asyncio.gather(*fetching):
            await self._take(events)

    async def erase_deleted(self, events: Iterable[Event]) -> None:
        """Send each of my events that holds a deleted remark again without it, and delete it.

        Sharing a task copies everyone's remarks, and only the owner can delete those copies.
        """
        client = self._client
        for event in (x for x in events if x.pubkey == client.me):
            if (left := client.state.tasks.remarks.left_in(event)) is None:
                continue
            async with self._erasing:
                if event.id not in self._erased:
                    await self._publish(left, event.values(tags.PERSON))
                    await client.publish(messages.retract(event.id))
                    self._erased.add(event.id)

    async def pass_on(self, task: Task, remarks: Sequence[TaskRemark]) -> None:
        """Publish them to all who read the task now."""
        client = self._client
        conversation = client.state.conversations.get(task.channel)
        members = conversation.members if conversation else {}
        readers = [x for x in task_reviews.reviewers_of(task.records) if x in members]
        await self._publish(remarks, [task.owner, client.me, *readers])

    async def control(self, task: Task, control: TaskControl, value: str = "") -> ControlResult:
        """Any of its agents that is running can carry it out. The result's `text` says how."""
        people = self._client.state.people
        if task.owner != self._client.me:
            raise Refused(f"Only its owner, {people[task.owner].name}, can do that to this task.")
        agents = [task.current.agent, *(record.agent for record in task.records)]
        if control is TaskControl.FORWARD:
            agents[:0] = (x.agent for x in task.records if value in map(str, x.ports))
        elif control is TaskControl.REVERT or task.pull_request:
            agents[:0] = (x.agent for x in task.records if x.landing)
        first, *others = [*dict.fromkeys(filter(people.is_present, agents))] or agents[:1]
        result = await self._ask(first, task, control, value)
        for agent in others if control is TaskControl.SHARE else ():  # Each has its own pages.
            await self._ask(agent, task, control, value)
        if control is TaskControl.SHARE and set(value.split()) - set(task.latest.shared_with):
            await self._show_review_to_new_readers(task)
        return result

    async def _take(self, events: list[Event]) -> None:
        self._client.sync.apply(*events)
        with suppress(BuzzError):  # The next fetch tries again.
            await self.erase_deleted(events)

    async def _publish(self, remarks: Sequence[TaskRemark], readers: Collection[str]) -> None:
        client = self._client
        for template in reviews.encrypt(remarks, client.identity.keys, readers):
            client.sync.apply(await client.publish(template))

    async def _show_review_to_new_readers(self, task: Task) -> None:
        await self.refresh(task)
        tasks = self._client.state.tasks
        if now := tasks.get(*task.key):
            said = task_reviews.counted_among(now.records, tasks.remarks.of(now.latest))
            await self.pass_on(now, said)

    async def _ask(self, agent: str, task: Task, control: TaskControl, value: str) -> ControlResult:
        people = self._client.state.people
        is_present, name = people.is_present(agent), people[agent].given_name
        try:
            # One that is not seen is asked too, though briefly: it may show no presence.
            return await self._sessions.ask(
                *(agent, control, task.channel),
                checkout=task.checkout,
                value=value,
                may_start=is_present,
            )
        except AgentSilent:
            if people.is_deleted(agent):
                remedy = "It was deleted. Ask another of your agents in that thread, and try again."
            elif people.is_present(agent):
                remedy = "It may still do that, so look at the task before you try again."
            else:
                remedy = f"`buzz --as-me agents start {shlex.quote(name)}` starts it."
            raise AgentSilent(f"{name} did not answer. {remedy}") from None

    def _may_have_tasks(self, channel: str) -> bool:
        state = self._client.state
        members = state.members_of(found) if (found := state.conversations.get(channel)) else []
        return any(each.owner for each in members) or bool(state.tasks.in_place(channel, None))

    def _on_notification(self, notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.ConnectionChanged):
            self._client.state.tasks.pages.mark_all_stale()
            self._with_records.clear()
