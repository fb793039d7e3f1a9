"""Certificate pins: TLS that checks one, and a store of them, so only the first link needs one."""

import functools
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from buzz_core.local.files import lock_at, writing
from buzz_core.local.stores import Document
from buzz_core.nostr.address import RelayAddress


class WrongCertificate(ssl.SSLCertVerificationError):
    """The server's key is not the pinned one."""


class _Pins(Document):
    relays: dict[str, str] = msgspec.field(default_factory=dict)
    """Each pin, by its relay's wss URL."""


@functools.cache
def ssl_context(pin: str) -> ssl.SSLContext:
    """Trust one public key. The check is in the handshake, so a wrong server is sent nothing."""
    from buzz_core.local.certificate import pin_of  # Late: X.509 is slow to load.

    class Pinned(ssl.SSLObject):
        def do_handshake(self) -> None:
            super().do_handshake()
            try:
                found = pin_of(self.getpeercert(binary_form=True) or b"")
            except Exception as error:  # The parser's errors have no common base.
                raise WrongCertificate from error
            if found != pin:
                raise WrongCertificate

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.sslobject_class = Pinned
    return context


def resolve(url: str, home: Path) -> RelayAddress:
    """Read a relay's URL. One that has a stored pin is reached by TLS, even if it says ws://."""
    relay = RelayAddress.parse(url)
    pin = relay.pin or _load(home).relays.get(_name(relay))
    return relay.pinned(pin) if pin else relay


def remember(relay: RelayAddress, home: Path) -> None:
    if _load(home).relays.get(_name(relay)) != relay.pin:
        with _editing(home) as relays:
            relays[_name(relay)] = relay.pin


def forget(relay: RelayAddress, home: Path) -> None:
    if _name(relay) in _load(home).relays:
        with _editing(home) as relays:
            relays.pop(_name(relay), None)


def _name(relay: RelayAddress) -> str:
    return replace(relay.canonical, secure=True).websocket


def _load(home: Path) -> _Pins:
    return _Pins.load(home / "pins.json") or _Pins()


@contextmanager
def _editing(home: Path) -> Iterator[dict[str, str]]:
    with writing(home), lock_at(home / ".pins.lock"):
        pins = _load(home)
        yield pins.relays
        pins.save(home / "pins.json")
