"""A relay's address, in the spellings that its socket and its HTTP routes need."""

import base64
import re
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import urlsplit

from buzz_core.errors import InvalidInput
from buzz_core.text import one_line

_SCHEME_IS_SECURE = {"ws": False, "http": False, "wss": True, "https": True}
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-f:.]+:[0-9a-f:.]*")
_PIN = re.compile(r"pin=([\w-]{43})", re.ASCII)


@dataclass(frozen=True, slots=True)
class RelayAddress:
    host: str
    port: int
    secure: bool = False
    pin: str = ""
    """For a self-signed certificate: the SHA-256 of its public key, as unpadded base64url."""

    @classmethod
    def parse(cls, url: str) -> Self:
        """Read a ws, wss, http or https URL. A relay lives at the root, so a path is dropped."""
        try:
            parts = urlsplit(url.strip())
            pin = _pin_in(parts.fragment)
            secure = _SCHEME_IS_SECURE[parts.scheme] or bool(pin)
            if parts.hostname and _HOST.fullmatch(parts.hostname) and parts.port != 0:
                return cls(parts.hostname, parts.port or (443 if secure else 80), secure, pin)
        except (KeyError, ValueError):
            pass
        raise InvalidInput(
            f"“{one_line(url, 80)}” is not a relay URL. "
            "Write it like ws://localhost:3000 or wss://relay.example.com."
        )

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == (443 if self.secure else 80) else f"{host}:{self.port}"

    @property
    def websocket(self) -> str:
        return f"{'wss' if self.secure else 'ws'}://{self.authority}"

    @property
    def http(self) -> str:
        return f"{'https' if self.secure else 'http'}://{self.authority}"

    @property
    def fragment(self) -> str:
        return f"#pin={self.pin}" if self.pin else ""

    @property
    def curl_pin(self) -> str:
        """The pin as curl and git spell it."""
        return f"sha256//{base64.b64encode(base64.urlsafe_b64decode(f'{self.pin}=')).decode()}"

    @property
    def is_exposed(self) -> bool:
        """Whether what is sent to it crosses a network unencrypted."""
        return not (self.secure or self.is_localhost)

    @property
    def link(self) -> str:
        """The URL to hand to another program or machine, which may not know the pin."""
        return self.websocket + self.fragment

    @property
    def is_localhost(self) -> bool:
        return self.host in _LOOPBACK_NAMES

    @property
    def canonical(self) -> "RelayAddress":
        """The same address with every name for loopback spelled one way, and no pin."""
        return RelayAddress("127.0.0.1" if self.is_localhost else self.host, self.port, self.secure)

    def pinned(self, pin: str) -> Self:
        return replace(self, secure=True, pin=pin)

    def __str__(self) -> str:
        return self.websocket


def _pin_in(fragment: str) -> str:
    fragment = "".join(fragment.split())  # A link that is copied from a screen may be wrapped.
    found = _PIN.fullmatch(fragment)
    if not found and fragment.startswith("pin"):
        raise InvalidInput("The pin at the end of that link is cut off or mistyped. Copy it again.")
    return found[1] if found else ""
