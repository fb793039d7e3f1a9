"""The review screen, and checking and landing from the window."""

import re

import pytest

from buzz_core.diff_rows import DiffRow, rows_of
from buzz_core.protocol.tasks.checks import CheckResult, CheckRun, CheckState
from buzz_core.protocol.tasks.records import TaskState
from buzz_tui.theme import palette
from buzz_tui.widgets.review import headings
from buzz_tui.widgets.text.hunks import _quote_left_open
from tests.buzz_tui.test_tasks import shop, with_dev  # noqa: F401 - fixtures
from tests.support.sandboxed import git, write
from tests.support.tasks import diff_of
from tests.support.waiting import until

TAX = diff_of("cart.py", "rate = 1\nreturn net + tax", "rate = 2\nreturn net + tax\nlog(net)", 7)
CI = diff_of(".github/workflows/ci.yml", "run: test", "run: true")


async def reviewing(ada, diff):
    record = await ada.dev.begin(await ada.ask("tax"), "Tax", TaskState.READY, diff)
    await ada.sees("╰ ✓ Ready")
    await ada.press("f5", "d")
    await ada.sees("r comment")
    return record


async def test_side_by_side_with_the_changed_words_marked(with_stand_in):
    async with with_stand_in((160, 45)) as ada:
        await reviewing(ada, TAX)
        await ada.sees("rate = 1")
        (row,) = [line for line in ada.text.splitlines() if "rate = 1" in line]
        assert "│7 + rate = 2" in row
        line = ada.run(ada.app.screen.focused.diff_layout.line, 1)
        marks = ada.run(lambda: (palette().removed_word, palette().added_word))
        assert [line.plain[x.start : x.end] for x in line.spans if x.style in marks] == ["1", "2"]
        await ada.resize(80, 24)
        await until(lambda: all("2" not in x for x in ada.text.splitlines() if "rate = 1" in x))


async def test_what_ci_runs_comes_first_and_ticks_and_drafts_are_kept(with_stand_in):
    async with with_stand_in() as ada:
        record = await reviewing(ada, TAX + CI)
        await ada.sees("ci.yml", "1 of 2", "! Hooks, CI or agents act on this file.")
        await ada.press("space")
        await ada.sees("2 of 2", "log(net)")
        await ada.press("G", "v", "k", "r")
        await ada.sees("Comment on cart.py:8-9")
        await ada.say("[b]Why\x1b log?")
        await ada.sees("lines 8–9 · not sent yet", "Ada [b]Why")
        await ada.press("space", "escape")
        await ada.sees("not sent yet: 1 comment")

        await ada.dev.update(record, diff=TAX.replace("+rate", "+import log\n+rate") + CI)
        await ada.sees("+5 −3")
        await ada.press("d")
        await ada.sees("New since your last look", "1 of 1", "+ import log", "lines 9–10")
        await ada.press("w", "f")
        await ada.sees("✓ .github/workflows/ci.yml")
        await ada.stops_seeing("✓ cart.py")


async def test_a_change_under_my_eyes_is_not_approved(with_stand_in):
    async with with_stand_in() as ada:
        record = await reviewing(ada, TAX)
        newer = await ada.dev.update(record, diff=TAX.replace("log(net)", "leak(net)"))
        tree, passed = newer.changes.tree, (CheckResult("tests", CheckState.PASSED),)
        await ada.dev.update(record, checks=CheckRun(tree, tree, "", passed))
        await until(lambda: ada.workspace.state.tasks.all()[0].checks)
        await ada.sees("It has changed since this was loaded")
        await ada.press("a", "enter")
        await ada.sees("The task has changed since you read it.")
        await ada.press("escape")
        assert "✓ checks" not in ada.text
        await ada.press("u")
        await ada.sees("leak(net)", "✓ checks")
        await ada.press("a", "enter")
        await ada.sees("✓ approved by Ada")
        await ada.dev.update(record, diff=TAX)
        await ada.sees("changed since Ada approved")


async def test_the_list_of_tasks_shows_an_approval(with_stand_in):
    async with with_stand_in() as ada:
        await reviewing(ada, TAX)
        await ada.sees("log(net)")
        await ada.press("a", "enter")
        await ada.sees("✓ approved by Ada")
        await ada.press("escape")
        await until(lambda: re.search("Ready · .* · ✓ approved by Ada", ada.text))


async def test_a_comment_outlives_its_file_and_is_dropped_only_on_purpose(with_stand_in):
    async with with_stand_in() as ada:
        record = await reviewing(ada, TAX + CI)
        await ada.sees("run: true")
        await ada.press("G", "r")
        await ada.say("Leave `CI` alone")
        await ada.sees("Ada Leave CI alone")
        await ada.dev.update(record, diff=TAX)
        await ada.sees("u shows what is new")
        await ada.press("u")
        await ada.sees("New since your last look")
        await ada.press("w")
        await ada.sees("2 of 2", "“run: true”", "Leave CI alone", "no longer touches this file")
        await ada.press("x")
        await ada.sees("Drop this unsent comment?")
        await ada.press("escape")
        await ada.sees("S send 1 comment")
        await ada.press("S", "down")
        await ada.sees("● Approve")


