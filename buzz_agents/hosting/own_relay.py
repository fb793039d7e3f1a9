"""Your own identity, and the relay of your own workspace."""

import random
import shutil
import socket
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec

from buzz_agents import readiness
from buzz_agents.hosting import launcher
from buzz_agents.hosting.deployments import active_deployments
from buzz_agents.hosting.sharing import Sharing, SharingMethod
from buzz_core.errors import BuzzError, NotAdmitted
from buzz_core.local import pins
from buzz_core.local.files import private_folder, write_private, writing
from buzz_core.local.keyfile import ensure_keys, read_keys
from buzz_core.local.process_lock import ProcessLock
from buzz_core.local.stores import Document
from buzz_core.nostr import Keys, to_npub
from buzz_core.nostr.address import RelayAddress
from buzz_core.nostr.event import HexId

WINDOW_FILE = "window.json"
OWN_WORKSPACE = "own"
"""Takes the place of a URL in `last_channels`."""
IDLE_SECONDS = 20
_LOOPBACK = "127.0.0.1"
_SETTINGS = "workspace.json"
# Below the ports that systems assign to outgoing connections, so ours stays free between runs.
_PORTS = range(20000, 32000)


class _WorkspaceFile(Document):
    owner: HexId
    port: int
    sharing: Sharing = Sharing()
    has_remote_agents: bool = msgspec.field(default=False, name="awaits_agents")
    """Then it must not exit when idle, since a remote agent cannot start it again."""

    @property
    def stays_up(self) -> bool:
        return self.sharing.is_on or self.has_remote_agents


class VisitedRelays(Document):
    """The part of the window's file that lists relays."""

    last_channels: dict[str, str] = msgspec.field(default_factory=dict)
    """By relay URL. The relay that was used last comes last."""


def own_keys(home: Path) -> Keys:
    """Return your key, making it on the first run."""
    return ensure_keys(key_file_of(home))


def existing_own_keys(home: Path) -> Keys:
    if not key_file_of(home).exists():
        raise NotAdmitted("You have no key yet. Run buzz-tui once to make one.")
    return read_keys(key_file_of(home))


def replace_own_keys(home: Path, keys: Keys) -> Path | None:
    """Make this your key. Return the folder to which the old one and its workspace were moved.

    A key that was moved aside earlier gets its workspace back. Stop the agents first.
    """
    key_file, process = key_file_of(home), _process(home)
    with _launch_lock(home):
        old = read_keys(key_file) if key_file.exists() else None
        if old and old.public == keys.public:
            return None
        readiness.stop(process)
        if old:
            ensure_keys(_former_key_folder(home, old.public) / key_file.name, old)
        _swap_workspace(home, keys.public)
        write_private(key_file, f"{keys.nsec}\n".encode())
        process.keep_stopped()  # A window that is still open must not start it for the old key.
    return _former_key_folder(home, old.public) if old else None


def _swap_workspace(home: Path, owner: str) -> None:
    folder = _process(home).folder
    stored = _WorkspaceFile.load(folder / _SETTINGS)
    earlier = _former_key_folder(home, owner) / folder.name
    with writing(home):
        if stored and stored.owner != owner:
            folder.rename(private_folder(_former_key_folder(home, stored.owner)) / earlier.name)
        if earlier.exists() and not (folder / _SETTINGS).exists():
            shutil.rmtree(folder, ignore_errors=True)  # No relay ever ran from it.
            earlier.rename(folder)


