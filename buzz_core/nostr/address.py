"""A relay's address, in the spellings that its socket and its HTTP routes need."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from buzz_core.errors import InvalidInput
from buzz_core.text import one_line

_SCHEME_IS_SECURE = {"ws": False, "http": False, "wss": True, "https": True}
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-f:.]+:[0-9a-f:.]*")


@dataclass(frozen=True, slots=True)
class RelayAddress:
    host: str
    port: int
    secure: bool = False

    @classmethod
    def parse(cls, url: str) -> Self:
        """Read a ws, wss, http or https URL. A relay lives at the root, so a path is dropped."""
        try:
            parts = urlsplit(url.strip())
            secure = _SCHEME_IS_SECURE[parts.scheme]
            if parts.hostname and _HOST.fullmatch(parts.hostname) and parts.port != 0:
                return cls(parts.hostname, parts.port or (443 if secure else 80), secure)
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
    def canonical(self) -> "RelayAddress":
        """The same address with every name for loopback spelled one way."""
        host = "127.0.0.1" if self.host in _LOOPBACK_NAMES else self.host
        return RelayAddress(host, self.port, self.secure)

    def __str__(self) -> str:
        return self.websocket
