"""What is stored for a remote agent: where it is to run, and its last launch there."""

from contextlib import suppress
from pathlib import Path

import msgspec

from buzz_core.errors import BuzzError, StorageError
from buzz_core.local.stores import Document
from buzz_core.protocol.agents.gates import Gate

DEPLOYMENT_FILE = "deployment.json"
NEXT_LAUNCH = "It runs with its earlier settings. The new ones apply once you stop and start it."

_PLACE_SETTINGS = {"ssh": ("host", "port", "ssh_config"), "kubernetes": ("context", "namespace")}

Scalar = str | int | float | bool


class MayBeRunning(BuzzError):
    """An agent is offline, but may only have lost its connection."""


class RemoteTarget(msgspec.Struct, frozen=True):
    provider: str
    config: dict[str, Scalar] = {}
    relay: str = ""
    """The relay's address as seen from there, if not the one that we would work out."""
    variables: tuple[str, ...] = ()
    """Names only. Their values are read from our environment for each launch."""

    def is_same_place(self, other: "RemoteTarget | None") -> bool:
        """With a provider that is not ours, any setting may name the place."""
        if other is None or other.provider != self.provider:
            return False
        names = _PLACE_SETTINGS.get(self.provider) or {*self.config, *other.config}
        return all((self.config.get(x) or None) == (other.config.get(x) or None) for x in names)


class Deployment(Document):
    """The last launch. It is not in agent.json, which an open form would overwrite."""

    name: str
    provider: str
    is_on_own_relay: bool
    gate: Gate
    digest: str
    """Of the settings with which it was launched."""
    agent_id: str = ""
    problem: str = ""
    """Why it did not come online, with secrets removed."""
    stopped_at: float = 0
    """When it was seen to obey `!shutdown`. Until then it may be running, present or not."""
    carries_persona: bool = False


def active_deployments(home: Path) -> list[Deployment]:
    """Return the deployments that may still be running."""
    found = []
    for path in sorted(home.glob(f"agents/*/{DEPLOYMENT_FILE}")):
        with suppress(StorageError):  # `AgentHost.unreadable` reports it.
            deployment = Deployment.load(path)
            if deployment and not deployment.stopped_at:
                found.append(deployment)
    return found