class OwnRelay:
    """Admits only its owner, those invited and their agents. Listens on loopback until shared."""

    def __init__(self, owner: str, home: Path) -> None:
        self._owner = owner
        self._home = home
        self._process = _process(home)
        self.folder = self._process.folder

    @property
    def address(self) -> RelayAddress | None:
        """Where it listens, if it has ever run."""
        stored = self._stored()
        return RelayAddress(_LOOPBACK, stored.port) if stored else None

    @property
    def sharing(self) -> Sharing:
        stored = self._stored()
        return stored.sharing if stored else Sharing()

    @property
    def stays_up(self) -> bool:
        stored = self._stored()
        return bool(stored and stored.stays_up)

    def is_at(self, address: RelayAddress) -> bool:
        """Whether an address is one of this relay's."""
        stored = _WorkspaceFile.load(self.folder / _SETTINGS)
        if not stored or stored.owner != self._owner:
            return False
        host, shared = address.host.rstrip("."), stored.sharing.address(stored.port)
        if address.pin:
            return address.pin == self._pin()
        if shared and (host, address.port) == (shared.host, shared.port):
            return True
        is_here = address.is_localhost or host in ("0.0.0.0", socket.gethostname().lower())
        # While ours is not running, a tunnel or another relay may have the port.
        return (
            is_here and address.port == stored.port and (_is_free(stored.port) or self.is_running())
        )

    def with_pin(self, address: RelayAddress) -> RelayAddress:
        """Add its certificate's pin to an address that another machine reaches directly."""
        is_direct = self.sharing.method is SharingMethod.ADDRESS and not address.is_localhost
        pin = self._pin() if is_direct else None
        return address.pinned(pin) if pin else address

    def is_running(self) -> bool:
        return self._process.is_running()

    def check_port(self) -> None:
        """Raise if another program has the port. Ask only while the relay is not running."""
        if self.address and not _is_free(self.address.port):
            raise BuzzError(
                f"Port {self.address.port} on {_LOOPBACK} is taken by another program. "
                "Stop that program, or choose another port with --port."
            )

    def start(self, port: int | None = None, sharing: Sharing | None = None) -> RelayAddress:
        """Make sure that it runs. A `port` or `sharing` holds from now on."""
        with _launch_lock(self._home):
            return self._launch(port, sharing)

    def restart(self) -> None:
        """Start it again after a crash or a long sleep, but not after `buzz-tui --stop`."""
        with _launch_lock(self._home):
            if self._process.is_kept_stopped():
                raise BuzzError(
                    "Your workspace was stopped. Quit, and run buzz-tui to start it again."
                )
            self._launch(None, None)

    def _launch(self, port: int | None, sharing: Sharing | None) -> RelayAddress:
        stored = self._stored()
        port = port or (stored.port if stored else _free_port())
        sharing = sharing or self.sharing
        has_remote_agents = any(each.is_on_own_relay for each in active_deployments(self._home))
        # When the last remote agent stops, a restart would only cut off those who are connected.
        if stored and stored.has_remote_agents and self.is_running():
            has_remote_agents = True
        settings = _WorkspaceFile(
            self._owner, port, sharing, has_remote_agents and not sharing.is_on
        )
        if settings != stored:
            readiness.stop(self._process)
        launcher.start(self._process, "relay", self._arguments(settings), {})
        if settings != stored:
            settings.save(self.folder / _SETTINGS)
        shared = sharing.address(port)
        if shared and sharing.method is SharingMethod.ADDRESS and (pin := self._pin()):
            pins.remember(shared.pinned(pin), self._home)  # For a bot or a script on this machine.
        return RelayAddress(_LOOPBACK, port)

    def _pin(self) -> str | None:
        from buzz_core.local import certificate  # Late: X.509 is slow to load.

        path = self.folder / certificate.FILE
        return certificate.ensure_certificate(path) if path.exists() else None

    def _stored(self) -> _WorkspaceFile | None:
        stored = _WorkspaceFile.load(self.folder / _SETTINGS)
        if stored and stored.owner != self._owner:
            raise BuzzError(
                f"The workspace in {self.folder} belongs to another key, "
                f"{to_npub(stored.owner)}. Use that key, or set BUZZ_HOME to another folder."
            )
        return stored

    def _arguments(self, settings: _WorkspaceFile) -> list[str]:
        return [
            f"--host={_LOOPBACK}",
            f"--port={settings.port}",
            f"--data-dir={self.folder}",
            f"--owner={self._owner}",
            *settings.sharing.relay_flags(settings.port),
            *([] if settings.stays_up else [f"--exit-when-idle={IDLE_SECONDS}"]),
        ]


def default_relay(home: Path) -> str | None:
    """Return `None` for your own workspace or, if you have none, the relay that you used last.

    Someone who has only ever been a guest would take a new, empty workspace for a loss.
    """
    if has_own_workspace(home):
        return None
    return next(reversed(visited_relays(home)), None)


def visited_relays(home: Path) -> list[str]:
    """Return the URLs of the relays that you have joined. The one used last comes last."""
    visited = VisitedRelays.load(home / WINDOW_FILE) or VisitedRelays()
    return [url for url in visited.last_channels if url != OWN_WORKSPACE]


def has_own_workspace(home: Path) -> bool:
    return (_process(home).folder / _SETTINGS).exists()


def stop_own_relay(home: Path) -> bool:
    """Return whether it was running."""
    process = _process(home)
    if not process.folder.exists():
        return False
    with _launch_lock(home):
        process.keep_stopped()
        return readiness.stop(process)


def key_file_of(home: Path) -> Path:
    return home / "identity.key"


def _former_key_folder(home: Path, key: str) -> Path:
    return home / "former-keys" / to_npub(key)[:20]


def _process(home: Path) -> ProcessLock:
    return ProcessLock(home / "workspace")


def _launch_lock(home: Path) -> AbstractContextManager[None]:
    """The lock is not in the workspace's folder, which moves when a key is imported."""
    return launcher.launch_lock(home)


def _is_free(port: int) -> bool:
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def _free_port() -> int:
    for port in random.sample(_PORTS, 100):
        if _is_free(port):
            return port
    raise BuzzError("No free port was found for the relay. Choose one with --port.")
