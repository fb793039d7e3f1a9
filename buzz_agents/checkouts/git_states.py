"""Save and restore the agent's own git folder as plain files, so no git runs with its settings."""

import hashlib
import os
import re
import stat
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from buzz_agents.checkouts import folders, git
from buzz_agents.checkouts.paths import CheckoutPaths
from buzz_agents.sandbox import agent_files
from buzz_agents.sandbox.agent_files import FileCopy
from buzz_core.local.files import write_private

_STATE = re.compile(
    rb"\.git/([A-Z_]+|index|sharedindex\.\w+|packed-refs|shallow"
    rb"|(refs|logs|rebase-merge|rebase-apply|sequencer)(/.*)?)"
)
_OBJECTS = re.compile(rb"\.git/objects(/[0-9a-f]{2}(/[0-9a-f]+)?|/pack(/pack-\w+\.\w+)?)?")
_FIRST_FILES = ("config", "info/exclude", "objects/info/alternates")
_PACKED_REF = re.compile(rb"^(\w+) (refs/.*)$", re.MULTILINE)
_OBJECT_ID = re.compile(rb"[0-9a-f]{40,64}")
_MAX_FILE_BYTES = 2**29
_JOB_REFS = b"refs/jobs/"

_Manifest = dict[bytes, tuple[str, int]]
"""Each file's digest and date. Git compares the index's date with the files' own."""


class GitStates:
    def __init__(self, paths: CheckoutPaths) -> None:
        self._work, self._saved = paths.work, paths.git_states

    def branch(self) -> str:
        """Empty if none is checked out."""
        match = re.fullmatch(rb"ref: refs/heads/(.{1,255})\n?", _text(self._work, b".git/HEAD"))
        return git.shown(match[1]) if match else ""

    def refs_digest(self) -> str:
        """Fetching, pushing, packing and merging a job leave it as it is."""
        others = (b"refs/remotes/", _JOB_REFS)
        own = (x for x in refs_in(self._work).items() if not x[0].startswith(others))
        return _digest(msgspec.msgpack.encode(sorted(own)))

    def keep_commits_of(self, job: "GitStates", first_state: str) -> None:
        """Give a ref here to each commit at which the job has left a ref since that state."""
        manifest = msgspec.msgpack.decode((job._saved / first_state).read_bytes(), type=_Manifest)
        ref_files = (b".git/refs/", b".git/packed-refs", b".git/HEAD")
        first = (job._saved / y for x, (y, _) in manifest.items() if x.startswith(ref_files))
        had = {x for path in first for x in _OBJECT_ID.findall(path.read_bytes())}
        own = (y for x, y in refs_in(job._work).items() if not x.startswith(b"refs/remotes/"))
        if commits := set(filter(_OBJECT_ID.fullmatch, own)) - had:
            folders.link(job._work, self._work, _objects_in(job._work))
        for commit in commits:
            ref = FileCopy(commit + b"\n", time.time_ns())
            agent_files.write(self._work, f".git/{(_JOB_REFS + commit).decode()}", ref)

    def has_commits_of_jobs(self) -> bool:
        return any(name.startswith(_JOB_REFS) for name in refs_in(self._work))

    def has_own_objects(self) -> bool:
        return bool(_objects_in(self._work) or _objects_in(self._saved))

    def save_first(self) -> None:
        """Keep what the clone was made with, in case the agent removes all of `.git`."""
        for name in _FIRST_FILES:
            (path := self._saved / "first" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_text(self._work, b".git/" + name.encode()))

    def save(self) -> str:
        self._saved.mkdir(exist_ok=True)
        # Git never changes an object's file, so a hard link keeps it through `git gc`.
        folders.link(self._work, self._saved, _objects_in(self._work))
        manifest: _Manifest = {}
        for name, _ in sorted(folders.walk(self._work, b".git", _is_state)):
            if _is_state(name) and (copy := _read(self._work, name)):
                manifest[name] = (self._keep(copy.data), copy.changed_at)
        return self._keep(msgspec.msgpack.encode(manifest))

    def take(self, state: str, *, saved_by: "GitStates") -> None:
        """Keep a state of a copy's, which has no objects of its own, to restore it later."""
        manifest = msgspec.msgpack.decode((saved_by._saved / state).read_bytes(), type=_Manifest)
        names = [state, *(digest for digest, _ in manifest.values())]
        folders.link(saved_by._saved, self._saved, map(str.encode, names))

    def restore(self, state: str, *, saved_by: "GitStates | None" = None) -> None:
        """Objects are only added, so the commits that it leaves behind can be restored too."""
        saved = (saved_by or self)._saved
        manifest = msgspec.msgpack.decode((saved / state).read_bytes(), type=_Manifest)
        for name, _ in list(folders.walk(self._work, b".git", _is_state)):
            if name not in manifest:
                agent_files.remove(self._work, os.fsdecode(name))
        for last in _FIRST_FILES:
            if not _read(self._work, b".git/" + last.encode()):
                first = FileCopy((saved / "first" / last).read_bytes(), time.time_ns())
                agent_files.write(self._work, f".git/{last}", first)
        for name in (b".git/refs", b".git/objects/pack"):
            with folders.entered(self._work, name, create=True):
                pass
        self._remove_empty_folders()
        folders.link(saved, self._work, _objects_in(saved))
        for name, (digest, changed_at) in manifest.items():
            copy = FileCopy((saved / digest).read_bytes(), changed_at)
            if copy != _read(self._work, name):
                agent_files.write(self._work, os.fsdecode(name), copy)

    def remove_stale_locks(self) -> None:
        """A git that was killed leaves its lock, and each later one would refuse to run."""
        found = folders.walk(self._work, b".git", lambda x: _is_state(x.removesuffix(b".lock")))
        locks = [name for name, _ in found if name.endswith(b".lock")]
        if locks and not _is_git_running_in(self._work):
            for name in locks:
                agent_files.remove(self._work, os.fsdecode(name))

    def _remove_empty_folders(self) -> None:
        """With one of these, git would say that a rebase is under way."""
        for name in (b"rebase-merge", b"rebase-apply", b"sequencer"):
            with suppress(OSError), folders.entered(self._work, b".git") as folder:
                os.rmdir(name, dir_fd=folder)

    def _keep(self, data: bytes) -> str:
        if not (path := self._saved / _digest(data)).exists():
            write_private(path, data)
        return path.name


