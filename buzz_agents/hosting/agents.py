"""The agents whose keys this machine holds: creating, starting and stopping them."""

import asyncio
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from buzz_agents.config.runtimes import BUILT_IN
from buzz_agents.config.settings import SandboxMode
from buzz_agents.hosting import local_agents
from buzz_agents.hosting.agent_config import AgentConfig, AgentFolder
from buzz_agents.hosting.built_in import ProviderAccess
from buzz_agents.hosting.deployments import NEXT_LAUNCH
from buzz_agents.hosting.own_relay import OwnRelay
from buzz_agents.hosting.remote import relay_address
from buzz_agents.redaction import redacted
from buzz_agents.sandbox import read_only, work_folders
from buzz_agents.sandbox.support import ASKS_MEANWHILE, probe
from buzz_core.client.identity import Identity
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import BuzzError, InvalidInput, NotAdmitted, NotFound, Refused, StorageError
from buzz_core.local import files
from buzz_core.local.keyfile import ensure_keys
from buzz_core.nostr import Keys
from buzz_core.nostr.address import RelayAddress
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol.agents import directory
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.protocol.chat import channels
from buzz_core.protocol.chat.messages import check_size
from buzz_core.protocol.people import members, moderation, profiles
from buzz_core.protocol.people.members import Role
from buzz_core.text import one_line

if TYPE_CHECKING:
    from buzz_agents.hosting.remote.control import RemoteAgent

CANNOT_BAN = (
    "On this relay only an admin can ban a key. Until one does, a copy of the agent's key "
    "can still read and post as your agent."
)
_ONLY_THE_JOB = "Of its persona, only the job and the team's instructions were sent."
# The loop has only a few threads, which slow starts would keep from all other work.
_STARTS = ThreadPoolExecutor(local_agents.AT_ONCE)


class UnreadableAgent(msgspec.Struct, frozen=True):
    """An agent whose record is damaged, or was written by a newer version."""

    folder: AgentFolder
    key: str | None
    name: str | None
    """From its profile. With `key`, it is `None` if this workspace does not know the agent."""
    cause: str

    def __str__(self) -> str:
        return f"{self.name or 'An agent'} cannot be used. {self.cause}"


class AgentDeletion(msgspec.Struct, frozen=True):
    is_banned: bool
    """Whether the relay has banned the key, so that no copy of it works."""
    left: str
    """A warning, if secrets may be left on another machine."""


