"""Snapshots, undo and redo."""

import errno
import shutil
import subprocess

import pytest

from buzz_agents.checkouts.snapshots.contents import CheckoutContents
from buzz_agents.checkouts.snapshots.steps import EDITS
from buzz_agents.checkouts.snapshots.trees import SnapshotRepository
from buzz_core.errors import InvalidInput, StorageError
from buzz_core.local.git import GitFailed
from tests.support.checkouts import AGENT, LINES, changed, dates_in, files_in
from tests.support.sandboxed import write


@pytest.mark.parametrize("has_sandbox", [True, False])
def test_a_turn_is_undone_and_redone_and_the_owner_sees_nothing(shop, has_sandbox):
    shop.support = shop.support if has_sandbox else None
    shop.write("draft.txt", "mine\n")
    before = dates_in(shop.root)
    task = shop.task()
    start = files_in(task.work_folder)
    assert start == files_in(shop.root)
    assert task.holds() is CheckoutContents.NOTHING

    assert shop.turn(task, "echo more >>cart.py; rm draft.txt; echo new >new.txt", "add codes")
    end = files_in(task.work_folder)
    assert changed(task) == {"cart.py": "modified", "draft.txt": "deleted", "new.txt": "added"}
    assert shop.with_diff_applied(task) == end
    assert not task.snapshot(label="nothing", by=AGENT)

    assert task.undo() == "add codes"
    assert files_in(task.work_folder) == start
    assert (task.changes().undo, task.changes().redo) == ("", "add codes")
    assert task.holds() is CheckoutContents.WORK
    with pytest.raises(InvalidInput, match="nothing to undo"):
        task.undo()

    assert task.redo() == "add codes"
    assert files_in(task.work_folder) == end
    with pytest.raises(InvalidInput, match="nothing to redo"):
        task.redo()
    task.delete()
    assert not task.exists
    assert dates_in(shop.root) == before


def test_undo_puts_the_agents_git_back_and_redo_restores_its_commits(shop):
    task, start = shop.task(), shop.git("rev-parse", "HEAD")
    shop.turn(task, "git checkout -qb codes; echo a >a; git add a; git commit -qm A; echo b >b")
    state = "git branch --show-current; git log --format=%s; git status --short"
    assert task.changes().branch == "codes"

    task.undo()
    assert shop.run(task, state) == "task/one\nChange"
    assert shop.run(task, "git rev-parse HEAD") == start
    shop.run(task, "git reflog expire --expire=now --all; git gc -q --prune=now")

    task.redo()
    assert shop.run(task, state) == "codes\nA\nChange\n?? b"
    shop.run(task, "git fsck --strict")


@pytest.mark.parametrize(
    "script", ["rm -rf .git", "git reset -q --hard main", "rm -rf .git ./*", "rm -rf .git; :>.git"]
)
def test_what_the_agent_does_to_its_git_loses_nothing(shop, script):
    task = shop.task()
    shop.turn(task, "echo a >a; git add a; git commit -qm A")
    files = files_in(task.work_folder)
    assert shop.turn(task, script)
    task.undo()
    assert files_in(task.work_folder) == files
    assert shop.run(task, "git log --format=%s; git status --short") == "A\nChange"


def test_undo_ends_a_rebase_that_the_turn_began(shop):
    task = shop.task()
    shop.turn(task, "echo a >cart.py; git commit -qam A")
    shop.turn(
        task, "git checkout -qb b main; echo b >cart.py; git commit -qam B; ! git rebase task/one"
    )
    task.undo()
    assert (
        shop.run(task, "git status") == "On branch task/one\nnothing to commit, working tree clean"
    )


def test_unsaved_edits_are_a_step_of_their_own(shop):
    task = shop.task()
    shop.turn(task, "echo a >a", "add a")
    shop.run(task, "echo b >b")
    assert task.undo() == EDITS
    assert changed(task) == {"a": "added"}
    assert task.redo() == EDITS
    assert changed(task) == {"a": "added", "b": "added"}


