"""Starting and stopping one remote agent."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from buzz_agents.hosting.own_relay import OwnRelay
from buzz_agents.hosting.remote import agent_presence, discovery, payload, provider, relay_address
from buzz_agents.hosting.remote.records import (
    DEPLOYMENT,
    NEXT_LAUNCH,
    Deployment,
    MayBeRunning,
    RemoteTarget,
)
from buzz_agents.redaction import redacted
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.local import files, pins
from buzz_core.nostr.address import RelayAddress

if TYPE_CHECKING:
    from buzz_agents.hosting.agent_config import AgentConfig
    from buzz_agents.hosting.agents import AgentHost

ARRIVAL_SECONDS, LEAVING_SECONDS = 60, 30
# It says goodbye a moment before it exits, and until then a deploy finds it alive and does nothing.
_LINGER_SECONDS, _SECOND_TRY_SECONDS = 120, 10


@dataclass(frozen=True)
class RemoteAgent:
    host: "AgentHost"
    agent: "AgentConfig"
    place: RemoteTarget

    @property
    def deployment(self) -> Deployment | None:
        return Deployment.load(self._folder / DEPLOYMENT)

    @property
    def live(self) -> Deployment | None:
        """Its last launch, unless that was seen to end."""
        last = self.deployment
        return last if last and not last.stopped_at else None

    @property
    def has_new_settings(self) -> bool:
        return bool((live := self.live) and live.digest != self._digest)

    def check(self) -> None:
        """Raise for all that can be known to fail without asking the provider."""
        discovery.program_of(self.place.provider)
        payload.check(self.agent, self.place)
        self._relay()
        self._instructions()

    async def start(self, publish_gate: Callable[[], Awaitable[None]]) -> None:
        host, agent, last = self.host, self.agent, self.deployment
        self.check()
        if await self._is_present() and self.has_new_settings:
            raise InvalidInput(NEXT_LAUNCH)
        keys, access, relay = host.identity_of(agent).keys, host.access_of(agent), self._relay()
        if agent.provider and not access:
            raise InvalidInput("Its API key is gone. Edit the agent, and give the key again.")
        secrets = payload.secrets_of(self.place, access)
        sent = payload.of(agent, keys, relay, access, secrets, self._instructions())
        redact = partial(redacted, secrets=[*secrets.values(), keys.nsec], keys=keys)
        launch = Deployment(
            agent.name, self.place.provider, host.is_own_workspace, agent.gate, self._digest
        )
        async with provider.deployer(self.place.provider, self._folder) as deployer:
            await publish_gate()
            # First, since a deploy that fails or is cut off may still have started it.
            self._save(replace(launch, agent_id=last.agent_id if last else ""))
            if host.is_own_workspace:  # From now on it must not exit when idle.
                await asyncio.to_thread(OwnRelay(agent.owner, host.home).start)
            deploy = partial(deployer.deploy, sent, self.place.config, redact)
            try:
                self._save(replace(launch, agent_id=await deploy()))
                is_lingering = last and time.time() - last.stopped_at < _LINGER_SECONDS
                if is_lingering and not await self._becomes(_SECOND_TRY_SECONDS, present=True):
                    self._save(replace(launch, agent_id=await deploy()))
                await self._await_arrival(relay)
            except BuzzError as error:  # Its owner may have looked away for those minutes.
                self._save(replace(self.deployment or launch, problem=str(error)))
                raise

    async def _await_arrival(self, relay: RelayAddress) -> None:
        if not await self._becomes(ARRIVAL_SECONDS, present=True):
            raise BuzzError(
                f"It was deployed {self._there}, but is not online after {ARRIVAL_SECONDS} "
                f"seconds. {relay_address.likely_cause(relay)} "
                f"Or {self.agent.command[0]} is missing "
                "there. Its log on that machine says which."
            )

    async def stop(self) -> None:
        name, live = self.agent.name, self.live
        if not await self._is_present():
            if live:
                raise BuzzError(
                    f"{name} is not online, so nothing can hear !shutdown. If it is still running "
                    f"{self._there}, end it there."
                )
            return
        await agent_presence.say_shutdown(self.host.client, self.agent.key)
        if not await self._becomes(LEAVING_SECONDS, present=False):
            raise BuzzError(
                f"{name} was sent !shutdown, but still shows as online. After a crash that lasts "
                f"up to three minutes. If it stays, end it {self._there}."
            )
        if live:
            self._save(replace(live, stopped_at=time.time()))

    async def stop_if_present(self) -> None:
        if await self._is_present():
            await self.stop()

    async def release(self, *, is_gone: bool) -> None:
        """Let it run elsewhere. `is_gone` is its owner's word for what we cannot see."""
        name = self.agent.name
        if await self._is_present():
            raise InvalidInput(f"{name} is running {self._there}. Stop it before you move it.")
        if self.live and not is_gone:
            raise MayBeRunning(
                f"{name} is offline, but was not seen to stop {self._there}. If it came back, two "
                "would answer."
            )
        with files.writing(self._folder):
            (self._folder / DEPLOYMENT).unlink(missing_ok=True)

    @property
    def _folder(self) -> Path:
        return files.agent_folder(self.agent.key, self.host.home)

    @property
    def _there(self) -> str:
        known = self.deployment
        return f"on {self.place.provider}" + (
            f" ({known.agent_id})" if known and known.agent_id else ""
        )

    @property
    def _digest(self) -> str:
        access = self.host.access_of(self.agent)
        settings = msgspec.json.encode([self.agent, access and access.key], order="deterministic")
        return hashlib.sha256(settings).hexdigest()

    def _relay(self) -> RelayAddress:
        relay, home = self.host.relay_for_remote_agents(self.place.relay), self.host.home
        if self.host.is_own_workspace:
            return OwnRelay(self.agent.owner, home).with_pin(relay)
        return pins.resolve(relay.link, home)

    def _instructions(self) -> str:
        if not self.agent.persona:
            return ""
        return payload.team_instructions(self.agent.name, *self.host.persona_files(self.agent))

    def _save(self, deployment: Deployment) -> None:
        if self._folder.exists():  # It may have been deleted meanwhile.
            deployment.save(self._folder / DEPLOYMENT)

    async def _is_present(self) -> bool:
        return await agent_presence.is_present(self.host.client, self.agent.key)

    async def _becomes(self, seconds: float, *, present: bool) -> bool:
        return await agent_presence.becomes(
            self.host.client, self.agent.key, seconds, present=present
        )
