"""Start, stop and remove one remote agent. While it runs, it is reached through the relay."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from buzz_agents.config.deploy_payload import RemovalRequest
from buzz_agents.hosting.agent_config import AgentConfig, AgentFolder
from buzz_agents.hosting.deployments import NEXT_LAUNCH, Deployment, MayBeRunning, RemoteTarget
from buzz_agents.hosting.own_relay import OwnRelay
from buzz_agents.hosting.remote import discovery, payload, provider, relay_address
from buzz_agents.hosting.remote.persona import RemotePersona
from buzz_agents.redaction import redacted
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import Busy, BuzzError, InvalidInput, Unreachable
from buzz_core.local import files, pins
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.agents.directory import CommandVerb, OwnerCommand
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.channels import FORUM

ONLINE_SECONDS = 60
_OFFLINE_SECONDS = 30
# A harness shows as offline a moment before it exits. A deploy in that moment finds it alive and
# does nothing, so one that comes soon after a stop is tried twice.
_RECENT_STOP_SECONDS = 120
_SECOND_TRY_SECONDS = 10
_FIRST_POLL_SECONDS = 0.1
_LONGEST_POLL_SECONDS = 2


@dataclass(frozen=True)
class RemoteAgent:
    client: LiveClient
    home: Path
    own_relay: OwnRelay | None
    """Set if the workspace is the owner's own."""
    agent: AgentConfig
    place: RemoteTarget

    @property
    def deployment(self) -> Deployment | None:
        return self._folder.deployment()

    @property
    def active_deployment(self) -> Deployment | None:
        """Its last launch, unless that was seen to end."""
        last = self.deployment
        return last if last and not last.stopped_at else None

    @property
    def has_new_settings(self) -> bool:
        active = self.active_deployment
        return active is not None and active.digest != self._digest

    def check(self) -> None:
        """Raise for all that can be known to fail without asking the provider."""
        discovery.program_of(self.place.provider)
        payload.check(self.agent, self.place)
        self._relay()
        self._persona()

    async def check_provider(self) -> None:
        """Raise if its provider cannot carry what it needs."""
        if persona := self._persona():
            persona.payload_for((await provider.info_of(self.place.provider)).persona)

    async def start(self, publish_gate: Callable[[], Awaitable[None]]) -> None:
        agent, folder, last = self.agent, self._folder, self.deployment
        self.check()
        if await self._is_online() and self.has_new_settings:
            raise InvalidInput(NEXT_LAUNCH)
        keys = folder.identity(agent).keys
        access = folder.provider_access(agent)
        relay = self._relay()
        if agent.provider and not access:
            raise InvalidInput("Its API key is gone. Edit the agent, and give the key again.")
        secrets = payload.secrets_of(self.place, access)
        persona = self._persona()
        instructions = persona.instructions if persona else ""
        request = payload.build(agent, keys, relay, access, secrets, instructions)
        hidden = [*secrets.values(), keys.nsec, *(persona.secrets if persona else ())]
        redact = partial(redacted, secrets=hidden, keys=keys)
        launch = Deployment(
            agent.name, self.place.provider, self.own_relay is not None, agent.gate, self._digest
        )
        async with provider.checked_copy(self.place.provider, folder.path) as (program, info):
            carried = persona.payload_for(info.persona) if persona else None
            launch = replace(launch, carries_persona=carried is not None)
            await publish_gate()
            # First, since a deploy that fails or is cut off may still have started it.
            self._save(replace(launch, agent_id=last.agent_id if last else ""))
            if self.own_relay:  # From now on it must not exit when idle.
                await asyncio.to_thread(self.own_relay.start)
            deploy = partial(program.deploy, request, self.place.config, redact, carried)
            try:
                self._save(replace(launch, agent_id=await deploy()))
                just_stopped = last and time.time() - last.stopped_at < _RECENT_STOP_SECONDS
                if just_stopped and not await self._wait_for(_SECOND_TRY_SECONDS, online=True):
                    self._save(replace(launch, agent_id=await deploy()))
                await self._require_online(relay)
            except BuzzError as error:  # Stored, since its owner may not have waited for this.
                self._save(replace(self.deployment or launch, problem=str(error)))
                raise

    async def stop(self) -> None:
        name, active = self.agent.name, self.active_deployment
        if not await self._is_online():
            if active:
                raise BuzzError(
                    f"{name} is not online, so nothing can hear !shutdown. If it is still running "
                    f"{self._location}, end it there."
                )
            return
        await self._send_shutdown()
        if not await self._wait_for(_OFFLINE_SECONDS, online=False):
            raise BuzzError(
                f"{name} was sent !shutdown, but still shows as online. After a crash that lasts "
                f"up to three minutes. If it stays, end it {self._location}."
            )
        if active:
            self._save(replace(active, stopped_at=time.time()))

    async def stop_if_online(self) -> None:
        if await self._is_online():
            await self.stop()

    async def release(self, *, is_gone: bool) -> str:
        """Remove its deployment so that it can move. With `is_gone`, its owner says it ended.

        Return a warning, as `remove` does.
        """
        name = self.agent.name
        if await self._is_online():
            raise InvalidInput(f"{name} is running {self._location}. Stop it before you move it.")
        if self.active_deployment and not is_gone:
            raise MayBeRunning(
                f"{name} is offline, but was not seen to stop {self._location}. If it came back, "
                "two would answer."
            )
        left = await self.remove(erase=False)
        with files.writing(self._folder.path):
            self._folder.deployment_file.unlink(missing_ok=True)
        return left

    async def remove(self, *, erase: bool) -> str:
        """Take its secrets off the other machine. Return a warning if any may be left there."""
        if (last := self.deployment) is None:
            return ""
        name, config = self.place.provider, self.place.config
        removal = RemovalRequest(self.agent.key, erase)
        sent = ["its key", *(["its API key"] if self.agent.provider else []), *self.place.variables]
        left = f"What {self.agent.name} was sent may still be {self._location}: {', '.join(sent)}."
        try:
            program = provider.installed(name)
            if not (await program.info()).can_remove:
                return f"{left} This provider cannot remove an agent, so delete it there."
            if await program.remove(removal, config) or not last.agent_id:
                return ""
            cause = "The provider found nothing, so it is gone or the settings now lead elsewhere."
        except BuzzError as error:
            cause = str(error)
        command = provider.removal_command(name, removal, config)
        return f"{left} {cause}\nTo try again, run: {command}"

    @property
    def _folder(self) -> AgentFolder:
        return AgentFolder.of(self.agent.key, self.home)

    @property
    def _location(self) -> str:
        if (last := self.deployment) and last.agent_id:
            return f"on {self.place.provider} ({last.agent_id})"
        return f"on {self.place.provider}"

    @property
    def _digest(self) -> str:
        access = self._folder.provider_access(self.agent)
        settings = msgspec.json.encode([self.agent, access and access.key], order="deterministic")
        return hashlib.sha256(settings).hexdigest()

    def _persona(self) -> RemotePersona | None:
        return RemotePersona(self.agent, self.place, self._folder) if self.agent.persona else None

    def _relay(self) -> RelayAddress:
        own = self.own_relay
        sharing = own.sharing if own else None
        relay = relay_address.relay_for(self.client.relay, sharing, self.place.relay)
        return own.with_pin(relay) if own else pins.resolve(relay.link, self.home)

    def _save(self, deployment: Deployment) -> None:
        if self._folder.path.exists():  # It may have been deleted meanwhile.
            deployment.save(self._folder.deployment_file)

    async def _send_shutdown(self) -> None:
        client, key = self.client, self.agent.key
        shared = [x for x in client.state.joined() if key in x.members and x.channel.type != FORUM]
        conversation = shared[0] if shared else await client.open_dm([key])
        command = str(OwnerCommand(CommandVerb.SHUTDOWN))
        await client.publish(messages.post(conversation.id, command, mentions=[key]))

    async def _is_online(self) -> bool:
        """Ask the relay, since the client's copy of presence may be half a minute old."""
        await self.client.sync.presence.fetch([self.agent.key])
        return self.client.state.people.is_present(self.agent.key)

    async def _wait_for(self, seconds: float, *, online: bool) -> bool:
        """Return whether it came online, or went offline, in time."""
        deadline = time.monotonic() + seconds
        pause = _FIRST_POLL_SECONDS
        while True:
            with suppress(Unreachable, Busy):
                if await self._is_online() == online:
                    return True
            if time.monotonic() > deadline:
                return False
            pause = min(pause * 1.2, _LONGEST_POLL_SECONDS)
            await asyncio.sleep(pause)

    async def _require_online(self, relay: RelayAddress) -> None:
        if not await self._wait_for(ONLINE_SECONDS, online=True):
            raise BuzzError(
                f"It was deployed {self._location}, but is not online after {ONLINE_SECONDS} "
                f"seconds. {relay_address.likely_cause(relay)} Or {self.agent.command[0]} is "
                "missing there. Its log on that machine says which."
            )
