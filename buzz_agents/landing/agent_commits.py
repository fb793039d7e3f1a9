"""Read the commits that an agent has made in its task, so that a landing can keep them."""

import re
from contextlib import suppress
from typing import NamedTuple

from buzz_agents.checkouts import git
from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.checkouts.git_states import refs_in
from buzz_agents.landing.proposal import TaskChange
from buzz_agents.landing.scratch import Files, ScratchRepository
from buzz_core.errors import InvalidInput
from buzz_core.local.git import GitFailed
from buzz_core.protocol.tasks.landings import MAX_MESSAGE_CHARACTERS
from buzz_core.text import printable

MAX_COMMITS = 100

_LIST = ("log", "-z", "--first-parent", "--format=%T %B", f"--max-count={MAX_COMMITS + 1}")
_MAX_LISTING_BYTES = 2**22


class AgentCommit(NamedTuple):
    tree: str
    message: str


def listed(checkout: Checkout) -> list[AgentCommit]:
    """Oldest first. An agent that has broken its own git folder has none."""
    base, head = checkout.info.base_commit, _commits_of(checkout).get(b"HEAD")
    if not head or head == base:
        return []
    with suppress(GitFailed):
        wanted = (head, *([f"^{base}"] if base else []))
        listing = checkout.agents_objects().first_bytes(_MAX_LISTING_BYTES, *_LIST, *wanted, "--")
        found = (each.decode(errors="replace").partition(" ") for each in git.names_in(listing))
        return [AgentCommit(tree, _message(text)) for tree, _, text in found][::-1]
    return []


def has_others(checkout: Checkout) -> bool:
    """Whether it has a stash, or a branch with commits that the one checked out lacks."""
    refs, base = _commits_of(checkout), checkout.info.base_commit
    own = {y for x, y in refs.items() if x.startswith((b"refs/heads/", b"refs/stash"))}
    had = {base, *(y for x, y in refs.items() if x.startswith((b"HEAD", b"refs/remotes/")))}
    if not own - had:
        return False
    wanted = "".join(f"{x}\n" for x in (*own, *(f"^{y}" for y in had if y))).encode()
    listing = ("rev-list", "-1", "--ignore-missing", "--stdin")
    with suppress(GitFailed):
        return bool(checkout.agents_objects().run(*listing, given=wanted))
    return True


def files_of(
    checkout: Checkout, scratch: ScratchRepository, change: TaskChange, commits: list[AgentCommit]
) -> list[Files]:
    """Only the task's own files count, since a commit may have taken in the owner's changes."""
    if len(commits) > MAX_COMMITS:
        raise InvalidInput(f"At most {MAX_COMMITS} commits can be kept. Squash them.")
    base = checkout.info.base_commit
    wanted = [*(each.tree for each in commits), *([f"^{base}^{{tree}}"] if base else [])]
    pack = ("pack-objects", "-q", "--revs", "--window=0", "--stdout")
    # Indexing works out each id anew, so no object of the agent's can pass for another.
    objects = checkout.agents_objects().run(*pack, given="\n".join([*wanted, ""]).encode())
    scratch.git.run("index-pack", "--stdin", given=objects)
    changed = (scratch.difference(scratch.tree_of(base), each.tree).new for each in commits)
    own = ({x: y for x, y in files.items() if x in change.new} for files in changed)
    return [*map(change.filters.applied, own)]


def _commits_of(checkout: Checkout) -> dict[bytes, str]:
    refs = refs_in(checkout.work_folder)
    refs[b"HEAD"] = refs.get(refs[b"HEAD"].removeprefix(b"ref: "), refs[b"HEAD"])
    return {x: y.decode() for x, y in refs.items() if re.fullmatch(rb"[0-9a-f]{40,64}", y)}


def _message(text: str) -> str:
    return printable(text).strip()[:MAX_MESSAGE_CHARACTERS] or "No message"
