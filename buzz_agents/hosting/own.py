"""Your own identity, and the relay of your own workspace."""

import random
import socket
from pathlib import Path

from buzz_agents.hosting import launcher
from buzz_core.errors import BuzzError, NotAdmitted
from buzz_core.local.instance import Instance
from buzz_core.local.keyfile import ensure_keys, read_keys
from buzz_core.local.stores import Document
from buzz_core.nostr import Keys, to_npub
from buzz_core.nostr.address import RelayAddress
from buzz_core.nostr.event import HexId

IDLE_SECONDS = 20
_LOOPBACK = "127.0.0.1"
# Below the ports that systems lend to outgoing connections, so ours stays free between runs.
_PORTS = range(20000, 32000)


class _Settings(Document):
    owner: HexId
    port: int


def own_keys(home: Path) -> Keys:
    """Return your key, making it on the first run."""
    return ensure_keys(_key_file(home))


def existing_own_keys(home: Path) -> Keys:
    if not _key_file(home).exists():
        raise NotAdmitted("You have no key yet. Run buzz-tui once to make one.")
    return read_keys(_key_file(home))


class OwnRelay:
    """Listens on loopback, closed to all but its owner and the agents that the owner attests."""

    def __init__(self, owner: str, home: Path) -> None:
        self._owner = owner
        self._instance = _instance(home)
        self._settings_file = self._instance.folder / "workspace.json"

    def start(self, port: int | None = None) -> RelayAddress:
        """Make sure that it runs. A `port` moves it there for good."""
        with launcher.launch_lock(self._instance):
            known = _Settings.load(self._settings_file)
            if known and known.owner != self._owner:
                raise BuzzError(
                    f"The workspace in {self._instance.folder} belongs to another key, "
                    f"{to_npub(known.owner)}. Use that key, or set BUZZ_HOME to another folder."
                )
            settings = _Settings(self._owner, port or (known.port if known else _free_port()))
            if settings != known:
                launcher.stop(self._instance)
            launcher.start(self._instance, "relay", self._arguments(settings.port), {})
            if settings != known:
                settings.save(self._settings_file)
        return RelayAddress(_LOOPBACK, settings.port)

    def revive(self) -> None:
        """Start it again after a crash or a long sleep, but not after `buzz-tui --stop`."""
        if self._instance.is_kept_stopped():
            raise BuzzError("Your workspace was stopped. Quit, and run buzz-tui to start it again.")
        self.start()

    def _arguments(self, port: int) -> list[str]:
        return [
            f"--host={_LOOPBACK}",
            f"--port={port}",
            f"--data-dir={self._instance.folder}",
            f"--owner={self._owner}",
            f"--exit-when-idle={IDLE_SECONDS}",
        ]


def stop_own_relay(home: Path) -> bool:
    """Return whether it was running."""
    instance = _instance(home)
    if not instance.folder.exists():
        return False
    with launcher.launch_lock(instance):
        instance.keep_stopped()
        return launcher.stop(instance)


def _key_file(home: Path) -> Path:
    return home / "identity.key"


def _instance(home: Path) -> Instance:
    return Instance(home / "workspace")


def _free_port() -> int:
    for port in random.sample(_PORTS, 100):
        try:
            socket.create_server((_LOOPBACK, port)).close()
        except OSError:
            continue
        return port
    raise BuzzError("No free port was found for the relay. Choose one with --port.")
