"""`buzz-tui --demo`: a real relay and a real harness in a folder that is thrown away."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from buzz_agents.config.runtimes import DEMO
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_agents.hosting.local_agents import stop_all_agents
from buzz_agents.hosting.own_relay import stop_own_relay
from buzz_core.client.transport.http import HttpClient
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.people.members import Role
from buzz_tui.context import FIRST_CHANNEL, Context, Options, open_context

_JOB = "A scripted stand-in for a real agent."

_WELCOME = """\
This is a **throwaway** workspace with sample content; it goes when you quit.

- Mention `@Scout (scripted)` to get an answer in a thread.
- Ask it to *push* to see how you approve what an agent does.
- `ctrl+o` opens the canvas, and `f1` lists every key."""

_DIAGNOSIS = """\
The lock file is stale: `httpx` moved on, and it did not.

```diff
-httpx==0.27.0
+httpx==0.28.1
```
Mention me with *push* to see how you approve a fix."""

_CHECKLIST = """\
The checks for **2.4**, also kept in the canvas:

| Check | Result |
|---|---|
| Unit tests | 412 passed |
| Upgrade from 2.3 | passed |
| Lock file | stale, fix ready |"""

_REVIEW = """\
One finding in `auth.py`: a token is compared with `==`, which leaks timing.

```python
def check(token: str, expected: str) -> bool:
    return hmac.compare_digest(token, expected)
```"""

_CANVAS = """\
# Release 2.4

Ships **Friday**, once the lock file is fixed.

## Checklist

1. Refresh the lock file
2. Tag `v2.4.0`
3. Publish the notes

> Decision: the new importer waits for 2.5.
"""


@asynccontextmanager
async def open_demo(options: Options) -> AsyncIterator[Context]:
    with tempfile.TemporaryDirectory(prefix="buzz-demo-") as folder:
        home = Path(folder)
        demo = Options(home=home, name=options.name or "you", channel=options.channel or "release")
        try:
            async with open_context(demo) as context:
                await _create_samples(context, home)
                yield replace(context, is_demo=True)
        finally:
            await asyncio.to_thread(stop_all_agents, home)
            await asyncio.to_thread(stop_own_relay, home)


async def _create_samples(context: Context, home: Path) -> None:
    workspace = context.workspace
    general = await workspace.client.create_or_join(FIRST_CHANNEL)
    await workspace.send(general, _WELCOME)
    release = await workspace.client.create_channel("release", private=False)
    security = await workspace.client.create_channel("security", private=True)
    await workspace.client.update_channel(release, ChannelChanges(topic="Ship 2.4 on Friday"))
    await workspace.save_canvas(release, _CANVAS, None)
    scout = await context.agents.create("Scout (scripted)", _JOB, DEMO.command, home, release)
    for channel in (general, security):
        await workspace.client.add_member(channel, scout.key, Role.BOT)
    await _write_history(context, scout, release.id, security.id)


async def _write_history(context: Context, scout: AgentConfig, release: str, security: str) -> None:
    """Write the sample history. It mentions nobody, so it wakes nobody."""
    workspace = context.workspace
    async with HttpClient(workspace.relay, context.agents.identity_of(scout)) as as_scout:
        question = await workspace.client.publish(messages.post(release, "Scout, why did CI fail?"))
        checklist = await as_scout.publish(messages.post(release, _CHECKLIST))
        await workspace.client.publish(reactions.react(checklist.event_id, "👍"))
        await workspace.client.publish(
            messages.post(release, "We tag once that fix is in. `ctrl+t` shows it.")
        )
        await as_scout.publish(messages.post(security, _REVIEW))
        await as_scout.publish(messages.post(release, _DIAGNOSIS, thread=Thread.under(question.id)))
