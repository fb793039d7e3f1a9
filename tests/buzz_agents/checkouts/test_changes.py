"""The changed files, the diff, and the marks of changed lines."""

import io
import os

import msgspec
import pytest

from buzz_core.protocol.tasks import diffs
from buzz_core.protocol.tasks.records import LINE_MARK_LENGTH, MAX_LINE_MARKS
from tests.support.checkouts import AGENT, LINES, changed, files_in


def marks(task):
    (text,) = (each.line_marks for each in task.changes().files)
    return {text[x : x + LINE_MARK_LENGTH] for x in range(0, len(text), LINE_MARK_LENGTH)}


def test_the_diff_applies_whatever_the_files_and_the_owners_settings(shop):
    for name in ("folder/a", "file", "gone", "pipe", "becomes-link"):
        shop.write(name, name)
    shop.write(".gitattributes", "*.py -diff\n*.txt text\n")
    shop.commit()
    for name, value in (
        ("diff.noprefix", "true"),
        ("diff.external", "false"),
        ("color.ui", "always"),
    ):
        shop.git("config", name, value)
    task = shop.task()
    for name in (
        b"a space",
        b"line\nbreak",
        b"caf\xe9",
        b'"quoted"\t*',
        b":(top)x",
        b"-n",
    ):
        (task.work_folder / os.fsdecode(name)).write_bytes(name)
    shop.turn(
        task,
        r"""mv cart.py basket.py; echo more >>basket.py; chmod +x src/prices.py; :>empty
        printf '\0\1' >picture; rm -r folder file gone pipe; echo x >folder; mkdir file
        echo y >file/b; mkfifo pipe; ln -sf basket.py becomes-link""",
    )
    assert shop.with_diff_applied(task) == files_in(task.work_folder)
    files = {each.path: each for each in task.changes().files}
    renamed = files["basket.py"]
    assert (renamed.status, renamed.old_path, renamed.added) == ("renamed", "cart.py", 1)
    assert files["picture"].is_binary and files["pipe"].status == "deleted"
    assert b"caf\\\\xe9" in msgspec.json.encode(task.changes().files)
    task.undo()
    assert files_in(task.work_folder) == files_in(shop.root)


def test_a_repository_that_the_agent_makes_is_plain_files(shop):
    task = shop.task()
    made = "git init -q {0}; echo a >{0}/a; git -C {0} add a; git -C {0} commit -qm A\n".format
    shop.turn(
        task, "rm cart.py; git init -q bare\n" + "".join(map(made, ("lib", "lib/in", "cart.py")))
    )
    added = dict.fromkeys(("lib/a", "lib/in/a", "cart.py/a"), "added")
    assert changed(task) == added | {"cart.py": "deleted"}
    task.undo()
    assert files_in(task.work_folder) == files_in(shop.root)
    assert not task.snapshot(label="", by="")


def test_an_ignored_file_that_the_agent_commits_is_a_change(shop):
    task = shop.task()
    shop.turn(task, "mkdir build; echo a >build/a; echo b >build/b; git add -f build/a")
    assert changed(task) == {"build/a": "added"}


def test_a_tracked_file_that_a_rule_ignores_is_seen_when_it_comes_back(shop):
    shop.write("build/kept", "a\n")
    shop.git("add", "-f", "build/kept")
    shop.commit()
    task = shop.task()
    shop.turn(task, "rm build/kept")
    shop.turn(task, "echo b >build/kept")
    assert changed(task) == {"build/kept": "modified"}


def test_an_unreadable_file_is_named_and_stops_no_snapshot(shop):
    task = shop.task()
    shop.turn(task, "echo a >a; echo b >b; chmod 0 b")
    assert changed(task) == {"a": "added"}
    assert "1 unreadable file, such as b" in task.info.notes[-1]
    shop.turn(task, "chmod 600 b")
    assert (len(changed(task)), task.info.notes) == (2, ())


def test_an_edit_of_the_same_size_right_after_a_snapshot_is_seen(shop):
    task = shop.task()
    for number in range(2, 8):
        (task.work_folder / "src/prices.py").write_text(f"price = {number}\n")
        assert task.snapshot(label="", by=AGENT)


def test_live_changes_add_no_step(shop):
    task = shop.task()
    before = task.info
    shop.run(task, "echo more >>cart.py; echo a >a")
    assert changed(task, is_live=True) == {"a": "added", "cart.py": "modified"}
    assert (changed(task), task.info) == ({}, before)
    live = task.changes(is_live=True)
    task.snapshot(label="", by=AGENT)
    assert (task.changes().files, task.changes().diff) == (live.files, live.diff)


def test_a_diff_that_is_too_large_can_still_be_written(shop, monkeypatch):
    monkeypatch.setattr(diffs, "MAX_BYTES", 100_000)
    task = shop.task()
    shop.turn(task, "seq 100000 >big; echo more >>cart.py")
    changes = task.changes()
    assert changes.diff is None
    assert [(x.added, bool(x.line_marks)) for x in changes.files] == [(100_000, False), (1, True)]
    task.write_diff(whole := io.BytesIO())
    assert b"\n+100000\n" in whole.getvalue()


@pytest.mark.parametrize(
    ("first", "second", "do_overlap"),
    [
        ("s/line 5/a/", "s/line 5/b/", True),
        ("s/line 5/a/", "/line 5/d", True),
        ("s/line 5/a/", "s/line 6/b/", False),
        ("/line 5/a a", "/line 5/a b", True),
        ("/line 5/a a", "s/line 5/b/", False),
        ("1i a", "1i b", True),
        ("$d", "$d", True),
        ("$d", "0,/same/{/same/d}", False),
    ],
)
def test_tasks_with_different_bases_share_a_mark_where_they_meet(shop, first, second, do_overlap):
    shop.write("cart.py", f"same\n{LINES}same\n")
    one = shop.task("one")
    shop.write("cart.py", f"same\nabove\nabove\n{LINES}same\n")
    two = shop.task("two")
    shop.turn(one, f"sed -i '{first}' cart.py")
    shop.turn(two, f"sed -i '{second}' cart.py")
    assert len(marks(one)) == len(marks(two)) == 1
    assert (marks(one) == marks(two)) is do_overlap


def test_a_file_past_the_budget_has_no_marks(shop):
    shop.write("big", "old\n" * (MAX_LINE_MARKS + 1))
    shop.write("empty")
    task = shop.task()
    shop.turn(task, "sed -i s/old/new/ big; echo a >>cart.py; echo a >empty")
    assert [len(x.line_marks) // LINE_MARK_LENGTH for x in task.changes().files] == [0, 1, 1]
