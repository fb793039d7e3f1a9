"""Keep a merged job's ignored files, which no snapshot has, in the task that it is merged into.

They lie in the git folder, since those of several jobs may have one name and cannot be merged.
"""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from buzz_agents.checkouts import folders, git
from buzz_agents.checkouts.info import CheckoutInfo
from buzz_agents.checkouts.paths import CheckoutPaths
from buzz_agents.checkouts.snapshots.trees import SnapshotRepository
from buzz_agents.checkouts.source.ignored import CACHES, can_be_made_again

FOLDER = b".git/jobs"


def keep(job: CheckoutPaths, info: CheckoutInfo, trees: SnapshotRepository, work: Path) -> None:
    """`info` and `trees` are the job's."""
    top = b"%s/%s" % (FOLDER, (info.job or job.folder.name)[:8].encode())
    below = [name for name, _ in folders.walk(job.work, FOLDER)]
    folders.link(job.work, work, below)
    folders.link(job.work, work, _made_in(job.work, info, trees), into=top, replaces=True)
    root = Path(os.fsdecode(info.root))
    for shared in (each for each in info.shared if not each.holds_dependencies):
        layer, path = job.layer_of(shared.path), Path(os.fsdecode(shared.path))
        if root in path.parents:
            written = folders.walk(layer, b"", lambda name: not can_be_made_again(name))
            # An overlay marks a removed file with a device, which has no contents.
            names = [name for name, status in written if _has_contents(status)]
            into = top + b"/" + folders.name_of(root, path)
            folders.link(layer, work, names, into=into, replaces=True)


def _made_in(work: Path, info: CheckoutInfo, trees: SnapshotRepository) -> Iterator[bytes]:
    rules = (b"--exclude=" + name for name in CACHES)
    listed = git.names_in(trees.git.run("ls-files", "-zo", *rules))
    listed = [name for name in listed if not can_be_made_again(name)]
    found = [*folders.statuses(work, (x for x in listed if not x.endswith(b"/")))]
    for nested in (x[:-1] for x in listed if x.endswith(b"/")):
        found += folders.walk(work, nested, lambda name: not can_be_made_again(name))
    copied = set(info.copied)
    for name, status in found:
        is_as_copied = folders.top_in(copied, name) and status.st_ctime_ns // 10**6 <= info.began_at
        if _has_contents(status) and not is_as_copied:
            yield name


def _has_contents(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
