"""Run git with none of the owner's settings or variables, in a sandbox if there is one."""

import os
import shutil
import subprocess
import threading
from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, BinaryIO

from buzz_agents.sandbox import toolchains
from buzz_agents.sandbox.layout import Access, Layout
from buzz_agents.sandbox.support import SandboxSupport
from buzz_core.errors import BuzzError, StorageError
from buzz_core.local.git import NO_GIT, GitFailed, with_settings
from buzz_core.text import one_line

SECONDS = 600
_CHUNK_BYTES = 2**16
_DISK_IS_FULL = ("No space left", "Out of diskspace", "quota exceeded", "unable to write file")
_READ_ONLY = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_ALLOW_PROTOCOL": ""}
RUNS_NOTHING = (("core.fsmonitor", ""), ("core.hooksPath", os.devnull))
_NO_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
}


class Git:
    def __init__(
        self,
        support: SandboxSupport | None,
        folder: Path,
        variables: Mapping[str, str | Path],
        *,
        readable: Iterable[Path] = (),
        writable: Iterable[Path] = (),
    ) -> None:
        self._folder = folder
        self._variables = {"PATH": os.defpath, **_NO_SETTINGS, **_safeguards(), **variables}
        self._command = [program()]
        if support:
            toolchains.add_system(layout := Layout())
            for path in writable:
                layout.allow(path, Access.WRITE)
            for path in (folder, *readable):
                layout.allow(path)
            toolchains.add_command(layout, self._command)
            self._command = support.enclosed(layout, folder, self._command)

    def run(
        self, *arguments: str | bytes, given: bytes = b"", most_code: int = 0, **variables: str
    ) -> bytes:
        """Return what it prints. An exit code up to `most_code` is no failure."""
        return b"".join(self.chunks(*arguments, given=given, most_code=most_code, **variables))

    def first_bytes(self, limit: int, *arguments: str, given: bytes = b"") -> bytes:
        """Stop it once it has printed more than `limit`."""
        output = bytearray()
        with closing(self.chunks(*arguments, given=given)) as chunks:
            for chunk in chunks:
                output += chunk
                if len(output) > limit:
                    break
        return bytes(output)

    def chunks(
        self, *arguments: str | bytes, given: bytes = b"", most_code: int = 0, **variables: str
    ) -> Generator[bytes, None, None]:
        git = subprocess.Popen(
            [*self._command, *arguments],
            cwd=self._folder,
            env=self._variables | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        assert git.stdin and git.stdout and git.stderr, "all are pipes"
        timer = threading.Timer(SECONDS, git.kill)
        timer.daemon = True
        with git, ThreadPoolExecutor(2) as pool:
            try:
                timer.start()
                pool.submit(_feed, git.stdin, given)
                errors = pool.submit(git.stderr.read)
                while chunk := os.read(git.stdout.fileno(), _CHUNK_BYTES):
                    yield chunk
                code = git.wait()
            finally:
                timer.cancel()
                git.kill()
        # Bubblewrap's own failures have the code 1 too.
        if not 0 <= code <= most_code or (code and errors.result().startswith(b"bwrap:")):
            raise failure(errors.result())


def as_owner(folder: Path, *arguments: str, **variables: str) -> subprocess.CompletedProcess[bytes]:
    """Run a command that starts no program and needs the owner's own settings."""
    kept = {x: y for x, y in os.environ.items() if not x.startswith("GIT_") or x in _NO_SETTINGS}
    return completed(folder, arguments, kept | _safeguards() | variables)


def completed(
    folder: Path,
    arguments: Iterable[str | bytes | Path],
    variables: Mapping[str, str],
    given: bytes | BinaryIO = b"",
    seconds: float = SECONDS,
) -> subprocess.CompletedProcess[bytes]:
    """Run git with no sandbox, and with these variables alone."""
    try:
        done = subprocess.run(
            [program(), *arguments],
            cwd=folder,
            env=variables,
            input=given if isinstance(given, bytes) else None,
            stdin=None if isinstance(given, bytes) else given,
            capture_output=True,
            timeout=seconds,
            start_new_session=True,  # Or ssh and gpg would ask on the harness's terminal.
        )
    except subprocess.TimeoutExpired:
        raise failure(b"") from None
    if done.returncode < 0:  # Callers take a failure to mean "no".
        raise failure(b"")
    return done


def names_in(listing: bytes) -> list[bytes]:
    return listing.split(b"\0")[:-1]


def listing_of(names: Iterable[bytes]) -> bytes:
    return b"".join(name + b"\0" for name in names)


def shown(name: bytes) -> str:
    """Return a file's name as text that JSON can hold."""
    return name.decode(errors="backslashreplace")


def program() -> str:
    # The system's first, since a project's own folder may be on PATH.
    if found := shutil.which("git", path=f"{os.defpath}:{os.environ.get('PATH', '')}"):
        return found
    raise BuzzError(NO_GIT)


def _safeguards() -> dict[str, str]:
    return {"LC_ALL": "C", **_READ_ONLY, **with_settings({}, RUNS_NOTHING)}


def _feed(pipe: IO[bytes], data: bytes) -> None:
    with suppress(BrokenPipeError), pipe:
        pipe.write(data)


def failure(errors: bytes) -> BuzzError:
    text = errors.decode(errors="replace")
    if any(words in text for words in _DISK_IS_FULL):
        return StorageError("The disk is full. Free some space, and try again.")
    cause = one_line(" ".join(text.splitlines()[-3:]), 600).rstrip(".") or "it was stopped"
    return GitFailed(f"git failed: {cause}. Fix that, and try again.")
