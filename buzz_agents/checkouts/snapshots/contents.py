"""What would be lost with a checkout."""

import hashlib
from enum import Enum, auto

from buzz_agents.checkouts import folders, git
from buzz_agents.checkouts.git_states import GitStates
from buzz_agents.checkouts.info import CheckoutInfo
from buzz_agents.checkouts.paths import CheckoutPaths
from buzz_agents.checkouts.snapshots import job_files
from buzz_agents.checkouts.snapshots.trees import SnapshotRepository
from buzz_agents.checkouts.source.ignored import CACHES


class CheckoutContents(Enum):
    NOTHING = auto()
    IGNORED_FILES = auto()
    WORK = auto()


def of(paths: CheckoutPaths, info: CheckoutInfo, trees: SnapshotRepository) -> CheckoutContents:
    base = info.steps[0]
    steps = (*info.steps, *(each.step for each in info.undone))
    if info.moving or any(step.tree != base.tree for step in steps):
        return CheckoutContents.WORK
    states = GitStates(paths)
    has_moved_a_ref = {states.refs_digest(), *(step.refs for step in steps)} != {base.refs}
    if has_moved_a_ref and states.has_own_objects():  # With none, it has made no commit.
        return CheckoutContents.WORK
    if states.has_commits_of_jobs() or trees.capture() != base.tree or trees.unreadable:
        return CheckoutContents.WORK
    is_untouched = ignored_digest(paths, trees) == info.ignored_digest
    return CheckoutContents.NOTHING if is_untouched else CheckoutContents.IGNORED_FILES


def ignored_digest(paths: CheckoutPaths, trees: SnapshotRepository) -> str:
    """Of the files that are not in the index or are in an overlay, but for caches."""
    rules = (b"--exclude=" + name for name in CACHES)
    names = git.names_in(trees.git.run("ls-files", "-zo", *rules))
    found = [*folders.statuses(paths.work, (x for x in names if not x.endswith(b"/")))]
    for nested in (x[:-1] for x in names if x.endswith(b"/")):
        found += folders.walk(paths.work, nested, _is_no_cache)
    found += folders.walk(paths.work, job_files.FOLDER)
    for root in (paths.layers, paths.set_aside):
        found += folders.walk(root, b"", _is_no_cache)
    lines = sorted(b"%s %d %d" % (x, y.st_size, y.st_mtime_ns) for x, y in found)
    return hashlib.sha256(git.listing_of(lines)).hexdigest() if lines else ""


def _is_no_cache(name: bytes) -> bool:
    return folders.last_of(name) not in CACHES