def test_redo_keeps_the_edits_since_the_undo_and_a_turn_ends_it(shop):
    task = shop.task()
    shop.turn(task, "sed -i 's/line 2$/two/' cart.py", "two")
    task.undo()
    shop.run(task, "sed -i 's/line 19/nineteen/' cart.py")
    assert task.redo() == "two"
    both = LINES.replace("line 2\n", "two\n").replace("line 19", "nineteen")
    assert (task.work_folder / "cart.py").read_text() == both
    task.undo()
    shop.turn(task, "echo a >a")
    assert task.changes().redo == ""


def test_a_retried_turn_is_one_step_and_history_tells_what_happened(shop):
    task = shop.task()
    seen = task.info.version
    shop.turn(task, "echo a >a", "ask", request="1")
    shop.turn(task, "echo b >b", "ask", request="1")
    task.undo()
    assert changed(task) == {}
    history = task.history_since(seen)
    assert [(x.kind, x.label, x.by, x.paths) for x in history] == [
        ("turn", "ask", AGENT, ("a",)),
        ("turn", "ask", AGENT, ("b",)),
        ("undo", "ask", AGENT, ("a", "b")),
    ]
    assert seen < history[0].version < history[1].version < history[2].version == task.info.version
    assert task.history_since(task.info.version) == []


def test_what_only_the_undone_turn_ignored_goes_and_comes_back_with_it(shop):
    task = shop.task()
    shop.turn(task, "echo out >>.gitignore; mkdir out; echo built >out/app")
    task.undo()
    assert not task.snapshot(label="", by="")
    assert files_in(task.work_folder) == files_in(shop.root)
    task.redo()
    assert (task.work_folder / "out/app").read_text() == "built\n"
    assert changed(task) == {".gitignore": "modified"}


def test_the_set_up_is_no_change(shop):
    task = shop.task()
    shop.run(task, "echo lock >lock; echo set >>cart.py; mkdir node_modules; :>node_modules/a")
    task.restart_base()
    assert (changed(task), task.holds()) == ({}, CheckoutContents.NOTHING)
    shop.turn(task, "echo other >lock")
    task.undo()
    assert (task.work_folder / "lock").read_text() == "lock\n"


@pytest.mark.parametrize(
    ("script", "holds"),
    [
        ("git status; git gc -q; touch cart.py; mkdir empty", CheckoutContents.NOTHING),
        (
            "mkdir __pycache__ node_modules/.cache; :>__pycache__/a; :>node_modules/.cache/a",
            CheckoutContents.NOTHING,
        ),
        ("echo a >.env", CheckoutContents.IGNORED_FILES),
        ("echo a >fast.so", CheckoutContents.IGNORED_FILES),
        ("echo a >node_modules/new", CheckoutContents.IGNORED_FILES),
        ("rm node_modules/old", CheckoutContents.IGNORED_FILES),
        ("echo a >a", CheckoutContents.WORK),
        ("git branch idea", CheckoutContents.NOTHING),
        ("git commit -q --allow-empty -m A", CheckoutContents.WORK),
        ("echo a >cart.py; git stash -q", CheckoutContents.WORK),
    ],
)
def test_what_it_holds(shop, script, holds):
    shop.write("node_modules/old")
    shop.write("fast.so")
    task = shop.task()
    shop.run(task, script)
    assert task.holds() is holds
    task.snapshot(label="", by=AGENT)
    assert task.holds() is holds


def test_undo_works_in_folders_that_the_turn_made_read_only(shop):
    task = shop.task()
    shop.turn(task, "echo a >src/prices.py; mkdir -p a/b; :>a/b/c; chmod 555 . src a/b a")
    task.undo()
    assert files_in(task.work_folder) == files_in(shop.root)


def test_trying_an_undo_again_takes_back_one_step(shop, monkeypatch):
    task = shop.task()
    shop.turn(task, "echo a >a", "first")
    shop.turn(task, "echo b >cart.py", "second")

    def part_of_a_file(*_):
        (task.work_folder / "cart.py").write_text(LINES[:30])
        raise StorageError("The disk is full.")

    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(SnapshotRepository, "check_out", part_of_a_file)
        task.undo()
    assert task.undo() == "second"
    assert changed(task, is_live=True) == {"a": "added"}


