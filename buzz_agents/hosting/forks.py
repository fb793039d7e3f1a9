"""Start a harness as a fork of `harness/fork_server.py`, which is started if none is running.

The fork sends its process id on a line, and is sent its arguments, variables and log as a line of
JSON. It then keeps the connection open until it ends.
"""

import hashlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from buzz_agents import shims
from buzz_agents.sandbox.shell_socket import address_in
from buzz_core.local.files import lock_at

_SERVER = "buzz_agents.harness.fork_server"
_ANSWER_SECONDS = 15
_TRIES = 2
"""A server that is outdated, or is just ending, hangs up."""
_READ_AT_START = re.compile(
    r"(HOME|LANG|LANGUAGE|TZ|GLIBC_TUNABLES|SSLKEYLOGFILE)$"
    r"|PYTHON|LC_|LD_|MALLOC_|SSL_CERT_|OPENSSL_|AIOHTTP_|WEBSOCKETS_"
)
"""The variables that act as Python starts or imports. The server gets no others."""
_INHERITED_STATUS = ("Umask", "Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp", "Cpus")


@dataclass(frozen=True)
class Fork:
    pid: int
    link: socket.socket

    def has_ended(self) -> bool:
        try:
            return not self.link.recv(1)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def terminate(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGTERM)

    def close(self) -> None:
        self.link.close()


def fork(
    home: Path, arguments: Sequence[str], variables: Mapping[str, str], log: Path
) -> Fork | None:
    """Return `None` if it must be started afresh, which then shows any reason for a failure."""
    if sys.platform != "linux":  # Python's manual calls a fork on macOS unsafe.
        return None
    early = {name: text for name, text in variables.items() if _READ_AT_START.match(name)}
    request = json.dumps([arguments, dict(variables), str(log)]).encode() + b"\n"
    with suppress(OSError):
        path = home / "forks" / f"{_digest_of_surroundings(early)}.sock"
        for _ in range(_TRIES):
            with suppress(ConnectionError, ValueError):
                return _ask(path, early, request)
    return None


def _digest_of_surroundings(variables: Mapping[str, str]) -> str:
    """Callers share a server only if a child of either would inherit the same rights and limits."""
    me = Path("/proc/self")
    status = (me / "status").read_text(errors="replace").splitlines()
    facts = (
        (sys.executable, __file__, sorted(variables.items())),
        [line for line in status if line.startswith(_INHERITED_STATUS)],
        [(me / name).read_bytes() for name in ("cgroup", "limits")],
        [(me / "ns" / name).readlink() for name in ("mnt", "net", "pid", "user")],
        os.getpriority(os.PRIO_PROCESS, 0),
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _ask(path: Path, early: Mapping[str, str], request: bytes) -> Fork:
    link = socket.socket(socket.AF_UNIX)
    try:
        link.settimeout(_ANSWER_SECONDS)
        _connect(link, path, early)
        with link.makefile("rb") as answer:
            pid = int(answer.readline())
        link.sendall(request)
    except (OSError, ValueError) as error:
        link.close()
        if isinstance(error, TimeoutError):  # It is frozen, and the next start must not wait too.
            path.unlink(missing_ok=True)
        raise
    link.setblocking(False)
    return Fork(pid, link)


def _connect(link: socket.socket, path: Path, early: Mapping[str, str]) -> None:
    lock = lock_at(path.with_name("start.lock"))
    with address_in(path.parent, path.name) as address:
        if link.connect_ex(address) == 0:
            return
        with lock.acquire(timeout=_ANSWER_SECONDS), socket.socket(socket.AF_UNIX) as listener:
            if link.connect_ex(address) == 0:
                return
            path.unlink(missing_ok=True)
            os.fchmod(listener.fileno(), 0o600)
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            link.connect(address)  # First, since a server with no work ends.
            _start_server(listener, path, early)


def _start_server(listener: socket.socket, path: Path, early: Mapping[str, str]) -> None:
    server = subprocess.Popen(
        [*shims.command_of(_SERVER), str(path), str(time.time_ns())],
        env=early,
        cwd="/",
        stdin=listener.fileno(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=server.wait, daemon=True).start()  # Leaves no zombie behind.
