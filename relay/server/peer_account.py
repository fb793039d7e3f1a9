"""Whether the other end of a loopback TCP connection belongs to this process's account."""

import asyncio
import errno
import ipaddress
import os
import socket
import struct
import sys
from contextlib import suppress
from typing import Any

End = tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]

# From sock_diag(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_ALL_STATES = _NO_COOKIE = 0xFFFFFFFF
_TCP_LISTEN = 10
_HEADER = struct.Struct("=IHHII")
_STATE_UID_INODE = struct.Struct("=xB62xII")


class PeerAccounts:
    def __init__(self) -> None:
        self._has_sock_diag = sys.platform == "linux"
        self._last_pid = 0

    async def is_ours(self, peer: End, local: End) -> bool:
        if self._has_sock_diag:
            try:
                return _uid_of(peer, local) == os.geteuid()
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS):
                    raise
                self._has_sock_diag = False  # Some sandboxes forbid netlink.
        return await asyncio.to_thread(self._is_held_by_our_process, peer, local)

    def _is_held_by_our_process(self, peer: End, local: End) -> bool:
        """macOS shows an account only its own processes' sockets, which is all that we need."""
        import psutil  # Late: Linux does without.

        # A client is most often the same as last time, or has only just started.
        for pid in sorted(psutil.pids(), key=lambda pid: (pid != self._last_pid, -pid)):
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.uids().effective == os.geteuid() and any(
                    each.raddr and (end_of(each.laddr), end_of(each.raddr)) == (peer, local)
                    for each in process.net_connections("tcp")
                ):
                    self._last_pid = pid
                    return True
        return False


def end_of(name: tuple[Any, ...]) -> End:
    """Read a socket's name. An IPv4 address that is mapped into IPv6 counts as itself."""
    address = ipaddress.ip_address(name[0])
    return getattr(address, "ipv4_mapped", None) or address, name[1]


def _uid_of(peer: End, local: End) -> int | None:
    """Ask Linux for that one socket. It finds it by hash, however many there are."""
    family = socket.AF_INET if peer[0].version == 4 else socket.AF_INET6
    question = (
        struct.pack("=BBxxI", family, socket.IPPROTO_TCP, _ALL_STATES)
        + struct.pack("!HH16s16s", peer[1], local[1], peer[0].packed, local[0].packed)
        + struct.pack("=III", 0, _NO_COOKIE, _NO_COOKIE)
    )
    header = _HEADER.pack(_HEADER.size + len(question), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + question)
        answer = kernel.recv(8192, socket.MSG_DONTWAIT)
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, uid, inode = _STATE_UID_INODE.unpack_from(answer, _HEADER.size)
    # A closed socket has no inode, and shows as root's. With none, a listener may be given instead.
    return int(uid) if inode and state != _TCP_LISTEN else None
