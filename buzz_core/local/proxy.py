"""The proxy, if any, that HTTPS_PROXY and its kin name for a relay."""

import base64
import os
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from urllib.parse import quote, unquote, urlsplit

from buzz_core.errors import InvalidInput, Unreachable
from buzz_core.nostr.address import RelayAddress


@dataclass(frozen=True)
class Proxy:
    """Printing it never shows the login."""

    address: RelayAddress
    variable: str
    login: tuple[str, str] | None = field(repr=False)

    @property
    def url_with_login(self) -> str:
        login = ":".join(quote(part, safe="") for part in self.login) + "@" if self.login else ""
        # The port is spelled out, since git would take 1080 for a missing one.
        return f"http://{login}{host_and_port(self.address)}"

    @property
    def headers(self) -> dict[str, str]:
        if not self.login:
            return {}
        login = base64.b64encode(":".join(self.login).encode()).decode()
        return {"Proxy-Authorization": f"Basic {login}"}

    def remedy(self, relay: RelayAddress) -> str:
        return f"Check {self.variable} and that the proxy is up, or add {relay.host} to NO_PROXY."

    def __str__(self) -> str:
        return f"http://{host_and_port(self.address)}"


def proxy_for(relay: RelayAddress) -> Proxy | None:
    """One look-up for HTTP, the WebSocket and git, whose libraries' own look-ups differ."""
    if is_loopback(relay.host) or is_exempt(relay):
        return None
    given = _variables()
    for scheme in ("https" if relay.secure else "http", "all"):
        if url := given.get(scheme, "").strip():
            name = f"{scheme}_proxy"
            return _parse(url, name if name in os.environ else name.upper(), relay)
    return None


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        address = ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified
    return f".{host}".rstrip(".").endswith(".localhost")


def is_exempt(relay: RelayAddress) -> bool:
    """Whether NO_PROXY has the relay's host, with or without its port, its domain or network."""
    for entry in _variables().get("no", "").lower().replace(",", " ").split():
        with suppress(ValueError):
            if ip_address(relay.host) in ip_network(entry.strip("[]"), strict=False):
                return True
        domain = "." + entry.lstrip("*.")
        names = (relay.host, host_and_port(relay))
        if entry == "*" or any(f".{name}".endswith(domain) for name in names):
            return True
    return False


def _variables() -> dict[str, str]:
    from urllib.request import getproxies_environment  # Late: a relay on loopback needs none.

    return getproxies_environment()


def _parse(url: str, variable: str, relay: RelayAddress) -> Proxy:
    url = url if "://" in url else f"http://{url}"
    with suppress(ValueError, InvalidInput):  # Their messages would repeat a password.
        parts = urlsplit(url)
        # An @ after the host means that a password's / ? or # has cut the address short.
        if parts.scheme == "http" and url.count("@") == parts.netloc.count("@"):
            login = (unquote(parts.username or ""), unquote(parts.password or ""))
            address = RelayAddress.parse(f"http://{parts.netloc}")
            return Proxy(address, variable, login if any(login) else None)
    raise Unreachable(
        f"The proxy in {variable} cannot be used. Write it like http://HOST:PORT or "
        "http://USER:PASSWORD@HOST:PORT, with a password's / ? # as %2F %3F %23. "
        f"SOCKS and https:// proxies are not supported. Or add {relay.host} to NO_PROXY."
    )


def host_and_port(address: RelayAddress) -> str:
    return f"{address.authority.removesuffix(f':{address.port}')}:{address.port}"
