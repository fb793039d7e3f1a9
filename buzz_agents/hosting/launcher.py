"""Start and stop our programs as processes that outlive their launcher."""

import os
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from buzz_agents import shims
from buzz_agents.readiness import is_ready, stop, wait_until
from buzz_core import __version__
from buzz_core.errors import BuzzError
from buzz_core.local.files import lock_at, private_folder, writing
from buzz_core.local.process_lock import ProcessLock
from buzz_core.text import one_line

_START_SECONDS = 60
# Whoever launches must not pass on their own identity, or the database of a relay that they run.
_IDENTITY_VARIABLES = (
    "BUZZ_PRIVATE_KEY",
    "BUZZ_AUTH_TAG",
    "BUZZ_RELAY_URL",
    "BUZZ_ACP_",
    "BUZZ_DATABASE_URL",
)


class StartedProcess(Protocol):
    def has_ended(self) -> bool: ...

    def terminate(self) -> None: ...

    def close(self) -> None:
        """Stop watching it. It runs on."""


@contextmanager
def launch_lock(folder: Path) -> Iterator[None]:
    """Hold this around `start` and `stop`, so that two windows never race."""
    lock = lock_at(folder / "launch.lock")
    with writing(folder):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def start(
    lock: ProcessLock,
    module: str,
    arguments: Sequence[str],
    variables: Mapping[str, str],
    fork: Callable[[Sequence[str], Mapping[str, str], Path], StartedProcess | None] = lambda *_: (
        None
    ),
) -> None:
    """Return once the program is ready. One of an older version is restarted.

    `fork` is tried first. It gets the arguments, the variables and the log.
    """
    stop_if_outdated(lock)
    if lock.is_running():
        return
    log = private_folder(lock.folder) / "log.txt"
    with suppress(FileNotFoundError):
        log.replace(log.with_name("previous-log.txt"))
    with writing(log):
        log.touch(0o600)
    given = inherited_variables() | dict(variables)
    with closing(fork(arguments, given, log) or _Child(module, arguments, given, log)) as process:
        wait_until(lambda: process.has_ended() or is_ready(lock), _START_SECONDS)
        if process.has_ended():
            raise BuzzError(_failure_reason(log))
        if not is_ready(lock):
            process.terminate()
            raise BuzzError(f"It did not start within {_START_SECONDS} seconds. See {log}.")


def stop_if_outdated(lock: ProcessLock) -> None:
    running = lock.running()
    if running and _version_numbers(running.version) < _version_numbers(__version__):
        stop(lock)


def inherited_variables() -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if not k.startswith(_IDENTITY_VARIABLES)}


class _Child:
    def __init__(
        self, module: str, arguments: Sequence[str], variables: Mapping[str, str], log: Path
    ) -> None:
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [*shims.command_of(module), *arguments],
                env=variables,
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def terminate(self) -> None:
        self._process.terminate()

    def close(self) -> None:
        threading.Thread(target=self._process.wait, daemon=True).start()  # Leaves no zombie behind.


def _failure_reason(log: Path) -> str:
    """Return the error on the log's last line, without the program's name before it."""
    lines = log.read_text(errors="replace").strip().splitlines()
    name, _, reason = lines[-1].partition(": ") if lines else ("", "", "")
    return one_line(reason, 600) if name.startswith("buzz-") else f"It failed to start. See {log}."


def _version_numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdecimal()]
