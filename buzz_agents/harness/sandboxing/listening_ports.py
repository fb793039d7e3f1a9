"""Find the TCP ports that processes listen on."""

import ipaddress
import os
import socket
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from buzz_core.batches import batched

_LISTEN = "0A"


class ListeningPort(NamedTuple):
    host: str
    """Where to connect for it."""
    port: int


def in_namespace_of(pid: int) -> dict[int, ListeningPort]:
    """Return them by their sockets' inodes. For Linux only."""
    found = {}
    for table in ("tcp", "tcp6"):
        with suppress(OSError), Path(f"/proc/{pid}/net/{table}").open() as rows:
            next(rows, None)
            for row in map(str.split, rows):
                if row[3] != _LISTEN:  # These come first.
                    break
                address, port = row[1].split(":")
                found[int(row[9])] = ListeningPort(_to_reach(_unpacked(address)), int(port, 16))
    return found


def sockets_of(pids: Iterable[int]) -> set[int]:
    """Return their inodes. For Linux only."""
    found = set()
    for pid in pids:
        with suppress(OSError):
            for path in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    if (target := os.fspath(path.readlink())).startswith("socket:["):
                        found.add(int(target[8:-1]))
    return found


def of_processes(processes: Iterable[psutil.Process]) -> list[ListeningPort]:
    """For those that share our network."""
    found: list[ListeningPort] = []
    for process in processes:
        with suppress(psutil.Error, OSError):
            held = (x for x in process.net_connections("tcp") if x.status == psutil.CONN_LISTEN)
            found += (ListeningPort(_to_reach(x.laddr.ip), x.laddr.port) for x in held if x.laddr)
    return found


def _unpacked(digits: str) -> str:
    """The kernel prints an address as words in the machine's byte order."""
    words = [int(word, 16) for word in batched(digits, 8)]
    family = socket.AF_INET if len(words) == 1 else socket.AF_INET6
    return socket.inet_ntop(family, struct.pack(f"={len(words)}I", *words))


def _to_reach(bound: str) -> str:
    address = ipaddress.ip_address(bound)
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_unspecified:
        return "127.0.0.1" if address.version == 4 else "::1"
    return str(address)
