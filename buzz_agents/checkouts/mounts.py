"""Put a checkout in a sandbox's layout, in place of the owner's project."""

import os
import stat
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from buzz_agents.checkouts import folders, git
from buzz_agents.checkouts.info import CheckoutInfo, SharedFolder
from buzz_agents.checkouts.paths import CheckoutPaths
from buzz_agents.checkouts.source import ignored
from buzz_agents.sandbox import agent_files, toolchains
from buzz_agents.sandbox.layout import Access, Layout, MountSource
from buzz_agents.sandbox.support import SandboxSupport
from buzz_core.errors import StorageError
from buzz_core.text import one_line

_OVERLAY_WORK_SECONDS = 7 * 24 * 3600
_PROBE_SECONDS = 20
_MAX_SEARCHED = 2000

_overlaid: set[tuple[str, Path, int]] = set()
"""Each sandbox program, lower layer and device of the upper one that have worked together."""


class Mounts:
    def __init__(self, paths: CheckoutPaths, info: CheckoutInfo, layout: Layout) -> None:
        self._paths, self._info, self._layout = paths, info, layout
        self._root = _path(info.root)
        self._left_out = [_path(each) for each in info.left_out]

    def allow(self) -> None:
        """For a sandbox that cannot mount."""
        layout = self._layout
        # The harness or the runtime may itself be installed in one of these.
        needed = [_path(x.path) for x in self._info.shared if x.holds_dependencies]
        for path, access in self._take_entries().items():
            if access is Access.HIDDEN:
                layout.place(path, access)
            elif any(map(path.is_relative_to, needed)):
                layout.place(path, Access.READ)
        layout.hide(self._root)
        layout.allow(self._paths.work, Access.WRITE)
        for link in self._paths.borrowed.iterdir():
            if real := layout.allow(link):
                layout.protect(real)

    def mount(self, support: SandboxSupport) -> None:
        layout = self._layout
        hidden = [x for x, access in self._take_entries().items() if access is Access.HIDDEN]
        layout.place(self._root, Access.WRITE, MountSource(self._paths.work))
        self._share_folders(support)
        self._borrow_objects()
        for path in sorted({*hidden, *self._left_out, *self._private_files()}):
            self._hide(path)

    def _private_files(self) -> Iterator[Path]:
        """An ignored folder of build output or settings may hold an `.env` of its own."""
        for each in self._info.shared:
            if not each.holds_dependencies and _path(each.path) in self._layout.sources:
                yield from ignored.private_in(_path(each.path))

    def _take_entries(self) -> dict[Path, Access]:
        """Remove those in the project, but for the sandbox's own folders in `BUZZ_HOME`."""
        taken = {
            path: access
            for path, access in self._layout.paths.items()
            if path.is_relative_to(self._root)
            and not any(x in path.parents for x in self._left_out)
        }
        for path in taken:
            self._layout.remove(path)
        return taken

    def _borrow_objects(self) -> None:
        for number, objects in enumerate(map(_path, self._info.borrowed)):
            if objects.is_dir():
                inside = self._paths.borrowed / str(number)
                self._layout.place(inside, Access.READ, MountSource(objects))
                # The clone names each of those itself, by a path that is there.
                if (objects / "info/alternates").is_file():
                    (nothing := self._paths.folder / "no-alternates").touch()
                    self._layout.place(
                        inside / "info/alternates", Access.READ, MountSource(nothing)
                    )

    def _share_folders(self, support: SandboxSupport) -> None:
        shared = [each for each in self._info.shared if self._is_free(_path(each.path))]
        if not shared:
            return
        self._paths.empty.mkdir(exist_ok=True)
        folders.remove_old(self._paths.overlay_work, _OVERLAY_WORK_SECONDS)
        work = self._paths.overlay_work / os.urandom(8).hex()
        overlays = {each: self._overlay(each, work) for each in shared}
        # A lower layer cannot hold its upper one.
        possible = [x for x in overlays.values() if x.path not in self._paths.folder.parents]
        working = _working(support, possible)
        for each, source in overlays.items():
            path = _path(each.path)
            if source in working and self._make_mount_point(path):
                self._layout.place(path, Access.WRITE, source)
            elif each.holds_dependencies and source.path == path and self._make_mount_point(path):
                self._layout.place(path, Access.READ, MountSource(path))
                # Through an overlay no socket answers, but here it would.
                for name, status in islice(folders.walk(path), _MAX_SEARCHED):
                    if stat.S_ISSOCK(status.st_mode):
                        self._layout.place(folders.path_of(path, name), Access.HIDDEN)

    def _overlay(self, shared: SharedFolder, work: Path) -> MountSource:
        upper = self._paths.layer_of(shared.path)
        layers = (upper, work / upper.name)
        for path in layers:
            path.mkdir(parents=True, exist_ok=True)
        lower = _path(shared.path)
        is_there = lower.is_dir() and os.path.realpath(lower) == str(lower)
        return MountSource(lower if is_there else self._paths.empty, layers)

    def _is_free(self, path: Path) -> bool:
        """What the task has put in a folder's place is not covered."""
        if self._root not in path.parents:
            return True
        name = folders.name_of(self._root, path)
        own = (x for x, _ in folders.walk(self._paths.work, name))
        return name in self._info.copied or all(x in self._info.from_layers for x in own)

    def _make_mount_point(self, path: Path) -> bool:
        """Bubblewrap would make it too, but by way of any link that the agent has left."""
        if self._root not in path.parents:
            return True
        name = folders.name_of(self._root, path)
        with (
            suppress(NotADirectoryError, PermissionError),
            folders.entered(self._paths.work, name, create=True),
        ):
            return True
        return False

    def _hide(self, path: Path) -> None:
        layout = self._layout
        mount = next((x for x in path.parents if x in layout.sources), None)
        if mount is None or layout.access_to(path) is Access.HIDDEN:
            return
        source, name = layout.sources[mount], folders.name_of(mount, path)
        if any(path in each.parents for each in layout.paths) and mount == self._root:
            agent_files.remove(source.path, os.fsdecode(name))  # A link. A folder stays.
            if not self._make_mount_point(path):
                raise _in_the_way(name)
        found = dict(folders.statuses(source.path, [name]))
        if name not in found or stat.S_ISLNK(found[name].st_mode):
            return
        if source.overlay and _is_covered(source.overlay[0], name):
            return
        layout.place(path, Access.HIDDEN)


