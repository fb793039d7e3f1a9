"""The servers that turns, or the owner's shell, have started in one sandbox."""

import asyncio
import errno
import socket
import time

import psutil

from buzz_agents.harness.processes import ProcessTree
from buzz_agents.harness.sandboxing import listening_ports
from buzz_agents.sandbox.isolation import Isolation

_STARTING_SECONDS = 10
"""For a process to listen after its turn, or again after it has stopped, as when it reloads."""
_MAX_PORTS = 100


class SandboxServers:
    def __init__(self, isolation: Isolation) -> None:
        self._isolation = isolation
        self.hosts: dict[int, str] = {}
        """For each port that is listened on, the address inside."""
        self.connected_at = 0.0
        """When a forwarded connection was last open."""
        self._looked_at = self._listened_at = 0.0
        self._is_starting = False
        self._tree: ProcessTree | None = None
        self._inner: psutil.Process | None = None
        """One that is in its network namespace."""
        self._own_processes: set[int] = set()
        self._own_sockets: set[int] = set()
        self._seen: set[int] = set()

    @property
    def has_own_network(self) -> bool:
        return self._isolation.has_own_loopback

    async def begin(self, tree: ProcessTree, *, has_runtime: bool) -> None:
        """What runs and listens before a runtime's first turn is the runtime's own."""
        if self._tree is None:
            await asyncio.to_thread(self._note_own, tree, has_runtime)
            self._tree = tree

    async def look(self, idle_since: float | None = None) -> None:
        started = time.monotonic()
        if self._tree:
            found = await asyncio.to_thread(self._listeners)
            if found or self.hosts:
                self._listened_at = time.monotonic()
            # If both kinds of address have a port, IPv4 comes last and is taken.
            hosts = {x.port: x.host for x in sorted(found, key=lambda x: ":" not in x.host)}
            is_recent = idle_since is not None and (
                started - max(idle_since, self._listened_at) < _STARTING_SECONDS
            )
            may_start = is_recent and not hosts
            self._is_starting = may_start and bool(await asyncio.to_thread(self._started))
            self.hosts = dict(sorted(hosts.items())[:_MAX_PORTS])
        self._looked_at = started

    def may_yet_listen(self, idle_since: float) -> bool:
        return self._tree is not None and (self._looked_at < idle_since or self._is_starting)

    def end(self) -> bool:
        """End all that turns have started, if any of it is a server. Return whether it did."""
        if self._tree is None or not (self.hosts or self._is_starting):
            return False
        self._tree.end(excluding=self._own_processes)
        return True

    async def new_socket(self, family: socket.AddressFamily) -> socket.socket:
        return await self._isolation.new_socket(family)

    async def listen(self, host: str, port: int) -> socket.socket:
        return await self._isolation.listen(host, port)

    async def connect(self, port: int) -> socket.socket:
        """Only to the server's own address, since another may be the proxy's on the same port."""
        if (host := self.hosts.get(port)) is None:
            raise OSError(errno.ECONNREFUSED, "nothing listens there")
        self.connected_at = time.monotonic()
        server = await self.new_socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        try:
            server.setblocking(False)
            await asyncio.get_running_loop().sock_connect(server, (host, port))
        except BaseException:
            server.close()
            raise
        return server

    def _note_own(self, tree: ProcessTree, has_runtime: bool) -> None:
        members = tree.members()
        if self.has_own_network:
            self._inner = next((x for x in members if _parent_of(x) == tree.pid), None)
        if has_runtime:
            self._own_processes = {each.pid for each in members}
            self._own_sockets = set(self._in_namespace())

    def _listeners(self) -> list[listening_ports.ListeningPort]:
        if not self.has_own_network:
            return listening_ports.of_processes(self._started())
        found = self._in_namespace()
        inodes = found.keys() - self._isolation.listener_inodes - self._own_sockets
        if inodes - self._seen:
            self._own_sockets |= inodes & listening_ports.sockets_of(self._own_processes)
        self._seen = inodes
        return [found[inode] for inode in inodes - self._own_sockets]

    def _in_namespace(self) -> dict[int, listening_ports.ListeningPort]:
        inner = self._inner
        return listening_ports.in_namespace_of(inner.pid) if inner and inner.is_running() else {}

    def _started(self) -> list[psutil.Process]:
        return self._tree.members(excluding=self._own_processes) if self._tree else []


def _parent_of(process: psutil.Process) -> int | None:
    try:
        return process.ppid()
    except psutil.Error:
        return None