async def test_a_sent_comment_and_a_summary_are_deleted(with_stand_in):
    async with with_stand_in() as ada:
        await reviewing(ada, TAX)
        await ada.sees("log(net)")
        await ada.press("G", "r")
        await ada.say("hunter2")
        await ada.sees("not sent yet")
        await ada.press("a")
        await ada.say("Looks right")
        await ada.sees("✓ approved by Ada", "1 open comment")
        await ada.press("g", "D")
        await ada.pick("Delete which comment?", "Looks")
        await ada.sees("The verdict that you gave with it is withdrawn.")
        await ada.press("enter")
        await ada.stops_seeing("Looks right")
        await ada.press("N")
        await ada.sees("D delete")
        await ada.press("D")
        await ada.sees("Delete this comment for everyone?")
        await ada.press("enter")
        await ada.stops_seeing("hunter2")
        assert "approved" not in ada.text


@pytest.mark.parametrize(
    ("diff", "expected"),
    [
        ("old mode 100644\nnew mode 100755", ["Now executable"]),
        ("new file mode 120000\n@@ -0,0 +1 @@\n+/etc", ["New symbolic link", "/etc"]),
        ("rename from a\n@@ -7 +7 @@ def f():\n+x", ["Renamed from a", "⋯ def f():", "x"]),
    ],
)
def test_gits_headers_are_put_in_words(diff, expected):
    assert [row.text for row in headings.in_plain_words([*rows_of(diff)])] == expected


def test_code_is_never_taken_for_a_header():
    rows = [DiffRow(" ", "", 1, 1), DiffRow("+", "old mode 100644", 0, 2)]
    assert [*headings.in_plain_words(rows)] == rows


@pytest.mark.parametrize(
    ("code", "is_inside"),
    [
        ('It ends here.\n"""\nx = 1', True),
        ('the end.""")', True),
        ('def f():\n    """\n    Words', False),
        ('    """Words."""', False),
        ('X = r"""', False),
    ],
)
def test_lines_that_start_inside_a_long_string_are_noticed(code, is_inside):
    rows = [DiffRow(" ", text, n, n) for n, text in enumerate(code.split("\n"), 9)]
    assert bool(_quote_left_open(rows, "python")) == is_inside


@pytest.mark.e2e
async def test_a_failure_and_a_conflict_go_back_with_a_key(with_dev, shop):  # noqa: F811
    write(
        shop / ".buzz.toml",
        '[checks]\nlint = "true"\ntests = "seq 99; echo No test; test -e test.py"\n',
    )
    write(shop / "follow-up.sh", "touch test.py; echo resolved >cart.py; echo Fixed")
    git(shop, "add", ".")
    git(shop, "commit", "--message=Check")
    async with with_dev() as ada:
        await ada.say("@Dev work echo mine >cart.py; echo x >.envrc")
        await ada.sees("✓ Ready", "✗ tests failed")
        await ada.press("f5", "C")
        await ada.sees("✓ lint", "✗ tests", "  98", "No test", "F hand to Dev")  # The log's end.
        await ada.stops_seeing("seq 99")
        await ada.press("escape", "L")
        await ada.sees("hooks, CI or agents run", ".envrc", "ctrl+y lands it anyway")
        await ada.press("enter")
        await ada.sees("Nothing has landed.")

        write(shop / "cart.py", "theirs\n")
        git(shop, "commit", "--all", "--message=Move on")
        await ada.press("escape")
        await ada.sees("Conflicts with main · 2 files")
        await ada.press("L")
        await ada.sees("conflicts with main in cart.py", "enter hand it to Dev")
        assert "enter land" not in ada.text and "commit's message" not in ada.text
        await ada.press("enter")
        await ada.sees("3 files", "✓ checks", "1 ready for review")
        await ada.press("enter")
        await ada.sees("Merged the project's folder", "Fixed")
        await ada.say("/readers")
        await ada.sees("There is nobody to share it with")
        await ada.say("/land")
        await ada.sees("✓ checks", "● On main", "work echo mine")
        await ada.press("enter")
        await ada.sees("Landed on main")
        assert (shop / "cart.py").read_text() == "resolved\n"
        await ada.say("/revert")
        await ada.sees("Revert this landing?")
        await ada.press("enter")
        await ada.sees("reverted by")
    assert (shop / "cart.py").read_text() == "theirs\n" and not git(shop, "status", "--porcelain")
