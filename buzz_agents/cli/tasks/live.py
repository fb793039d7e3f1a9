"""The socket over which a command asks a task's agent, and what it prints afterwards."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from buzz_agents.cli.common import output
from buzz_agents.cli.tasks import rows
from buzz_agents.cli.tasks.lookup import TaskReader
from buzz_core.client.state.tasks import Task
from buzz_core.text import one_line

if TYPE_CHECKING:
    from buzz_core.client.sync.task_review import TaskReview


@asynccontextmanager
async def review_of(reader: TaskReader, task: Task) -> AsyncIterator["TaskReview"]:
    # Late: the commands that only read need no socket.
    from buzz_core.client.live_client import LiveClient
    from buzz_core.client.sync.agent_activity import AgentActivityFeed
    from buzz_core.client.sync.task_feed import TaskFeed
    from buzz_core.client.sync.task_review import TaskReview

    http = reader.queries.http
    async with LiveClient.connect(http.relay, http.identity) as client:
        feed = TaskFeed(client, AgentActivityFeed(client).sessions)
        await feed.refresh(task)
        yield TaskReview(client, feed, task.key)


async def outcome(reader: TaskReader, task: Task, text: str, **fields: object) -> object:
    if output.is_table():
        return one_line(text, 1000)
    reader.apply(await reader.api.listed(is_open=True, also=[task.checkout]))
    reader.apply(await reader.api.reviews_of([task.checkout]))
    task = reader.state.tasks.get(*task.key) or task
    return {"message": text} | rows.details_of(reader.state, task) | fields