def refs_in(work: Path) -> dict[bytes, bytes]:
    """Return what each ref holds, and `HEAD`."""
    refs = {y: x for x, y in _PACKED_REF.findall(_text(work, b".git/packed-refs"))}
    for name in (b".git/HEAD", *(x for x, _ in folders.walk(work, b".git/refs", _is_state))):
        refs[name.removeprefix(b".git/")] = _text(work, name).strip()
    return refs


def _read(work: Path, name: bytes) -> FileCopy | None:
    return agent_files.read(work, os.fsdecode(name), _MAX_FILE_BYTES)


def _text(work: Path, name: bytes) -> bytes:
    return copy.data if (copy := _read(work, name)) else b""


def _is_state(name: bytes) -> bool:
    return bool(_STATE.fullmatch(name)) and not name.endswith(b".lock")


def _objects_in(root: Path) -> list[bytes]:
    found = folders.walk(root, b".git/objects", lambda name: bool(_OBJECTS.fullmatch(name)))
    return [name for name, status in found if stat.S_ISREG(status.st_mode)]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _is_git_running_in(work: Path) -> bool:
    import psutil  # Late: a lock is seldom left.

    for process in psutil.process_iter(["name"]):
        if process.info["name"] == "git":
            with suppress(OSError, psutil.Error):
                # In a sandbox the folder has another path.
                if work.samefile(f"/proc/{process.pid}/cwd" if psutil.LINUX else process.cwd()):
                    return True
    return False
