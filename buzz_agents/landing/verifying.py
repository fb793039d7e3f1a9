"""Check a commit's receipt with git alone: no key, no relay and none of a clone's settings."""

import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from buzz_agents.checkouts import git
from buzz_agents.landing.scratch import ScratchRepository
from buzz_core.errors import InvalidInput
from buzz_core.local.git import GitFailed
from buzz_core.protocol.tasks.receipts import InvalidReceipt, Receipt, ReceiptFacts
from buzz_core.review.digest import DIFF_COMMAND, digest_of
from buzz_core.text import one_line

_MAX_COMMIT_BYTES = 2**20


class VerifiedCommit(NamedTuple):
    commit: str
    facts: ReceiptFacts
    change: str | None
    """The digest of what it changes. `None` if this clone lacks what it was put on."""

    @property
    def approvers(self) -> list[str]:
        """Those whose signature covers the very lines that this commit changes."""
        return [key for key, said in self.facts.approvals.items() if said.change == self.change]


def verified(folder: Path, name: str) -> VerifiedCommit:
    """Raise `InvalidReceipt` unless it holds for the commit's tree."""
    where = ("--show-object-format", "--path-format=absolute", "--git-common-dir")
    if (found := git.as_owner(folder, "rev-parse", *where)).returncode:
        cause = one_line(found.stderr.decode(errors="replace"), 300)
        raise InvalidInput(f"Run this in a clone that has the commit. Here git says: {cause}")
    object_format, _, common = os.fsdecode(found.stdout).removesuffix("\n").partition("\n")
    wanted = ("--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    commit = git.as_owner(folder, "rev-parse", *wanted).stdout.decode(errors="replace").strip()
    if not commit.isalnum():
        raise InvalidInput(
            f"Git knows no commit “{one_line(name, 70)}” in this folder. Run this in a clone "
            "that has it."
        )
    with tempfile.TemporaryDirectory() as temporary:
        scratch = ScratchRepository(Path(temporary), object_format, [Path(common, "objects")])
        text = scratch.git.first_bytes(_MAX_COMMIT_BYTES, "cat-file", "commit", commit)
        receipt = Receipt.in_commit(text)
        facts = receipt.facts_for(scratch.tree_of(commit))
        head = text.partition(b"\n\n")[0].decode(errors="replace")
        if (onto := facts.landing.onto).split() != re.findall(r"(?m)^parent (\w+)$", head):
            with suppress(FileNotFoundError):
                scratch.cut_history_at(Path(common, "shallow").read_bytes())
            if not _follows(scratch, commit, receipt, facts):
                return VerifiedCommit(commit, facts, None)
        return VerifiedCommit(commit, facts, _change(scratch, onto, commit))


def _follows(
    scratch: ScratchRepository, commit: str, receipt: Receipt, facts: ReceiptFacts
) -> bool:
    """For kept commits, or a pull request's later one, which are not on `onto` itself."""
    onto = facts.landing.onto
    signed = (f"^{each}" for each in (onto, facts.work.follows) if each)
    listing = ("rev-list", "--header", "--ignore-missing", f"{commit}^@", *signed, "--")
    between = (x.partition(b"\n\n")[0] + b"\n" for x in git.names_in(scratch.git.run(*listing)))
    # With its files unchanged, a copy on a later commit would take back all that has come since.
    if not all(b"\n" + receipt.as_part_header() in each for each in between):
        raise InvalidReceipt("Its receipt was copied from a commit with other parents.")
    with suppress(GitFailed):
        scratch.git.run("merge-base", "--is-ancestor", onto or commit, commit)
        return True
    return False


def _change(scratch: ScratchRepository, onto: str, commit: str) -> str | None:
    with suppress(GitFailed):
        return digest_of(scratch.git.run(*DIFF_COMMAND, onto or scratch.empty_tree, commit))
    return None
