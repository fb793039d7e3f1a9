"""Bare repositories on disk, and the `git` processes that work in them."""

import asyncio
import logging
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from buzz_core.errors import StorageError
from buzz_core.local.files import private_folder
from buzz_core.local.git import tail_of
from buzz_core.protocol.repos import Refs, RepoName
from buzz_core.text import one_line
from relay.effects.repos import DEFAULT_BRANCH

log = logging.getLogger(__name__)

NO_GIT = "git is not installed on the relay's machine. Ask its operator to install it."

_NICENESS = 10  # Chat comes first.
_PIPE_BYTES = 256 * 1024
_GRACE_SECONDS = 5
_ERASING = ".erasing"
_USUAL_DEFAULTS = [f"refs/heads/{name}" for name in ("main", "master", "trunk", "develop")]
# Many old histories have these, and they harm nobody.
_HARMLESS_FLAWS = (
    "zeroPaddedFilemode badFilemode badTimezone badDate badDateOverflow zeroPaddedDate badEmail "
    "badName missingEmail missingNameBeforeEmail missingSpaceBeforeEmail missingSpaceBeforeDate"
)
_SETTINGS = (
    "core.fsync=committed",
    f"core.hooksPath={os.devnull}",
    "uploadpack.allowFilter=true",
    "uploadpack.allowAnySHA1InWant=true",
    "receive.fsckObjects=true",
    *(f"receive.fsck.{flaw}=ignore" for flaw in _HARMLESS_FLAWS.split()),
    "receive.denyDeleteCurrent=ignore",  # Or else the default branch could never be renamed.
)


@dataclass(frozen=True)
class Depot:
    folder: Path

    @property
    def has_git(self) -> bool:
        return shutil.which("git") is not None

    def path(self, name: RepoName) -> Path:
        return self.folder / name.owner / f"{name.id}.git"

    def stored(self) -> Iterator[Path]:
        return self.folder.glob("*/*.git")

    def ensure(self, name: RepoName) -> Path:
        """It is made at its first use, so that a repository can be announced without git."""
        path = self.path(name)
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=private_folder(path.parent)) as scratch:
                made = Path(scratch) / "new"
                _run("init", "--quiet", "--bare", "--template=", made)
                _run("--git-dir", made, "symbolic-ref", "HEAD", DEFAULT_BRANCH)
                try:
                    made.rename(path)
                except OSError:
                    if not path.exists():  # Or else another request was quicker.
                        raise
        return path

    def erase(self, name: RepoName) -> None:
        """Remove a repository from disk. Calling it again finishes an interrupted removal."""
        path = self.path(name)
        # Renamed first, so that half a repository is never served or copied to a backup.
        with suppress(FileNotFoundError):
            path.rename(path.with_name(f".{uuid.uuid4().hex}{_ERASING}"))
        for doomed in path.parent.glob(f".*{_ERASING}"):
            while doomed.exists():
                with suppress(FileNotFoundError):  # Another process is removing it too.
                    shutil.rmtree(doomed)

    def refs(self, name: RepoName) -> Refs:
        """If the default branch does not exist, one that does takes its place."""
        inside = ("--git-dir", self.path(name))
        listing = _run(*inside, "for-each-ref", "--format=%(refname) %(objectname)")
        commits = dict(line.split(" ") for line in listing.split("\n") if line)
        head = _run(*inside, "symbolic-ref", "HEAD").strip()
        branches = [ref for ref in commits if ref.startswith("refs/heads/")]
        if branches and head not in commits:
            head = next((ref for ref in _USUAL_DEFAULTS if ref in commits), branches[0])
            _run(*inside, "symbolic-ref", "HEAD", head)
        return Refs(head, commits)

    def copy_to(self, other: "Depot") -> None:
        """Git itself copies each one, so a push or a repacking meanwhile does no harm."""
        for path in self.stored():
            if not self.has_git:
                raise StorageError("Copying the repositories needs git. Install it, and try again.")
            copy = other.folder / path.relative_to(self.folder)
            private_folder(copy.parent)
            try:
                _run("clone", "--mirror", "--no-local", "--template=", "--", _exactly(path), copy)
            except StorageError as error:
                remedy = "If it is damaged, move it out of the relay's folder."
                raise StorageError(f"Cannot copy {path}: {error} {remedy}") from None
            _run("--git-dir", copy, "config", "--remove-section", "remote.origin")

    @asynccontextmanager
    async def serving(
        self,
        service: str,
        path: Path,
        *flags: str,
        protocol: str = "",
        settings: tuple[str, ...] = (),
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        """Run upload-pack or receive-pack for one request."""
        process = await asyncio.create_subprocess_exec(
            *_command(*settings),
            *(service, "--stateless-rpc", *flags, _exactly(path)),
            env=_environment() | {"GIT_PROTOCOL": protocol},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            limit=_PIPE_BYTES,
        )
        with suppress(OSError):
            os.setpriority(os.PRIO_PGRP, process.pid, _NICENESS)
        assert process.stderr, "it is a pipe"
        complaint = asyncio.ensure_future(tail_of(process.stderr))
        try:
            yield process
        finally:
            has_failed = bool(process.returncode)
            await asyncio.shield(_end(process, is_writing=service == "receive-pack"))
            if has_failed:
                log.error("git %s failed in %s: %s", service, path, one_line(await complaint, 400))


async def _end(process: asyncio.subprocess.Process, *, is_writing: bool) -> None:
    """Git clears away half a push when its input ends, but not when it is signalled."""
    for signal_number in (None if is_writing else signal.SIGTERM, signal.SIGKILL):
        if signal_number and process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal_number)
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                assert process.stdin and process.stdout, "both are pipes"
                process.stdin.close()
                await process.stdout.read()
                await process.wait()
                return


def _exactly(path: Path) -> str:
    """Git would take `app.git.git`, another repository, in place of a damaged `app.git`."""
    return f"{path.absolute()}/."


def _command(*settings: str) -> list[str]:
    return ["git", *(word for each in (*_SETTINGS, *settings) for word in ("-c", each))]


def _environment() -> dict[str, str]:
    """None of the operator's own git settings applies."""
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_NO_REPLACE_OBJECTS": "1",
    }


def _run(*arguments: str | Path) -> str:
    done = subprocess.run(
        [*_command(), *arguments], env=_environment(), stdin=subprocess.DEVNULL, capture_output=True
    )
    if done.returncode:
        raise StorageError(f"git failed: {one_line(done.stderr.decode(errors='replace'))}")
    return done.stdout.decode(errors="replace")
