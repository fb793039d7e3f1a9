"""A team's thread to draw: the events of a router, two workers and an aggregator, with no model."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from buzz_core.client.live_client import LiveClient
from buzz_core.nostr import Event, Template
from buzz_core.protocol.agents.jobs import Job, JobRequest
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.kinds import Kind
from buzz_tui.context import Context
from tests.support.relay import dated

CHANNEL = "checkout"
_TASK = "add a refund form and its webhook"
_VERDICT = (
    "To Api and Ui, in parallel.\n"
    "- Api: Its topics include “webhook”.\n- Ui: Its topics include “form”."
)
_JOIN = "Join these results into one answer. Say what conflicts, and what is missing."
_ANSWER = """\
@you The form is at `/refunds`, and its webhook checks each signature.

Conflict: git could not merge the changes to routes.py by Api and Ui."""


@asynccontextmanager
async def staged(context: Context) -> AsyncIterator[None]:
    """Its agents are online meanwhile."""
    workspace, host = context.workspace, context.agents
    channel = await workspace.client.create_channel(CHANNEL, private=False)
    async with AsyncExitStack() as stack:
        team = {}
        for name in ("Router", "Api", "Ui", "Lep", "Joiner"):
            agent = await host.create(name, "A sample.", ["true"], context.home, channel)
            online = LiveClient.connect(
                workspace.relay, host.identity_of(agent), shows_presence=True
            )
            team[name] = await stack.enter_async_context(online)
        await _play(workspace.client, team, channel.id)
        yield


async def _play(asker: LiveClient, team: dict[str, LiveClient], channel: str) -> None:
    start = int(time.time()) + 1  # Dated ahead, to follow the relay's lines about who was added.
    question = messages.post(channel, f"@Router {_TASK}", mentions=[team["Router"].me])
    root = await asker.publish(dated(question, start))
    thread = Thread.under(root.id)

    async def post(name: str, second: int, template: Template) -> Event:
        return await team[name].publish(dated(template, start + second))

    async def give(by: str, second: int, to: str, task: str, parent: str | None = None) -> Job:
        request = JobRequest(
            channel=channel, assignee=team[to].me, task=task, thread=root.id, parent=parent
        )
        return Job(await post(by, second, request.template()))

    async def finish(name: str, second: int, job: Job, cost: float) -> None:
        await post(name, second, job.update(Kind.JOB_RESULT, "Done.", spend=Spend(1, 0, cost)))

    await post("Router", 1, messages.as_notice(messages.post(channel, _VERDICT, thread=thread)))
    api, ui = await give("Router", 1, "Api", _TASK), await give("Router", 2, "Ui", _TASK)
    await finish("Lep", 81, await give("Api", 52, "Lep", "Review the webhook", api.id), 0.06)
    await finish("Api", 94, api, 0.19)
    await finish("Ui", 108, ui, 0.27)
    await finish("Joiner", 125, await give("Router", 109, "Joiner", _JOIN), 0.04)
    await post("Joiner", 125, messages.post(channel, _ANSWER, thread=thread, mentions=[asker.me]))
