"""Import the harness once and fork it for each agent, so that they share that time and memory.

`hosting/forks.py` starts it, with the listening socket as its input. It forks before it reads, so
it never holds an agent's arguments, variables or key. It ends when its last agent has.
"""

import gc
import importlib
import json
import os
import select
import signal
import socket
import ssl
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_CHECK_SECONDS = 1
_PROBE_SECONDS = 10
"""For this long, forks go by the server's own test of the sandbox."""
_LATE_IMPORTS = (
    "concurrent.futures.thread",
    "encodings.idna",
    "encodings.utf_8_sig",
    "filelock",
    "importlib.readers",
)


def main() -> None:
    path, started_at = Path(sys.argv[1]), int(sys.argv[2])
    gc.disable()
    # Late, so that no collection slows them.
    from coincurve.context import GLOBAL_CONTEXT

    from buzz_agents.harness import main as harness
    from buzz_agents.sandbox.support import probe
    from buzz_core.nostr import nip44

    # What is done here, every fork shares.
    for name in _LATE_IMPORTS:
        importlib.import_module(name)
    nip44.decrypt(nip44.encrypt("OpenSSL loads its ciphers.", bytes(32)), bytes(32))
    harness.buzz_acp.make_context("buzz-acp", [])
    trusts_probe_until = 0 if probe().problem else time.monotonic() + _PROBE_SECONDS
    files = _loaded_files()
    changes = _changes(files)
    if max(changes) > started_at:  # It was upgraded in the middle of the imports.
        changes.clear()
    gc.freeze()  # A collection writes to every object that it looks at.

    with socket.socket(fileno=0) as listener:
        link = _serve(listener, path, lambda: _changes(files) != changes)
    if link is None:
        os._exit(0)
    _become_agent(link)
    GLOBAL_CONTEXT.reseed()  # `random` and OpenSSL do so by themselves.
    if time.monotonic() > trusts_probe_until:
        probe.cache_clear()
    gc.enable()
    harness.main()


def _serve(
    listener: socket.socket, path: Path, is_outdated: Callable[[], bool]
) -> socket.socket | None:
    """Return in each fork with its caller's connection, and at the end with `None`."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then collects those that end.
    while True:
        if select.select([listener], [], [], _CHECK_SECONDS)[0]:
            link, _ = listener.accept()
            if is_outdated():
                break
            if os.fork() == 0:
                return link
            link.close()
        elif not _has_children():
            break
    with suppress(OSError):
        path.unlink()
    return None


def _has_children() -> bool:
    with suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
        return True
    return False


def _loaded_files() -> bytes:
    """As one object, since Python writes to each that it reads, and so stops sharing its page."""
    certificates = ssl.get_default_verify_paths()  # aiohttp reads them as it is imported.
    modules = (vars(each).get("__file__") for each in sys.modules.values() if each)
    paths = (sys.executable, certificates.cafile, certificates.capath, *modules)
    return b"\0".join(os.fsencode(path) for path in paths if path)


def _changes(files: bytes) -> list[int]:
    return [_changed_at(path) for path in files.split(b"\0")]


def _changed_at(path: bytes) -> int:
    try:
        return os.stat(path).st_ctime_ns  # noqa: PTH116 - a `Path` doubles the time of each start
    except OSError:
        return 0


def _is_in_my_mounts(link: socket.socket) -> bool:
    """A sandbox that is shown this socket, as in another `BUZZ_HOME`, must not get out by it."""
    assert sys.platform == "linux"
    pid = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)  # The first of its numbers.
    return Path(f"/proc/{pid}/ns/mnt").readlink() == Path("/proc/self/ns/mnt").readlink()


def _become_agent(link: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    os.dup2(1, 0)  # The null device.
    try:
        if not _is_in_my_mounts(link):
            os._exit(1)
        link.sendall(b"%d\n" % os.getpid())
        with link.makefile("rb") as request:
            arguments, variables, log = json.loads(request.readline())
    except (OSError, ValueError):  # Its caller has gone, or has given up waiting.
        os._exit(1)
    link.detach()  # It stays open, so that its caller sees this process end.
    with Path(log).open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.chdir(Path(log).parent)
    os.environ.clear()
    os.environ.update(variables)
    time.tzset()
    sys.argv[1:] = arguments


if __name__ == "__main__":
    main()
