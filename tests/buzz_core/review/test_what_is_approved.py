"""An approval is for the lines that its reviewer was shown, and is theirs alone to give."""

import pytest

from buzz_core import json_text
from buzz_core.client.api.review import files_in
from buzz_core.nostr import Keys, Template
from buzz_core.protocol.git import tickets
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.git.tickets import Tip
from buzz_core.protocol.reviews import Remark, Verdict
from buzz_core.protocol.tasks.reviews import TaskRemark
from buzz_core.review.digest import digest_of

HEAD = b"diff --git a/a b/a\nindex 1..2 100644\n--- a/a\n+++ b/a\n"
DIFF = HEAD + b"@@ -4,2 +4,2 @@ def pay():\n x\n-- \n+- evil\n"


def test_the_digest_outlasts_a_move_of_the_lines():
    moved = DIFF.replace(b"-4,2 +4,2", b"-9,2 +9,2").replace(b"1..2", b"3..4")
    assert digest_of(moved) == digest_of(DIFF)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"def pay", b"def preview"),
        (b"@@ -4,2 +4,2 @@", b"@@"),
        (b"-4,2", b"-4000000000,2"),
        (b"+- evil\n", b"+- evil\n\nGIT binary patch\n"),
        (b"+- evil", b"+-  evil"),
    ],
)
def test_a_diff_that_reads_otherwise_has_another_digest(old, new):
    assert digest_of(DIFF.replace(old, new)) != digest_of(DIFF)


def test_a_last_change_that_looks_like_a_mails_signature_is_shown():
    (file,) = files_in(DIFF.decode())
    assert (file.added, file.removed) == (1, 1)


@pytest.mark.parametrize("verdict", Verdict)
def test_nobody_can_pass_on_anothers_approval_as_part_of_their_own_verdict(verdict):
    approval = Remark(version="a" * 40, verdict=Verdict.APPROVED)
    bos = TaskRemark.sign(Keys.generate(), "task", approval, "0" * 64)
    assert TaskRemark.parse(bos.event) == bos
    remark = Remark(version="a" * 40, verdict=verdict)
    content = json_text.encode({"subject": "task", "remark": remark, "approval": bos.approval})
    event = Template(bos.event.kind, content, bos.event.tags).sign(Keys.generate())
    assert TaskRemark.parse(event) is None


def test_whoever_has_once_proposed_a_commit_stays_among_its_proposers():
    ada, bo = Keys.generate(), Keys.generate()
    repo, first, second = RepoName(ada.public, "app"), Tip("1" * 40, ["x"]), Tip("2" * 40, ["x"])
    pull = tickets.pull(repo, "Fix", "", first).sign(ada)
    updates = [tickets.pull_update(repo, pull.id, ada.public, second).sign(x) for x in (bo, ada)]
    assert tickets.proposers_of(second.commit, [pull, *updates]) == {ada.public, bo.public}
    assert tickets.proposers_of(first.commit, [pull, *updates]) == {ada.public}
