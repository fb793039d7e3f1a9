"""The owner's client: a `Workspace` with its cache and outbox, which takes orders on its input."""

import asyncio
import json
import logging
import os
import sys
from pathlib import Path

from buzz_core.client.identity import Identity
from buzz_core.client.sync.task_review import TaskReview
from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError
from buzz_core.nostr import Keys
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.tasks.landings import LandingChoice

READY = "The client is ready"
_LANDING_SECONDS = 6
"""A control that is lost would be awaited for a minute."""


class Orders:
    def __init__(self, workspace):
        self._workspace, self._state = workspace, workspace.state

    async def post(self, channel, text, root):
        self._workspace.post(self._state.conversations[channel], text, root)
        return True

    async def approvals(self):
        """Return the ids and commands of some that wait, but are not meant to be left."""
        waiting = self._state.pending_approvals()
        return [(x.id, x.action) for x in waiting if not x.action.endswith("# ignored")][:10]

    async def decide(self, id_, allow):
        for approval in self._state.pending_approvals():
            if approval.id == id_:
                await self._workspace.decide(approval, allow=allow)
                return True
        return None

    async def land(self, root, message):
        """Return the commit, as the harness's answer or the task's record gives it."""
        client, feed = self._workspace.client, self._workspace.tasks
        client.sync.apply(*await feed.api.of_threads([root]))
        for task in self._state.tasks.named(root):
            if task.landing:
                return task.landing.commit
            async with asyncio.timeout(_LANDING_SECONDS):
                result = await TaskReview(client, feed, task.key).land(LandingChoice(), message)
            return result.landing.commit
        return None

    async def unsent(self):
        return {"entries": [[x.text, x.refusal] for x in self._state.outbox_entries[:10]]}

    async def lacking(self, channel, ids):
        conversation = self._state.conversations[channel]
        await self._workspace.load(conversation)
        while not conversation.complete:
            await self._workspace.load_older(conversation)
        return {"ids": [id_ for id_ in ids if not conversation.post(id_)]}

    async def obey(self, number, name, arguments):
        try:
            answer = await getattr(self, name)(*arguments)
        except (BuzzError, TimeoutError) as error:
            answer = None
            logging.info("Could not %s %s: %r", name, arguments[:1], error)
        except Exception:
            answer = None
            logging.exception("Could not %s", name)
        os.write(1, f"{json.dumps([number, answer])}\n".encode())


async def main():
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    relay = RelayAddress.parse(os.environ["BUZZ_RELAY_URL"])
    identity = Identity(Keys.parse(os.environ["BUZZ_PRIVATE_KEY"]))
    lines = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(lines)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    opening = Workspace.open(relay, identity, folder=Path(os.environ["BUZZ_HOME"]))
    async with opening as workspace, asyncio.TaskGroup() as obeying:
        print(READY, flush=True)
        async for line in lines:
            obeying.create_task(Orders(workspace).obey(*json.loads(line)))


if __name__ == "__main__":
    asyncio.run(main())
