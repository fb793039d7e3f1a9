"""One relay has several URLs: other names for my own, ws:// from before TLS, an earlier address."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from buzz_agents.hosting import launcher
from buzz_agents.hosting.agent_config import RECORD, AgentConfig
from buzz_agents.hosting.own_relay import OwnRelay
from buzz_agents.hosting.remote.records import DEPLOYMENT, Deployment
from buzz_core.errors import InvalidInput, StorageError
from buzz_core.local import pins
from buzz_core.nostr.address import RelayAddress


def leads_to(url: str, relay: RelayAddress | None, me: str, home: Path) -> bool:
    """Whether a stored URL means `relay`, where `None` is my own workspace."""
    with suppress(InvalidInput):
        if relay is None:
            return OwnRelay(me, home).is_at(RelayAddress.parse(url))
        return bool(relay.pin) and pins.resolve(url, home).pin == relay.pin
    return False


def gather_agents(relay: RelayAddress | None, me: str, home: Path) -> None:
    """Refile my agents that were made under another of a relay's URLs, so that they are found."""
    now = relay.canonical.websocket if relay else None
    for record in home.glob(f"agents/*/{RECORD}"):
        with suppress(StorageError):  # Whatever needs that agent will say what is wrong with it.
            agent = AgentConfig.load(record)
            url = agent.relay if agent and agent.owner == me else None
            if url and url != now and leads_to(url, relay, me, home):
                _refile(record.parent, now)


def _refile(folder: Path, relay: str | None) -> None:
    with launcher.launch_lock(folder):
        if relay is None and (deployment := Deployment.load(folder / DEPLOYMENT)):
            replace(deployment, is_on_own_relay=True).save(folder / DEPLOYMENT)
        if agent := AgentConfig.load(folder / RECORD):
            replace(agent, relay=relay).save(folder / RECORD)
