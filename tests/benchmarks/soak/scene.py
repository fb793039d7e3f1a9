"""Start a relay, an owner's client, an agent that works in place and one that works in tasks."""

import asyncio
import itertools
import json
import os
import sqlite3
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

from buzz_agents.harness.state.ledger import Ledger
from buzz_core.client.live_client import LiveClient
from buzz_core.local.files import agent_folder, private_folder
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.kinds import MESSAGE_KINDS
from buzz_core.protocol.people import profiles
from buzz_core.protocol.people.members import Role
from tests.benchmarks.soak import client
from tests.benchmarks.soak.link import Link
from tests.benchmarks.soak.program import Program
from tests.support.programs import SCRIPTED_RUNTIME, unused_port, variables_for
from tests.support.relay import agent_of, clients_of, person
from tests.support.sandboxed import git, write

CHANNELS = {
    "talk": None,
    **dict.fromkeys(["asks-1", "asks-2", "actions-1", "actions-2", "ignored"], "Scout"),
    "shop": "Dev",
}
"""With the agent that is in each."""
_FLAGS = {
    "Scout": ("--agents=4", "--approval-hold=5"),
    "Dev": ("--session-policy=thread", "--agents=4"),
}


class Client(Program):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._numbers, self._waiting = itertools.count(), {}

    async def order(self, name, *arguments):
        """Return `None` if it failed, or if the client ended first."""
        await self.is_ready.wait()
        answer = self._waiting[number := next(self._numbers)] = asyncio.Future()
        self.child.stdin.write(f"{json.dumps([number, name, arguments])}\n".encode())
        return await asyncio.shield(answer)

    def on_line(self, line):
        if line.startswith("[") and line.endswith("]"):
            number, answer = json.loads(line)
            self._waiting.pop(number).set_result(answer)
        else:
            self.note(line)

    def on_end(self):
        while self._waiting:
            self._waiting.popitem()[1].set_result(None)


@dataclass
class Scene:
    relay: Program
    client: Client
    harnesses: dict[str, Program]
    witness: LiveClient
    """The soak's own connection, as the owner. It passes no proxy."""
    channels: dict[str, str]
    project: Path
    effects: Path
    """A named pipe, to which a command writes what it has done. A full disk does not affect it."""

    @property
    def programs(self):
        return [self.relay, self.client, *self.harnesses.values()]


@asynccontextmanager
async def scene_in(folder):
    async with AsyncExitStack() as stack:
        enter, port, ada = stack.enter_async_context, unused_port(), person()
        links = {name: await enter(Link(port).listening()) for name in ("client", *_FLAGS)}
        flags = [f"--public-url={link.address.websocket}" for link in links.values()]
        flags += (f"--port={port}", f"--data-dir={folder / 'relay'}")
        relay = await enter(Program("relay", folder).running("relay", flags, {}, "ws://"))
        await relay.is_ready.wait()

        address = RelayAddress("127.0.0.1", port)
        witness = await enter(LiveClient.connect(address, ada, MESSAGE_KINDS))
        agents = {name: agent_of(ada) for name in _FLAGS}
        channels = await _enrol(witness, agents)
        project, logs = _make_folders(folder)

        def variables(name, identity):
            homes = {"HOME": str(project.parent), "BUZZ_HOME": str(folder / f"{name}-home")}
            return homes | variables_for(identity, links[name].address)

        owner = Client("client", folder, links["client"])
        await enter(owner.running(client.__name__, (), variables("client", ada), client.READY))
        harnesses = {name: Program(name, folder, links[name]) for name in agents}
        for name, harness in harnesses.items():
            flags = (
                *_FLAGS[name],
                f"--workdir={project.with_name(name)}",
                f"--agent-command={SCRIPTED_RUNTIME[0]}",
                f"--agent-args={SCRIPTED_RUNTIME[1]},--loads,--hardy",
                f"--allow-write={logs}",
            )
            own = variables(name, agents[name])
            _make_ledger(agent_folder(agents[name].key, Path(own["BUZZ_HOME"])))
            await enter(harness.running("buzz_agents.harness", flags, own, "Online at", relay))
        scene = Scene(relay, owner, harnesses, witness, channels, project, logs / "effects")
        for program in scene.programs:
            await program.is_ready.wait()
        yield scene


async def _enrol(owner, agents):
    """Return the channels' ids, by name."""
    await owner.set_name("Ada")
    async with clients_of(owner.relay) as clients:
        for name, identity in agents.items():
            await (await clients.http_client(identity)).publish(profiles.describe(name))
    ids = {}
    for name, agent in CHANNELS.items():
        channel = await owner.create_channel(name, private=False)
        ids[name] = channel.id
        if agent:
            await owner.add_member(channel, agents[agent].key, Role.BOT)
    return ids


def _make_ledger(folder):
    """As of an agent that first ran an hour ago. Nothing dated before that is owed an answer."""
    Ledger(path := private_folder(folder) / "ledger.db").close()
    with closing(sqlite3.connect(path)) as ledger, ledger:
        ledger.execute("UPDATE origin SET first_started = first_started - 3600")


def _make_folders(folder):
    project, logs = folder / "ada" / "Dev", folder / "logs"
    logs.mkdir()
    os.mkfifo(logs / "effects")
    for name in _FLAGS:
        write(project.with_name(name) / "README.md", "# Shop\n")
        (project.with_name(name) / "acp.jsonl").symlink_to(os.devnull)
    git(project, "init", "--initial-branch=main")
    git(project, "config", "user.name", "Ada")
    git(project, "config", "user.email", "ada@example.org")
    git(project, "add", ".")
    git(project, "commit", "--message=Begin")
    return project, logs