def _is_covered(upper: Path, name: bytes) -> bool:
    """Whether the task has removed it, or put a file or a link at it or on the way to it."""
    parts = name.split(b"/")
    on_the_way = (b"/".join(parts[: n + 1]) for n in range(len(parts)))
    return any(not stat.S_ISDIR(x.st_mode) for _, x in folders.statuses(upper, on_the_way))


def _working(support: SandboxSupport, overlays: Sequence[MountSource]) -> set[MountSource]:
    """Try them, since bubblewrap's version, the kernel and both file systems all have a say."""
    keys = {x: (support.program, x.path, x.overlay[0].stat().st_dev) for x in overlays if x.overlay}
    untried = [each for each in overlays if keys[each] not in _overlaid]
    if untried and _can_start(support, untried):
        _overlaid.update(keys.values())
    elif len(untried) > 1:
        _overlaid.update(keys[each] for each in untried if _can_start(support, [each]))
    return {each for each in overlays if keys[each] in _overlaid}


def _can_start(support: SandboxSupport, overlays: Sequence[MountSource]) -> bool:
    toolchains.add_system(layout := Layout())
    for number, source in enumerate(overlays):
        layout.place(Path(f"/overlay-{number}"), Access.WRITE, source)
    command = support.enclosed(layout, Path("/"), ["/bin/sh", "-c", ":"])
    with suppress(subprocess.TimeoutExpired):
        return not subprocess.run(
            command, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS
        ).returncode
    return False


def _in_the_way(name: bytes) -> StorageError:
    return StorageError(
        f"The task has a file or a link on the way to {one_line(git.shown(name))}, where its "
        "sandbox needs a folder. Undo the turn that made it."
    )


def _path(path: bytes) -> Path:
    return Path(os.fsdecode(path))
