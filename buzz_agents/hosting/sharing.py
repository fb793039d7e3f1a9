"""The ways in which other machines can reach your own workspace."""

import getpass
import ipaddress
import os
import re
import socket
from enum import StrEnum
from typing import Self

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr.address import RelayAddress
from buzz_core.text import one_line

_SSH_DESTINATION = re.compile(r"(-p \d{1,5} )?(\w[\w.-]*@)?\w[\w.:-]*", re.ASCII)


class SharingMethod(StrEnum):
    NOT_SHARED = "not-shared"
    ADDRESS = "address"
    PROXY = "proxy"
    TUNNEL = "tunnel"


class Sharing(msgspec.Struct, frozen=True):
    method: SharingMethod = msgspec.field(default=SharingMethod.NOT_SHARED, name="way")
    where: str = ""
    """An IP address of this machine, a public URL or an SSH destination."""

    @classmethod
    def checked(cls, method: SharingMethod, where: str) -> Self:
        where = where.strip()
        if method is SharingMethod.ADDRESS and not _is_ours(where):
            ours = ", ".join(network_addresses()) or "it has none but loopback"
            raise InvalidInput(
                f"“{one_line(where, 60)}” is not one of this machine's network addresses ({ours})."
            )
        if method is SharingMethod.PROXY:
            proxy = RelayAddress.parse(where if "://" in where else f"https://{where}")
            if not (proxy.secure or proxy.is_localhost):
                raise InvalidInput("That URL has no TLS. Use https://, or choose Network.")
            where = proxy.http
        if method is SharingMethod.TUNNEL and not _SSH_DESTINATION.fullmatch(where):
            raise InvalidInput("Write this machine as ssh knows it, such as ada@build.example.com.")
        return cls(method, "" if method is SharingMethod.NOT_SHARED else where)

    @property
    def is_on(self) -> bool:
        return self.method is not SharingMethod.NOT_SHARED

    @property
    def has_lost_its_address(self) -> bool:
        """Whether the machine has changed networks. The workspace still opens for its owner."""
        return self.method is SharingMethod.ADDRESS and not _is_ours(self.where)

    def address(self, port: int) -> RelayAddress | None:
        """Where guests find a relay that listens on `port`, unless that is through a tunnel."""
        if self.method is SharingMethod.ADDRESS:
            return RelayAddress(self.where, port, secure=True)
        return RelayAddress.parse(self.where) if self.method is SharingMethod.PROXY else None

    def relay_flags(self, port: int) -> list[str]:
        if self.method is SharingMethod.ADDRESS and not self.has_lost_its_address:
            return [f"--host={self.where}", f"--public-url={self.address(port)}"]
        return [f"--public-url={self.where}"] if self.method is SharingMethod.PROXY else []

    def tunnel_command(self, port: int) -> str | None:
        """Return what a guest must run before joining, if anything."""
        command = f"ssh -fNL {port}:127.0.0.1:{port} {self.where}"
        return command if self.method is SharingMethod.TUNNEL else None


def network_addresses() -> list[str]:
    import ifaddr  # Late: only sharing needs it.

    found = (ip.ip for adapter in ifaddr.get_adapters() for ip in adapter.ips)
    return [ip for ip in found if isinstance(ip, str) and not ip.startswith("127.")]


def ssh_destination() -> str:
    """Guess how others would log in here: as we did, if we came by SSH."""
    connection = os.environ.get("SSH_CONNECTION", "").split()
    host, port = connection[2:] if len(connection) == 4 else (socket.gethostname(), "22")
    login = f"{getpass.getuser()}@{host}"
    return login if port == "22" else f"-p {port} {login}"


def _is_ours(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        with socket.socket(family) as probe:
            probe.bind((text, 0))
    except (ValueError, OSError):
        return False
    return not address.is_unspecified and text not in ("127.0.0.1", "::1")
