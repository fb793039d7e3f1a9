"""Recognise one relay under several URLs.

These are other names for this machine, the ws:// URL from before it had TLS, or an earlier address.
"""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from buzz_agents.hosting import launcher
from buzz_agents.hosting.agent_config import AgentFolder
from buzz_agents.hosting.own_relay import OwnRelay
from buzz_core.errors import InvalidInput, StorageError
from buzz_core.local import pins
from buzz_core.nostr.address import RelayAddress


def is_url_of(url: str, relay: RelayAddress | None, me: str, home: Path) -> bool:
    """Whether a stored URL means `relay`, where `None` is my own workspace."""
    with suppress(InvalidInput):
        if relay is None:
            return OwnRelay(me, home).is_at(RelayAddress.parse(url))
        return bool(relay.pin) and pins.resolve(url, home).pin == relay.pin
    return False


def update_agent_urls(relay: RelayAddress | None, me: str, home: Path) -> None:
    """Give the relay's current URL to my agents that were stored under another of its URLs."""
    current = relay.canonical.websocket if relay else None
    for folder in AgentFolder.all_in(home):
        with suppress(StorageError):  # `AgentHost.unreadable` reports it.
            agent = folder.load()
            url = agent.relay if agent and agent.owner == me else None
            if url and url != current and is_url_of(url, relay, me, home):
                _set_relay(folder, current)


def _set_relay(folder: AgentFolder, relay: str | None) -> None:
    with launcher.launch_lock(folder.path):
        if relay is None and (deployment := folder.deployment()):
            replace(deployment, is_on_own_relay=True).save(folder.deployment_file)
        if agent := folder.load():
            folder.save(replace(agent, relay=relay))
