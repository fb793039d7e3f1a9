"""The agents that this machine runs: creating, starting and stopping them."""

import asyncio
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from buzz_agents.hosting import launcher
from buzz_core.client.bridge import Bridge
from buzz_core.client.conversation import Conversation
from buzz_core.client.identity import Identity
from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError, InvalidInput, Refused
from buzz_core.local import files
from buzz_core.local.instance import Instance
from buzz_core.local.keyfile import ensure_keys, read_keys
from buzz_core.local.stores import Document
from buzz_core.nostr import Keys
from buzz_core.nostr.event import HexId
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol import agents, profiles
from buzz_core.protocol.members import Role
from buzz_core.protocol.messages import check_size
from buzz_core.text import one_line

_RECORD = "agent.json"


class Agent(Document):
    key: HexId
    owner: HexId
    name: str
    job: str
    command: list[str]
    folder: str
    """Where the runtime works."""
    auth_tag: str
    relay: str | None
    """`None` is the owner's own workspace, wherever that listens."""


@dataclass(frozen=True)
class AgentHost:
    """My agents in one workspace."""

    workspace: Workspace
    home: Path
    is_own_workspace: bool

    def all(self) -> list[Agent]:
        records = (Agent.load(folder / _RECORD) for folder in _folders(self.home))
        here = (self.workspace.me, self._relay)
        return [agent for agent in records if agent and (agent.owner, agent.relay) == here]

    def running(self) -> list[Agent]:
        return [agent for agent in self.all() if self._instance(agent.key).is_running()]

    def check_name(self, name: str) -> str:
        name, me = profiles.clean_name(name), self.workspace.people[self.workspace.me]
        if name.casefold() in map(str.casefold, [me.name, *(each.name for each in self.all())]):
            raise InvalidInput(f"The name {name} is taken. Choose another.")
        return name

    async def create(
        self, name: str, job: str, command: Sequence[str], folder: Path, channel: Conversation
    ) -> Agent:
        """Give a new agent its key, attestation, profile and membership. It is not yet started."""
        name = self.check_name(name)
        check_job(job)
        check_folder(folder)
        keys = Keys.generate()
        attestation = Attestation.issue(self.workspace.identity.keys, keys.public)
        agent = Agent(
            key=keys.public,
            owner=self.workspace.me,
            name=name,
            job=job.strip(),
            command=list(command),
            folder=str(folder.absolute()),
            auth_tag=attestation.to_json(),
            relay=self._relay,
        )
        state = self._instance(agent.key).folder
        ensure_keys(state / "agent.key", keys)
        try:
            await self._enrol(agent, channel)
        except BuzzError:
            shutil.rmtree(state)
            raise
        agent.save(state / _RECORD)
        return agent

    def identity_of(self, agent: Agent) -> Identity:
        keys = read_keys(self._instance(agent.key).folder / "agent.key")
        return Identity.with_auth_tag(keys, agent.auth_tag)

    async def start(self, agent: Agent) -> None:
        try:
            await asyncio.to_thread(self._start, agent)
        except BuzzError as error:
            raise BuzzError(f"{agent.name} did not start. {error}") from None

    async def stop(self, agent: Agent) -> None:
        instance = self._instance(agent.key)
        instance.keep_stopped()
        await asyncio.to_thread(_stop, instance)

    def to_resume(self) -> list[Agent]:
        """Return the agents that should be running: all but those that their owner stopped."""
        return [agent for agent in self.all() if not self._instance(agent.key).is_kept_stopped()]

    @property
    def _relay(self) -> str | None:
        return None if self.is_own_workspace else self.workspace.relay.canonical.websocket

    def _instance(self, key: str) -> Instance:
        return Instance(files.agent_folder(key, self.home))

    async def _enrol(self, agent: Agent, channel: Conversation) -> None:
        # Membership first: it is the step that a relay may refuse, and it leaves nothing behind.
        await self.workspace.add_member(channel, agent.key, Role.BOT)
        async with Bridge(self.workspace.relay, self.identity_of(agent)) as bridge:
            await bridge.publish(profiles.describe(agent.name, one_line(agent.job)))
        with suppress(Refused):  # Older Buzz relays keep no directory of agents.
            await self.workspace.publish(agents.record(agent.key, agent.name))

    def _start(self, agent: Agent) -> None:
        instance = self._instance(agent.key)
        job_file = instance.folder / "job.md"
        arguments = [
            f"--relay-url={self.workspace.relay}",
            f"--private-key-file={instance.folder / 'agent.key'}",
            f"--system-prompt-file={job_file}",
            f"--workdir={agent.folder}",
            f"--agent-command={agent.command[0]}",
            "--agent-args=",
            *(f"--agent-arg={argument}" for argument in agent.command[1:]),
        ]
        variables = {"BUZZ_AUTH_TAG": agent.auth_tag, "BUZZ_HOME": str(self.home)}
        with launcher.launch_lock(instance):
            files.write_private(job_file, agent.job.encode())
            launcher.start(instance, "buzz_agents.harness", arguments, variables)


def check_job(job: str) -> None:
    if not check_size(job, "job").strip():
        raise InvalidInput("Describe the agent's job in a sentence or two.")


def check_folder(folder: Path) -> None:
    if not os.path.isdir(folder):  # noqa: PTH112 - `Path.is_dir` raises for a name that is too long
        raise InvalidInput(f"There is no folder {one_line(str(folder))}. Fix the path.")


def stop_all_agents(home: Path) -> int:
    """Stop every agent that was created here, and return how many were running."""
    return sum(_stop(Instance(folder)) for folder in _folders(home))


def _folders(home: Path) -> list[Path]:
    return sorted(record.parent for record in home.glob(f"agents/*/{_RECORD}"))


def _stop(instance: Instance) -> bool:
    with launcher.launch_lock(instance):
        return launcher.stop(instance)
