"""The sandbox on Linux. It has its own mounts, network and processes, and no capability."""

import asyncio
import errno
import os
import re
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from buzz_agents.sandbox import entry
from buzz_agents.sandbox.isolation import LOOPBACK, Isolation, Stream, bare_python, spawn
from buzz_agents.sandbox.layout import Access, Layout

NAMESPACES = (
    *("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"),
    *("--proc", "/proc", "--dev", "/dev"),
)
_FIRST_PORT = 61_080
"""Above those that Linux lends out, and those that development servers choose."""
_ANSWER_SECONDS = 20
_COUNTS_TASKS_APART = (5, 14)
"""Before this version of Linux, the limit on tasks would count all of the account's."""


class Bubblewrap(Isolation):
    has_own_loopback = True
    own_processes = 2

    def __init__(self, program: str, most_tasks: int, tmp_bytes: int) -> None:
        super().__init__()
        self._tmp_bytes = tmp_bytes
        self._program = program
        version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
        self._most_tasks = most_tasks if version >= _COUNTS_TASKS_APART else 0
        self._reserved: list[tuple[str, int]] = []
        self._control, self._inner_control = socket.socketpair()
        self._control.settimeout(_ANSWER_SECONDS)
        self._asking = asyncio.Lock()

    def reserve_port(self) -> int:
        self._reserved.append((LOOPBACK, _FIRST_PORT + len(self._reserved)))
        return self._reserved[-1][1]

    async def start(
        self,
        command: Sequence[str],
        layout: Layout,
        folder: Path,
        variables: Mapping[str, str],
        output: Stream,
        local_ports: Sequence[tuple[str, int]] = (),
    ) -> asyncio.subprocess.Process:
        descriptor = self._inner_control.fileno()
        first = (*bare_python(entry.__file__), str(descriptor), str(self._most_tasks))
        first += (str(len(self.companion)), *self.companion)
        whole = [self._program, *arguments(layout, folder, self._tmp_bytes), "--", *first, *command]
        with self._inner_control:
            process = await spawn(whole, folder, variables, output, [descriptor])
        # If bubblewrap has failed, the caller finds that the process has exited, and why.
        for address in dict.fromkeys([*self._reserved, *local_ports]):
            with suppress(OSError):
                self._listeners[address] = await self._new_listener(*address)
        with suppress(OSError):
            self._control.send(entry.GO)
        return process

    async def listen(self, host: str, port: int) -> socket.socket:
        return self._listeners.pop((host, port), None) or await self._new_listener(host, port)

    def close(self) -> None:
        super().close()
        self._inner_control.close()
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)  # It wakes a thread that waits for an answer.
        self._control.close()

    async def new_socket(self, family: socket.AddressFamily) -> socket.socket:
        asking = asyncio.create_task(self._ask_for_socket(family))
        try:  # An answer that nobody read would be taken for the next one.
            return await asyncio.shield(asking)
        except asyncio.CancelledError:
            asking.add_done_callback(_close_unwanted)
            raise

    async def _ask_for_socket(self, family: socket.AddressFamily) -> socket.socket:
        async with self._asking:
            self._control.send(b"6" if family is socket.AF_INET6 else b"4")
            _, descriptors, _, _ = await asyncio.to_thread(socket.recv_fds, self._control, 1, 1)
        if not descriptors:
            raise OSError(errno.ECONNRESET, "the sandbox gave no socket")
        os.set_inheritable(descriptors[0], False)
        return socket.socket(family, socket.SOCK_STREAM, fileno=descriptors[0])

    async def _new_listener(self, host: str, port: int) -> socket.socket:
        listener = await self.new_socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((host, port))
            self.listener_inodes.add(os.fstat(listener.fileno()).st_ino)
            listener.listen(socket.SOMAXCONN)
        except OSError:
            listener.close()
            raise
        return listener


def _close_unwanted(asking: "asyncio.Task[socket.socket]") -> None:
    if not (asking.cancelled() or asking.exception()):
        asking.result().close()


def arguments(layout: Layout, folder: Path, tmp_bytes: int = 0) -> list[str]:
    size = ("--size", str(tmp_bytes)) if tmp_bytes else ()
    words = [*NAMESPACES, *size, "--tmpfs", "/tmp", *size, "--tmpfs", "/var/tmp"]
    closed = [Path("/")]
    for path, access in _mounts(layout):
        source, overlay = layout.source_of(path)
        if overlay and path in layout.sources:
            words += ["--overlay-src", str(source), "--overlay", *map(str, overlay), str(path)]
            closed += [path] if access is Access.READ else []
        elif access is not Access.HIDDEN:
            words += ["--bind" if access is Access.WRITE else "--ro-bind", str(source), str(path)]
        elif source.is_dir():
            words += ["--tmpfs", str(path)]
            closed.append(path)
        else:
            words += ["--ro-bind", os.devnull, str(path)]
    for link, target in layout.links.items():
        if layout.access_to(link.parent) is Access.HIDDEN:
            words += ["--symlink", str(target), str(link)]
    for path in closed:  # Or a write to an emptied folder would seem to work, and be lost.
        words += ["--remount-ro", str(path)]
    return [*words, "--chdir", str(folder)]


def _mounts(layout: Layout) -> Iterator[tuple[Path, Access]]:
    """A mount point cannot be renamed, but a folder above it can, so those are mounted too."""
    pinned: set[Path] = set()
    for path, access in layout.in_order():
        if path in layout.sources:
            yield path, access
        elif access is not layout.access_to(path.parent) and os.path.lexists(
            layout.source_of(path).path
        ):
            for above in reversed(path.parents):
                if above not in pinned and _is_movable(layout, above):
                    pinned.add(above)
                    yield above, Access.WRITE
            yield path, access


def _is_movable(layout: Layout, folder: Path) -> bool:
    """An overlay refuses to rename a folder of its lower layer."""
    is_writable = layout.access_to(folder.parent) is layout.access_to(folder) is Access.WRITE
    return is_writable and folder not in layout.sources and not layout.source_of(folder).overlay
