"""`buzz-tui --demo`: a real relay, harness and repository in a folder that is thrown away."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path

from buzz_agents.config.runtimes import DEMO
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_agents.hosting.local_agents import stop_all_agents
from buzz_agents.hosting.own_relay import stop_own_relay
from buzz_agents.sandbox.support import probe
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.transport.http import HttpClient
from buzz_core.client.workspace import Workspace
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_tui.context import Context, Options, open_context
from buzz_tui.startup import demo_shop

_CHANNEL = "shop"
_TOPIC = "A demo. Scroll up for tips"
_JOB = "Follows a script, with no model. Its edits and test runs are real."
_REQUESTS = ("add discount codes", "fix the flaky test", "update tax rates")
_POLL_SECONDS = 0.05

_INTRODUCTION = (
    "I am a **script**, not a model, but my edits and tests are real. It all goes when you quit."
)
_WITH_TASKS = f"""\
- `f5` lists the tasks: `d` review, `L` land, `u` undo.
- `enter` there opens one. Reply to get another change.
- Try `@{DEMO.name} add free shipping`, or a question."""
_WITHOUT_GIT = f"""\
- `ctrl+t` shows my steps, and `ctrl+r` what I ask for.
- Then try `@{DEMO.name} fix the flaky test`, or a question.

**Git is missing**, so there are no tasks, diffs or undo. I work in the folder itself, one turn \
at a time, and ask before each edit and command."""
_WITHOUT_SANDBOX = (
    "**No sandbox can start here**, so I ask before each edit and command. "
    "`buzz-tui --doctor` says why."
)


@asynccontextmanager
async def open_demo(
    options: Options, runtime: Sequence[str] = DEMO.command, requests: Sequence[str] = _REQUESTS
) -> AsyncIterator[Context]:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="buzz-demo-")))
        home, shop = folder / "home", folder / "shop"  # A sandbox hides all that is in the first.
        stack.push_async_callback(asyncio.to_thread, stop_own_relay, home)
        stack.push_async_callback(asyncio.to_thread, stop_all_agents, home)
        has_git = await asyncio.to_thread(demo_shop.create, shop)
        demo = Options(home=home, name=options.name or "you", channel=options.channel or _CHANNEL)
        context = await stack.enter_async_context(open_context(demo))
        workspace = context.workspace
        channel = await workspace.client.create_channel(_CHANNEL, private=False)
        await workspace.client.update_channel(channel, ChannelChanges(topic=_TOPIC))
        agent = await context.agents.create(DEMO.name, _JOB, runtime, shop, channel)
        welcome = await asyncio.to_thread(_welcome, has_git=has_git)
        async with HttpClient(workspace.relay, context.agents.identity_of(agent)) as as_agent:
            await as_agent.publish(messages.post(channel.id, welcome))
        requests = requests if has_git else requests[:1]
        stack.callback(asyncio.create_task(_ask(workspace, channel, agent, requests)).cancel)
        yield replace(context, is_demo=True)


def _welcome(*, has_git: bool) -> str:
    text = f"{_INTRODUCTION}\n{_WITH_TASKS if has_git else _WITHOUT_GIT}"
    return f"{text}\n\n{_WITHOUT_SANDBOX}" if probe().problem else text


async def _ask(
    workspace: Workspace, channel: Conversation, agent: AgentConfig, requests: Sequence[str]
) -> None:
    """The window starts the agent once it is drawn, and reports it if that fails."""
    while not workspace.state.people.is_present(agent.key):
        await asyncio.sleep(_POLL_SECONDS)
    for request in requests:
        workspace.post(channel, f"@{agent.name} {request}")
