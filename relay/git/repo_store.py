"""Bare repositories on disk."""

import asyncio
import fcntl
import logging
import os
import shutil
import tempfile
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from buzz_core.errors import StorageError
from buzz_core.local.files import private_folder
from buzz_core.local.git import tail_of
from buzz_core.protocol.git.repos import USUAL_DEFAULTS, Refs, RepoName
from buzz_core.text import one_line
from relay import refusal
from relay.git.process import run, running

log = logging.getLogger(__name__)

NO_GIT = "git is not installed on the relay's machine. Ask its operator to install it."
KEPT = "refs/buzz-kept/"
"""Overwritten and deleted refs are kept under this. No client sees or pushes them."""
REFS_LOCK, GC_LOCK = "buzz-refs.flock", "buzz-gc.flock"
"""Whoever waits for both takes `GC_LOCK` first."""

_ERASING = ".erasing"
_SERVING = (
    *("-c", "uploadpack.allowFilter=true"),
    *("-c", "uploadpack.allowAnySHA1InWant=true"),
    *("-c", f"transfer.hideRefs={KEPT}"),
)


@dataclass(frozen=True)
class RepoStore:
    folder: Path

    @property
    def has_git(self) -> bool:
        return shutil.which("git") is not None

    def path(self, name: RepoName) -> Path:
        return self.folder / name.owner / f"{name.id}.git"

    def stored(self) -> Iterator[Path]:
        return self.folder.glob("*/*.git")

    def ensure(self, name: RepoName) -> Path:
        """Create a repository at its first use, so that one can be announced without git."""
        path = self.path(name)
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=private_folder(path.parent)) as scratch:
                made = Path(scratch) / "new"
                run("init", "--quiet", "--bare", "--template=", made)
                set_default_branch(made, USUAL_DEFAULTS[0])
                try:
                    made.rename(path)
                except OSError:
                    if not path.exists():  # Or else another request was quicker.
                        raise
        return path

    def erase(self, name: RepoName) -> None:
        """Remove a repository from disk. Calling it again finishes an interrupted removal.

        It refuses while git works there, and does not wait: every other write would wait too.
        """
        path, suffix = self.path(name), f"~{name.id}{_ERASING}"
        try:
            with (
                suppress(FileNotFoundError),
                locked(path, GC_LOCK, wait=False),
                locked(path, REFS_LOCK, wait=False),
            ):
                # Renamed first, so that half a repository is never served or copied to a backup.
                path.rename(path.with_name(f".{uuid.uuid4().hex}{suffix}"))
            for leftover in path.parent.glob(f".*{_ERASING}"):
                try:
                    _remove_tree(leftover)
                except OSError:
                    if leftover.name.endswith(suffix):  # Another repository's must not stop this.
                        raise
        except BlockingIOError:
            raise refusal.error(f"git is still at work in {name.id}; try again shortly") from None
        except OSError as error:
            raise refusal.error(f"cannot remove {name.id}: {error}") from None

    def copy_to(self, other: "RepoStore") -> list[str]:
        """Git itself copies each one, so a push or a repacking meanwhile does no harm.

        Return a sentence for each that it could not copy.
        """
        failures = []
        for path in self.stored():
            if not self.has_git:
                raise StorageError("Copying the repositories needs git. Install it, and try again.")
            copy = other.folder / path.relative_to(self.folder)
            private_folder(copy.parent)
            try:
                run("clone", "--mirror", "--no-local", "--template=", "--", _exactly(path), copy)
            except StorageError as error:
                shutil.rmtree(copy, ignore_errors=True)
                if path.exists():  # Or else it was erased meanwhile.
                    failures.append(f"Cannot copy {path}: {error}")
            else:
                run("--git-dir", copy, "config", "--remove-section", "remote.origin")
        return failures


@asynccontextmanager
async def serving(
    service: str, path: Path, *flags: str, protocol: str = ""
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run git-upload-pack or git-receive-pack for one request."""
    program = service.removeprefix("git-")
    arguments = (*_SERVING, program, "--stateless-rpc", *flags, _exactly(path))
    async with running(*arguments, variables={"GIT_PROTOCOL": protocol}) as process:
        assert process.stderr, "it is a pipe"
        stderr = asyncio.ensure_future(tail_of(process.stderr))
        try:
            yield process
        finally:
            if process.returncode:
                cause = one_line(await stderr, 400)
                log.error("git %s failed in %s: %s", program, path, cause)


def refs_in(path: Path) -> Refs:
    """Return all refs but the kept ones. If the default branch is missing, choose another."""
    commits = {ref: commit for ref, commit in list_refs(path).items() if not ref.startswith(KEPT)}
    head = run("--git-dir", path, "symbolic-ref", "HEAD").strip()
    branches = [ref for ref in commits if ref.startswith("refs/heads/")]
    if branches and head not in commits:
        head = next((ref for ref in USUAL_DEFAULTS if ref in commits), branches[0])
        set_default_branch(path, head)
    return Refs(head, commits)


def list_refs(path: Path, *wanted: str) -> dict[str, str]:
    listing = run("--git-dir", path, "for-each-ref", "--format=%(refname) %(objectname)", *wanted)
    return dict(line.split(" ") for line in listing.split("\n") if line)


def set_default_branch(path: Path, ref: str) -> None:
    run("--git-dir", path, "symbolic-ref", "HEAD", ref)


@contextmanager
def locked(path: Path, lock: str, *, wait: bool = True) -> Iterator[int]:
    """Hold a repository's lock against other threads and processes.

    `lock_at` would not do: git must inherit the lock, and an erased folder must not be made again.
    """
    descriptor = os.open(path / lock, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield descriptor
    finally:
        os.close(descriptor)


def _remove_tree(path: Path) -> None:
    while path.exists():
        with suppress(FileNotFoundError):  # Another process is removing it too.
            shutil.rmtree(path)


def _exactly(path: Path) -> str:
    """Git would take `app.git.git`, another repository, in place of a damaged `app.git`."""
    return f"{path.absolute()}/."
