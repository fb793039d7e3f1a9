"""Files that a task writes in an ignored folder are in its overlay, which no snapshot sees.

Those that it has added with `git add -f` are linked into its own files, beneath that overlay.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

from buzz_agents.checkouts import folders, git
from buzz_agents.checkouts.info import CheckoutInfo
from buzz_agents.checkouts.paths import CheckoutPaths
from buzz_agents.sandbox import agent_files
from buzz_core.local.git import GitFailed


def update(paths: CheckoutPaths, info: CheckoutInfo, reading: git.Git) -> None:
    """Bring the links, and `info.from_layers`, up to date."""
    root = Path(os.fsdecode(info.root))
    shared = (x.path for x in info.shared if not x.holds_dependencies)
    layers = {
        folders.name_of(root, path): paths.layer_of(name)
        for name in shared
        if root in (path := Path(os.fsdecode(name))).parents
    }
    layers = {top: layer for top, layer in layers.items() if any(folders.walk(layer))}
    wanted = _tracked(paths, layers, reading) if layers else {}
    for name in info.from_layers:
        agent_files.remove(paths.work, os.fsdecode(name))
    for top, names in wanted.items():
        with suppress(NotADirectoryError), folders.entered(paths.work, top, create=True):
            folders.link(layers[top], folders.path_of(paths.work, top), names)
    info.from_layers = tuple(top + b"/" + name for top, names in wanted.items() for name in names)


def _tracked(
    paths: CheckoutPaths, layers: dict[bytes, Path], reading: git.Git
) -> dict[bytes, list[bytes]]:
    names: set[bytes] = set()
    with suppress(GitFailed):  # The agent's index may be damaged.
        listing = (b"--literal-pathspecs", b"ls-files", b"-z", b"--", *layers)
        index = str(paths.work / ".git/index")
        names.update(git.names_in(reading.run(*listing, GIT_INDEX_FILE=index)))
    found = {}
    for top, layer in layers.items():
        inside = sorted(x.removeprefix(top + b"/") for x in names if x.startswith(top + b"/"))
        kinds = ((x, stat.S_IFMT(status.st_mode)) for x, status in folders.statuses(layer, inside))
        found[top] = [name for name, kind in kinds if kind in (stat.S_IFREG, stat.S_IFLNK)]
    return found