@dataclass(frozen=True)
class AgentHost:
    """My agents in one workspace."""

    client: LiveClient
    home: Path
    is_own_workspace: bool

    def all(self) -> list[AgentConfig]:
        """Leave out the agents that are `unreadable`, so that the others still work."""
        found = []
        for folder in AgentFolder.all_in(self.home):
            with suppress(StorageError):
                if agent := self._load(folder):
                    found.append(agent)
        return found

    def unreadable(self) -> list[UnreadableAgent]:
        """Return the agents whose records cannot be read, and note the cause in the log of each."""
        found = []
        for folder in AgentFolder.all_in(self.home):
            try:
                self._load(folder)
            except StorageError as error:
                people = self.client.state.people.all_profiles()
                profile = next((x for x in people if self.folder_of(x.key) == folder), None)
                key, name = (profile.key, profile.given_name) if profile else (None, None)
                found.append(UnreadableAgent(folder, key, name, one_line(str(error), 600)))
                folder.log_once(found[-1].cause)
        return found

    def find_unreadable(self, key: str) -> UnreadableAgent | None:
        return next((agent for agent in self.unreadable() if agent.key == key), None)

    def running(self) -> list[AgentConfig]:
        return [agent for agent in self.all() if self.is_running(agent)]

    def get(self, key: str) -> AgentConfig | None:
        return next((agent for agent in self.all() if agent.key == key), None)

    def named(self, name: str) -> AgentConfig:
        wanted, mine = profiles.clean_name(name).casefold(), self.all()
        for agent in mine:
            if agent.name.casefold() == wanted:
                return agent
        for unreadable in self.unreadable():
            if unreadable.name and unreadable.name.casefold() == wanted:
                raise StorageError(str(unreadable))
        yours = ", ".join(agent.name for agent in mine) or "none yet"
        raise NotFound(f"No agent of that name runs from this machine. Yours: {yours}.")

    def is_running(self, agent: AgentConfig) -> bool:
        if agent.place:
            return self.client.state.people.is_present(agent.key)
        return self.folder_of(agent.key).process.is_running()

    def remote(self, agent: AgentConfig) -> "RemoteAgent | None":
        if agent.place is None:
            return None
        # Late: most people have no remote agent.
        from buzz_agents.hosting.remote.control import RemoteAgent

        return RemoteAgent(self.client, self.home, self._own_relay, agent, agent.place)

    def warnings(self, agent: AgentConfig) -> list[str]:
        warnings, remote = agent.warnings(), self.remote(agent)
        if remote is None:
            if agent.limits.sandbox is SandboxMode.ON and (support := probe()).problem:
                warnings.append(f"{support} {_meanwhile(agent)}")
            return warnings
        if agent.persona and (last := remote.deployment) and not last.carries_persona:
            warnings.append(_ONLY_THE_JOB)
        if self.is_running(agent):
            if remote.has_new_settings:
                warnings.append(NEXT_LAUNCH)
        elif (last := remote.deployment) and last.problem:
            warnings.append(f"Its last start failed. {last.problem}")
        return warnings

    def relay_for_remote_agents(self, typed: str = "") -> RelayAddress:
        own = self._own_relay
        return relay_address.relay_for(self.client.relay, own.sharing if own else None, typed)

    def folder_of(self, key: str) -> AgentFolder:
        return AgentFolder.of(key, self.home)

    def log_tail(self, agent: AgentConfig, lines: int) -> str:
        if agent.place:
            return f"Its log is on the machine that runs it, through {agent.place.provider}."
        return self.folder_of(agent.key).log_tail(lines)

    def check_name(self, name: str, except_key: str = "") -> str:
        """Return the cleaned name if it is free.

        The agent with `except_key` may keep its name, even if a person has since taken it too.
        """
        name = profiles.clean_name(name)
        people, mine = self.client.state.people, self.all()
        persons = [people[self.client.me], *(x for x in people.all_profiles() if not x.owner)]
        taken = {x.given_name.casefold() for x in persons} | {x.name.casefold() for x in mine}
        taken |= {x.name.casefold() for x in self.unreadable() if x.name}
        taken -= {x.name.casefold() for x in mine if x.key == except_key}
        if name.casefold() in taken:
            raise InvalidInput(f"The name {name} is taken. Choose another.")
        return name

    async def create(
        self,
        name: str,
        job: str,
        command: Sequence[str],
        folder: Path,
        channel: Conversation | None,
        access: ProviderAccess | None = None,
        **more: object,
    ) -> AgentConfig:
        """Give a new agent its key, attestation, profile and membership. It is not yet started.

        `more` sets its other fields.
        """
        keys = Keys.generate()
        attestation = Attestation.issue(self.client.identity.keys, keys.public)
        agent = AgentConfig(
            key=keys.public,
            owner=self.client.me,
            name=name,
            job=job,
            command=list(command),
            folder=str(folder.absolute()),
            auth_tag=attestation.to_json(),
            relay=self._relay,
        )
        agent = self._checked(replace(agent, **more), access)
        agent_folder = self.folder_of(agent.key)
        ensure_keys(agent_folder.key_file, keys)
        try:
            # Membership first: a relay may refuse it, and then nothing is left behind.
            if channel:
                await self.client.add_member(channel, agent.key, Role.BOT)
            await self._publish_profile(agent)
        except BuzzError:
            shutil.rmtree(agent_folder.path)
            raise
        self._save(agent, access)
        return agent

    async def update(
        self, agent: AgentConfig, access: ProviderAccess | None = None, *, is_gone: bool = False
    ) -> str:
        """Save a changed agent. Return a warning if a move leaves secrets at its last place.

        A local one is restarted, so that its gate never differs from the published one. A remote
        one keeps running with its old settings. Moving one that was not seen to stop raises
        `MayBeRunning`, unless its owner says that it `is_gone`.
        """
        agent = self._checked(agent, access)
        folder = self.folder_of(agent.key)
        before = self.get(agent.key) or agent
        if agent.place != before.place and (moved := self.remote(agent)):
            await moved.check_provider()
        remote, left = self.remote(before), ""
        if remote and not remote.place.is_same_place(agent.place):
            left = await remote.release(is_gone=is_gone)
            folder.process.keep_stopped()
        deployed = remote.active_deployment if remote else None
        was_running = not remote and await asyncio.to_thread(local_agents.stop, folder)
        try:
            await self._publish_profile(replace(agent, gate=deployed.gate) if deployed else agent)
            self._save(agent, access)
        finally:
            # The watcher may have started it meanwhile, with its old settings.
            was_restarted = not remote and await asyncio.to_thread(local_agents.stop, folder)
            stored = self.get(agent.key) if was_running or was_restarted else None
            if stored and not stored.place:
                await self.start(stored)
        return left

    async def delete(self, agent: AgentConfig) -> AgentDeletion:
        """Stop it, take it out of its channels and destroy its key. What it wrote stays."""
        remote = self.remote(agent)
        await (remote.stop_if_online() if remote else self.stop_here(agent))
        with suppress(NotAdmitted):  # It is banned already.
            await self._leave_channels(agent)
        await self._publish_record(replace(agent, gate=Gate(RespondTo.NOBODY)), deleted=True)
        is_banned = await self._is_banned(agent) or await self._ban(agent)
        left = await remote.remove(erase=True) if remote else ""
        with files.writing(self.home):
            shutil.rmtree(self.folder_of(agent.key).path)
        return AgentDeletion(is_banned, left)

    def identity_of(self, agent: AgentConfig) -> Identity:
        return self.folder_of(agent.key).identity(agent)

    def access_of(self, agent: AgentConfig) -> ProviderAccess | None:
        return self.folder_of(agent.key).provider_access(agent)

    async def start(self, agent: AgentConfig, *, unless_changed: bool = False) -> None:
        try:
            if remote := self.remote(agent):
                await remote.start(partial(self._publish_record, agent))
            else:
                own = self._own_relay.folder if self._own_relay else None
                arguments = (agent, self.client.relay, self.home, own, unless_changed)
                await asyncio.wrap_future(_STARTS.submit(local_agents.start, *arguments))
        except BuzzError as error:
            raise BuzzError(f"{agent.name} did not start. {error}") from None

    async def stop(self, agent: AgentConfig) -> None:
        remote = self.remote(agent)
        await (remote.stop() if remote else self.stop_here(agent))

    async def stop_here(self, agent: AgentConfig) -> None:
        if agent.place:
            raise InvalidInput(
                f"{agent.name} runs on {agent.place.provider}, not here. Stop it with "
                f"/stop {agent.name}, and edit it to move it to this machine."
            )
        await asyncio.to_thread(local_agents.stop, self.folder_of(agent.key), keep_stopped=True)

    def to_resume(self) -> list[AgentConfig]:
        """Return the agents that should run here: all but those that their owner stopped."""
        here = (agent for agent in self.all() if not agent.place)
        return [agent for agent in here if not self.folder_of(agent.key).process.is_kept_stopped()]

    @property
    def _relay(self) -> str | None:
        return None if self.is_own_workspace else self.client.relay.canonical.websocket

    @property
    def _own_relay(self) -> OwnRelay | None:
        return OwnRelay(self.client.me, self.home) if self.is_own_workspace else None

    def _load(self, folder: AgentFolder) -> AgentConfig | None:
        """Return the folder's agent if it is mine in this workspace."""
        agent = folder.load()
        if agent is None or (agent.owner, agent.relay) != (self.client.me, self._relay):
            return None
        if agent.place:
            folder.deployment()  # Raises if damaged: no use of a remote agent works without it.
        return agent

    def _save(self, agent: AgentConfig, access: ProviderAccess | None) -> None:
        folder = self.folder_of(agent.key)
        has_new_access = access and access != self.access_of(self.get(agent.key) or agent)
        # The old key goes first, so that a crash cannot leave it paired with a new address.
        if has_new_access or not agent.provider:
            with files.writing(folder.path):
                folder.provider_key_file.unlink(missing_ok=True)
        folder.save(agent)
        if access:
            files.write_private(folder.provider_key_file, f"{access.key}\n".encode())

    def _checked(self, agent: AgentConfig, access: ProviderAccess | None) -> AgentConfig:
        if access:
            agent = replace(agent, provider=access.provider.id, address=access.address)
        check_job(agent.job)
        is_router = self.folder_of(agent.key).team_file.exists()
        if agent.read_only and agent.limits.sandbox is SandboxMode.OFF and not is_router:
            read_only.check_without_sandbox(agent.command[0] == BUILT_IN.command[0], None)
        if remote := self.remote(agent):
            remote.check()
            agent = replace(agent, folder="")
        else:
            check_folder(Path(agent.folder))
            if agent.limits.sandbox is not SandboxMode.OFF:
                work_folders.check_for_sandbox(Path(agent.folder))
        if agent.gate.mode is RespondTo.ALLOWLIST and not agent.gate.allowlist:
            raise InvalidInput("Name at least one person who may talk to it.")
        return replace(agent, name=self.check_name(agent.name, agent.key), job=agent.job.strip())

    async def _leave_channels(self, agent: AgentConfig) -> None:
        async with HttpClient(self.client.relay, self.identity_of(agent)) as http:
            for record in await http.query_all(members.memberships_of(agent.key)):
                with suppress(Refused):  # A DM cannot be left, nor a channel that it alone owns.
                    await http.publish(members.leave(channels.id_of_record(record)))

    async def _ban(self, agent: AgentConfig) -> bool:
        """Block's relay takes a ban only from its admins."""
        with suppress(Refused):
            await self.client.http.publish(moderation.ban(agent.key))
        return await self._is_banned(agent)

    async def _is_banned(self, agent: AgentConfig) -> bool:
        async with HttpClient(self.client.relay, self.identity_of(agent)) as http:
            try:
                await http.query(profiles.of([agent.key]))
            except NotAdmitted:
                return True
        return False

    async def _publish_profile(self, agent: AgentConfig) -> None:
        previous = self.client.state.people.records.get(agent.key)
        async with HttpClient(self.client.relay, self.identity_of(agent)) as http:
            about = one_line(redacted(agent.about or agent.job))  # Every member reads a profile.
            await http.publish(profiles.describe(agent.name, about, previous))
        await self._publish_record(agent)

    async def _publish_record(self, agent: AgentConfig, *, deleted: bool = False) -> None:
        previous = self.client.state.people.agent_record(agent.key, agent.owner)
        record = directory.record(
            agent.key,
            agent.name,
            agent.gate,
            previous,
            deleted=deleted,
            parallelism=agent.limits.agents or 1,
            persona=agent.persona,
        )
        try:
            self.client.state.apply(await self.client.publish(record))
        except Refused:
            if previous:  # With none, this is an older Buzz relay that keeps no such records.
                raise


def _meanwhile(agent: AgentConfig) -> str:
    if not agent.read_only:
        return ASKS_MEANWHILE
    is_built_in = agent.command[0] == BUILT_IN.command[0]
    return read_only.REFUSED_MEANWHILE if is_built_in else read_only.STOPPED_MEANWHILE


def check_job(job: str) -> None:
    if not check_size(job, "job").strip():
        raise InvalidInput("Describe the agent's job in a sentence or two.")


def check_folder(folder: Path) -> None:
    if folder == work_folders.default(Path.home()):
        files.private_folder(folder)
    if not os.path.isdir(folder):  # noqa: PTH112 - `Path.is_dir` raises for a name that is too long
        raise InvalidInput(f"There is no folder {one_line(str(folder))}. Fix the path.")
