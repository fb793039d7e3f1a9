"""A `buzz-acp` process in a channel with its owner."""

import json
import os
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from buzz_core.client.conversation import Conversation
from buzz_core.client.identity import Identity
from buzz_core.client.workspace import Workspace
from buzz_core.protocol import profiles
from buzz_core.protocol.members import Role
from tests.support.programs import SCRIPTED_RUNTIME, started, variables_for
from tests.support.relay import agent_of
from tests.support.waiting import until


def acp_log(folder, method):
    """Return the parameters of each request that the scripted runtime got in this folder."""
    path = folder / "acp.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [each["params"] for each in map(json.loads, lines) if each.get("method") == method]


def prompts_in(folder):
    requests = acp_log(folder, "session/prompt")
    return ["\n".join(block["text"] for block in each["prompt"]) for each in requests]


@dataclass
class Scout:
    owner: Workspace
    channel: Conversation
    identity: Identity
    folder: Path

    @classmethod
    async def enrol(cls, relay, folder):
        owner = await relay.workspace("Ada")
        channel = await owner.create_channel("lab", private=False)
        identity = agent_of(owner.identity)
        await (await relay.bridge(identity)).publish(profiles.describe("Scout"))
        await owner.add_member(channel, identity.key, Role.BOT)
        await owner.load(channel)
        folder.mkdir()
        return cls(owner, channel, identity, folder)

    @asynccontextmanager
    async def running(self, *flags, command=SCRIPTED_RUNTIME, env=None):
        arguments = [
            f"--workdir={self.folder}",
            "--system-prompt=Watch the builds.",
            f"--agent-command={command[0]}",
            f"--agent-args={','.join(command[1:])}",
            *flags,
        ]
        env = (env or os.environ) | variables_for(self.identity, self.owner.relay)
        async with started("buzz-acp", *arguments, ready="Online", env=env) as (process, _):
            yield process

    async def ask(self, text, thread_root=None):
        return await self.owner.send(self.channel, f"@Scout {text}", thread_root)

    def said(self, question):
        replies = (post.message for post in self.channel.thread(question.root))
        # A here-document ends in a line break.
        return [
            replace(reply, text=reply.text.removesuffix("\n"))
            for reply in replies
            if reply.author == self.identity.key
        ]

    async def answer_to(self, question):
        """Wait until the agent is done with a message, and return what it said in that thread."""

        def done():
            marks = [post.reactions for post in self.channel.thread(question.root)]
            return self.said(question) and not any(marks)

        await until(done, lambda: f"so far: {self.channel.thread(question.root)}")
        return [reply.text for reply in self.said(question)]

    async def approval(self):
        return (await until(self.owner.pending_approvals))[0]

    @property
    def prompts(self):
        return prompts_in(self.folder)
