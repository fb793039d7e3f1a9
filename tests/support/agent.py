"""A `buzz-acp` process in a channel with its owner."""

import json
import os
import sqlite3
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.sandbox import variables as sandbox_variables
from buzz_core.client.api.queries import Queries
from buzz_core.client.identity import Identity
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.transport.http import HttpClient
from buzz_core.client.workspace import Workspace
from buzz_core.local.files import agent_folder, home, private_folder
from buzz_core.protocol.agents import directory
from buzz_core.protocol.chat import presence
from buzz_core.protocol.people import profiles
from buzz_core.protocol.people.members import Role
from tests.support.programs import SCRIPTED_RUNTIME, started, variables_for
from tests.support.relay import agent_of
from tests.support.waiting import until


def acp_messages(folder, method):
    """Return each message of this method that the scripted runtime got in this folder."""
    path = folder / "acp.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [each for each in map(json.loads, lines) if each.get("method") == method]


def acp_log(folder, method):
    return [each["params"] for each in acp_messages(folder, method)]


def own_variables(server):
    """Return an MCP server's variables, without those that a sandbox gives to every server."""
    common = sandbox_variables.for_sandbox(Path(), 0) | sandbox_variables.for_servers(
        os.environ, ()
    )
    return {x["name"]: x["value"] for x in server["env"] if x["name"] not in common}


def prompts_in(folder):
    requests = acp_log(folder, "session/prompt")
    return ["\n".join(block.get("text", "") for block in each["prompt"]) for each in requests]


def write_pack(folder, personas, files, **manifest):
    """`personas` has the frontmatter of each, by name."""
    paths = {name: f"agents/{name}.persona.md" for name in personas}
    manifest = {"id": "crew", "name": "Crew", "version": "1.0.0", **manifest}
    files = files | {".plugin/plugin.json": json.dumps(manifest | {"personas": [*paths.values()]})}
    for name, fields in personas.items():
        head = {"name": name, "display_name": name.title(), "description": "Helps", **fields}
        lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in head.items())
        files[paths[name]] = f"---\n{lines}---\nYou are {name}, of the crew.\n"
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def skill(name, text="Do it well."):
    return {f"skills/{name}/SKILL.md": f"---\nname: {name}\ndescription: How\n---\n{text}\n"}


@dataclass
class Scout:
    owner: Workspace
    channel: Conversation
    identity: Identity
    folder: Path
    name: str = "Scout"
    home: Path | None = None
    """Its BUZZ_HOME, if that is not the test's."""

    @classmethod
    async def enrol(cls, relay, folder, identity=None):
        owner = await relay.workspace("Ada", identity)
        channel = await owner.client.create_channel("lab", private=False)
        await owner.load(channel)
        return await cls(owner, channel, None, folder.parent).sibling(relay, "Scout", folder=folder)

    async def sibling(self, relay, name, gate=None, folder=None):
        """Another agent of the same owner, in the same channel."""
        identity, folder = agent_of(self.owner.identity), folder or self.folder.with_name(name)
        await (await relay.http_client(identity)).publish(profiles.describe(name))
        if gate:
            await self.owner.client.publish(directory.record(identity.key, name, gate))
        await self.owner.client.add_member(self.channel, identity.key, Role.BOT)
        await until(lambda: self.owner.state.people[identity.key].name == name)
        folder.mkdir()
        return Scout(self.owner, self.channel, identity, folder, name)

    async def in_new_channel(self, name, **options):
        channel = await self.owner.client.create_channel(name, private=False, **options)
        await self.owner.load(channel)
        await self.owner.client.add_member(channel, self.key, Role.BOT)
        return replace(self, channel=channel)

    @property
    def key(self):
        return self.identity.key

    @asynccontextmanager
    async def running(
        self,
        *flags,
        command=SCRIPTED_RUNTIME,
        env=None,
        at=None,
        ready="Online",
        job="Watch the builds.",
    ):
        arguments = [
            f"--workdir={self.folder}",
            *([f"--system-prompt={job}"] if job else []),
            f"--agent-command={command[0]}",
            f"--agent-args={','.join(command[1:])}",
            *flags,
        ]
        env = (env or os.environ) | variables_for(self.identity, at or self.owner.relay)
        env["BUZZ_HOME"] = str(self.home or home())
        async with started("buzz-acp", *arguments, ready=ready, env=env) as (process, _):
            yield process

    async def ask(self, text, thread_root=None):
        return await self.owner.send(self.channel, f"@{self.name} {text}", thread_root)

    async def ask_ahead(self, text):
        """Ask before its first start, which by itself would look back only five seconds."""
        folder = private_folder(agent_folder(self.key, self.home or home()))
        Ledger(folder / "ledger.db").close()
        return await self.ask(text)

    async def play(self, *steps, thread_root=None):
        """Ask it something, and have its runtime follow these steps."""
        (self.folder / "play.json").write_text(json.dumps(steps))
        return await self.ask("play", thread_root)

    async def post_as_agent(self, text, question):
        async with HttpClient(self.owner.relay, self.identity) as http:
            await Queries(http).send(self.channel.id, text, reply_to=question.id)

    async def busy(self, how="hang", thread_root=None):
        count = len(self.prompts)
        question = await self.ask(how, thread_root)
        await until(lambda: len(self.prompts) > count)
        return question

    def said(self, question):
        said = self.channel.messages_after(question, self.key)
        # A here-document ends in a line break.
        return [replace(reply, text=reply.text.removesuffix("\n")) for reply in said]

    async def words(self, question, count):
        """Wait for this many replies, notices included, and return them."""
        await until(lambda: len(self.said(question)) >= count, lambda: f"{self.said(question)}")
        return [reply.text for reply in self.said(question)]

    async def answer_to(self, question):
        """Wait until the agent is done with a message, and return what it said in that thread."""
        await until(lambda: self.said(question), lambda: f"no reply; prompts: {self.prompts}")
        await self.wait_until_idle()
        return [reply.text for reply in self.said(question)]

    async def wait_until_idle(self):
        """Wait until it has finished with all that it has taken up in this channel."""
        path = agent_folder(self.key, self.home or home()) / "ledger.db"

        def is_done():
            with closing(sqlite3.connect(path)) as ledger:
                held = "SELECT 1 FROM marks WHERE channel = ?"
                return not ledger.execute(held, [self.channel.id]).fetchone()

        await until(is_done)
        await self.owner.client.publish(
            presence.announce(presence.PresenceStatus.ONLINE)
        )  # A fence.

    async def approval(self):
        return (await until(self.owner.state.pending_approvals))[0]

    def spent(self):
        """What its ledger has booked, also in a test that runs past midnight."""
        with closing(Ledger(agent_folder(self.key, self.home or home()) / "ledger.db")) as ledger:
            return ledger.spent_on(today := date.today()) + ledger.spent_on(today - timedelta(1))

    @property
    def sessions(self):
        return self.owner.agent_activity.sessions

    @property
    def prompts(self):
        return prompts_in(self.folder)
