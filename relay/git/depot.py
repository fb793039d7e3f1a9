"""Bare repositories on disk, and the `git` processes that work in them."""

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from buzz_core.errors import StorageError
from buzz_core.local.files import private_folder
from buzz_core.protocol.repos import Refs, RepoName
from buzz_core.text import one_line
from relay.effects.repos import DEFAULT_BRANCH

NO_GIT = "git is not installed on the relay's machine. Ask its operator to install it."

_NICENESS = 10  # Chat comes first.
_PIPE_BYTES = 256 * 1024
_GRACE_SECONDS = 5
_SETTINGS = (
    "core.fsync=committed",
    f"core.hooksPath={os.devnull}",
    "uploadpack.allowFilter=true",
    "uploadpack.allowAnySHA1InWant=true",
    "receive.fsckObjects=true",
    # Many old histories have these flaws, and they harm nobody.
    *(
        f"receive.fsck.{flaw}=ignore"
        for flaw in ("zeroPaddedFilemode", "badTimezone", "badEmail", "missingSpaceBeforeDate")
    ),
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
                _run("init", "--bare", "--template=", made)
                _run("--git-dir", made, "symbolic-ref", "HEAD", DEFAULT_BRANCH)
                try:
                    made.rename(path)
                except OSError:
                    if not path.exists():  # Or else another request was quicker.
                        raise
        return path

    def refs(self, name: RepoName) -> Refs:
        """If the default branch does not exist, one that does takes its place."""
        inside = ("--git-dir", self.path(name))
        listing = _run(*inside, "for-each-ref", "--format=%(refname) %(objectname)")
        commits = dict(line.split(" ") for line in listing.split("\n") if line)
        head = _run(*inside, "symbolic-ref", "HEAD").strip()
        branches = [ref for ref in commits if ref.startswith("refs/heads/")]
        if branches and head not in commits:
            head = "refs/heads/master" if "refs/heads/master" in commits else branches[0]
            _run(*inside, "symbolic-ref", "HEAD", head)
        return Refs(head, commits)

    def copy_to(self, other: "Depot") -> None:
        """Git itself copies each one, so a push or a repacking meanwhile does no harm."""
        for path in self.stored():
            if not self.has_git:
                raise StorageError("Copying the repositories needs git. Install it, and try again.")
            copy = other.folder / path.relative_to(self.folder)
            private_folder(copy.parent)
            _run("clone", "--mirror", "--no-local", "--template=", "--", path.absolute(), copy)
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
            *(service, "--stateless-rpc", *flags, str(path.absolute())),
            env=_environment() | {"GIT_PROTOCOL": protocol},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            limit=_PIPE_BYTES,
        )
        with suppress(OSError):
            os.setpriority(os.PRIO_PGRP, process.pid, _NICENESS)
        try:
            yield process
        finally:
            await asyncio.shield(_end(process, is_writing=service == "receive-pack"))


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
