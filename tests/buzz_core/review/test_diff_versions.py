"""Comments follow their lines, and files are rebuilt from diffs that the real git has made."""

import random
import subprocess

import pytest

from buzz_core.diff_rows import DiffRow, lines_of, rows_of
from buzz_core.protocol.reviews import Anchor, PostedRemark, Remark, Verdict
from buzz_core.review import versions
from buzz_core.review.anchors import FileLines, Location
from buzz_core.review.discussion import Discussion
from buzz_core.review.sensitive import is_sensitive

ORIGINAL = [f"line {number}" for number in range(1, 61)]


@pytest.fixture
def diff(tmp_path):
    def rows(new, old=ORIGINAL, end="\n"):
        for name, lines in (("old", old), ("new", new)):
            (tmp_path / name).write_bytes("".join(line + end for line in lines).encode())
        command = ["git", "diff", "--no-index", "--no-color", "--no-ext-diff", "old", "new"]
        return list(
            rows_of(subprocess.run(command, cwd=tmp_path, capture_output=True).stdout.decode())
        )

    return rows


def edited(chance, lines):
    lines = list(lines)
    for _ in range(chance.randrange(1, 5)):
        start = chance.choice([0, len(lines), chance.randrange(len(lines) + 1)])
        new = [
            chance.choice(["", "}", f"new {chance.random()}"]) for _ in range(chance.randrange(4))
        ]
        lines[start : start + chance.randrange(3)] = new
    return lines


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_each_version_and_what_lies_between_two_is_rebuilt_exactly(diff, end):
    chance, original = random.Random(1), lines_of("".join(line + end for line in ORIGINAL))
    for _ in range(40):
        first = edited(chance, ORIGINAL)
        second = edited(chance, first)
        earlier, later = diff(first, end=end), diff(second, end=end)
        assert versions.result_of(earlier, original) == first
        new = versions.between(earlier, later)
        assert versions.result_of(new, first) == second
        for row in versions.with_context(later, original, range(chance.randrange(60), 50)):
            assert not row.old or original[row.old - 1] == row.text
            assert not row.new or second[row.new - 1] == row.text


def test_diffs_of_different_originals_are_not_compared(diff):
    assert versions.between(diff(["x"], ["a"]), diff(["x"], ["b"])) is None


def with_line(number, *texts, lines=ORIGINAL):
    return [*lines[: number - 1], *texts, *lines[number:]]


FIRST = with_line(30, "total = price * 2", "}")


@pytest.mark.parametrize(
    ("line", "later", "expected"),
    [
        (30, ["top", "top", *FIRST], Location(32, 32, False, False)),
        (31, ["}", *FIRST, "}"], Location(32, 32, False, False)),
        (30, with_line(30, "# why", "total = price * 3", "}"), Location(31, 31, False, True)),
        (30, [*ORIGINAL, "total = price * 2"], Location(61, 61, False, False)),
        (30, ["top", *ORIGINAL], Location(31, 31, False, True)),
        (50, FIRST[5:], Location(45, 45, False, False)),
        (50, with_line(50, "other", lines=FIRST), Location(50, 50, False, True)),
    ],
    ids=["pushed down", "common text", "rewritten", "moved", "taken back", "context", "its edit"],
)
def test_a_comment_follows_its_line(diff, line, later, expected):
    anchor = FileLines("a", diff(FIRST)).anchor(line, [FIRST[line - 1]], is_old=False)
    assert FileLines("a", diff(later)).locate(anchor, is_current=False) == expected


def test_a_range_has_changed_if_any_of_its_lines_has(diff):
    anchor = FileLines("a", diff(FIRST)).anchor(30, FIRST[29:31], is_old=False)
    later = FileLines("a", diff(["top", *with_line(30, "total = price * 2", ")")]))
    assert later.locate(anchor, is_current=False) == Location(31, 32, False, True)


def test_only_each_judges_latest_verdict_on_this_version_counts():
    said = [
        ("ada", Remark(version="2", verdict=Verdict.APPROVED)),
        ("ada", Remark(version="2", verdict=Verdict.CHANGES_REQUESTED)),
        ("bo", Remark(version="1", verdict=Verdict.APPROVED)),
        ("cy", Remark("Why?", "1", Anchor("a", 1, 1))),
        ("agent", Remark("Because.", "2", reply_to="3", resolves=True, verdict=Verdict.APPROVED)),
    ]
    posted = [PostedRemark(str(n), key, (n, 0, ""), x) for n, (key, x) in enumerate(said)]
    found = Discussion.of(reversed(posted), "2", lambda key: key != "agent")
    assert (found.approvers, found.stale_approvers, found.objectors) == ([], ["bo"], ["ada"])
    assert [[x.author for x in each.said] for each in found.unresolved] == [["cy", "agent"]]


def test_what_hooks_ci_and_agents_run_is_told_from_the_rest():
    run = [".github/workflows/ci.yml", "web/.envrc", ".Claude/settings.json", "docs/AGENTS.md"]
    plain = ["cart.py", ".github/ISSUE_TEMPLATE/bug.md", "my.envrc", "AGENTS.md.txt"]
    assert list(filter(is_sensitive, run + plain)) == run


def test_versions_that_would_take_long_to_compare_are_not():
    lines = [DiffRow("+", f"line {n}", 0, n) for n in range(1, 5001)]
    others = [row._replace(text="other") if row.new % 2 else row for row in lines]
    assert versions.between(lines, others) is None
    assert versions.between(lines, [*lines, DiffRow("+", "last", 0, 5001)])[-1].text == "last"
    assert versions.between([DiffRow("-", "far", 999_999_999, 0)], []) is None