def test_an_undo_that_cannot_be_finished_stops_no_later_snapshot(shop, monkeypatch):
    task = shop.task()
    shop.turn(task, "echo a >a")

    def refuse(*_):
        raise GitFailed("git failed.")

    monkeypatch.setattr(SnapshotRepository, "check_out", refuse)
    with pytest.raises(GitFailed, match="Cannot undo"):
        task.undo()
    assert not task.snapshot(label="", by="")
    assert shop.turn(task, "echo b >b")
    assert changed(task) == {"a": "added", "b": "added"}


def test_a_killed_gits_locks_stop_nothing(shop):
    task = shop.task()
    shop.turn(task, "echo a >a; :>.git/index.lock; :>.git/HEAD.lock")
    (task.work_folder.parent / "snapshots/index.lock").touch()
    assert shop.turn(task, "git add a; git commit -qm A")


def test_the_lock_of_a_running_git_stays(shop):
    task = shop.task()
    command = ["git", "update-index", "--stdin"]
    with subprocess.Popen(command, cwd=task.work_folder, stdin=subprocess.PIPE) as running:
        while not (lock := task.work_folder / ".git/index.lock").exists():
            assert running.poll() is None
        task.snapshot(label="", by="")
        assert lock.exists()


@pytest.mark.parametrize("is_edited", [False, True])
def test_an_undo_that_is_cut_short_loses_nothing(shop, monkeypatch, is_edited):
    task = shop.task()
    shop.turn(task, "echo a >a; echo b >cart.py; git add -A; git commit -qm A", "both")

    def half_way(*_):
        (task.work_folder / "cart.py").unlink()
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="Free some space"):
        patch.setattr(SnapshotRepository, "check_out", half_way)
        task.undo()
    if is_edited:
        shop.run(task, "echo mine >a")
    task.snapshot(label="", by="")
    if is_edited:
        assert (task.work_folder / "a").read_text() == "mine\n"
        task.undo()
    else:
        assert files_in(task.work_folder) == files_in(shop.root)
        assert shop.run(task, "git log --format=%s") == "Change"
        assert task.redo() == "both"
    assert (task.work_folder / "cart.py").read_text() == "b\n"


@pytest.mark.parametrize("loss", ["pruned", "deleted"])
def test_it_outlives_the_owners_history(shop, loss):
    task = shop.task()
    shop.turn(task, "echo more >>cart.py")
    diff = task.changes().diff
    if loss == "pruned":
        shop.git("checkout", "--orphan", "fresh")
        shop.git("rm", "-rf", ".")
        shop.git("branch", "-D", "main")
        shop.git("reflog", "expire", "--expire=now", "--all")
        shop.git("gc", "--prune=now")
    else:
        shutil.rmtree(shop.root)
    assert task.changes().diff == diff
    task.undo()
    assert (task.work_folder / "cart.py").read_text() == LINES
    task.redo()

    assert shop.turn(task, "echo 'price = 2' >src/prices.py; echo again >>cart.py")
    files = files_in(task.work_folder)
    for action in (task.changes, task.undo):
        with pytest.raises(StorageError, match=r"no longer has src/prices\.py"):
            action()
    assert files_in(task.work_folder) == files
    assert task.holds() is CheckoutContents.WORK


def test_no_link_of_the_agents_is_followed(shop):
    outside = write(shop.folder / "outside/prices.py", "not the task's").parent
    before = dates_in(outside)
    task = shop.task()
    shop.turn(task, f"rm -r src .git/refs; ln -s {outside} src; ln -s {outside} .git/refs")
    assert changed(task) == {"src": "added", "src/prices.py": "deleted"}
    task.undo()
    assert files_in(task.work_folder) == files_in(shop.root)
    task.redo()
    task.delete()
    assert dates_in(outside) == before


def test_a_snapshot_outlasts_a_git_that_is_killed(shop, monkeypatch):
    task, add = shop.task(), SnapshotRepository.add

    def killed(self, *_):
        monkeypatch.setattr(SnapshotRepository, "add", add)
        (self.scratch / "index.lock").touch()
        raise GitFailed("git failed: it was stopped.")

    monkeypatch.setattr(SnapshotRepository, "add", killed)
    shop.turn(task, "echo a >a")
    assert changed(task) == {"a": "added"}
