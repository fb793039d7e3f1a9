"""A landing that is cut short leaves the repository as it was, or landed."""

from contextlib import suppress

import pytest

from buzz_agents.checkouts import git
from buzz_agents.harness.tasks import landed
from buzz_agents.landing import switching
from buzz_core.errors import Conflict
from buzz_core.local.git import GitFailed
from buzz_core.protocol.tasks.landings import BranchMoved
from tests.support.checkouts import files_in
from tests.support.landing import edit, edited
from tests.support.processes import has_ended
from tests.support.sandboxed import write

STEPS = (
    "ln ",
    "index=",
    ': >"$journal/started',
    "GIT_INDEX_FILE=$journal/files",
    '"$git" update-ref',
    "mv -f",
    'rm "$GIT_DIR',
    "rm -r",
)
UPDATE_REF = STEPS[4]
HALF_WRITTEN = "rm src/prices.py; rmdir src; echo >src; printf 'line 1\\nli' >cart.py"
BRANCH_LOCKED = 'echo "$new" >"$GIT_DIR/$ref.lock"; : >"$GIT_DIR/HEAD.lock"'
HALF_LOCKED = ': >"$GIT_DIR/$ref.lock"'
HEAD_LOCKED = '"$git" update-ref "$ref" "$new"; : >"$GIT_DIR/HEAD.lock"'


@pytest.fixture
def task(shop):
    shop.sh(f"{edit(10)}; git add cart.py; {edit(20)}; echo mine >notes")
    return shop.worked(f"{edit(3)}; rm -r src; echo >src; mkdir -p new/deep; echo x >new/deep/x")


def run_before(patch, step, command):
    assert switching._SCRIPT.count(f"\n{step}") == 1
    script = switching._SCRIPT.replace(f"\n{step}", f"\nset +C; {command}; set -C\n{step}")
    patch.setattr(switching, "_SCRIPT", script)


def crash(monkeypatch, shop, task, step, first=":"):
    """Neither the script nor the harness gets any further, as when the power goes."""

    def die(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        run_before(patch, step, f"{first}; kill -9 $$")
        patch.setattr(switching, "recover", die)
        shop.land(task)


def state_of(shop):
    return shop.subjects(), files_in(shop.root), shop.committed("cart.py", ""), shop.status()


@pytest.mark.parametrize(
    ("step", "first"),
    [
        *((step, ":") for step in STEPS),
        (STEPS[3], HALF_WRITTEN),
        (UPDATE_REF, BRANCH_LOCKED),
        (UPDATE_REF, HALF_LOCKED),
        (UPDATE_REF, HEAD_LOCKED),
    ],
)
def test_recovery_finishes_it_or_takes_it_back(shop, task, monkeypatch, step, first):
    before = state_of(shop)
    crash(monkeypatch, shop, task, step, first)
    shop.sh("git gc -q || :")
    landed.recover_project(task)
    if STEPS.index(step) <= STEPS.index(UPDATE_REF) and first != HEAD_LOCKED:
        assert state_of(shop) == before and not (shop.root / "new").exists()
        shop.land(task)
    status = ["MM cart.py", "?? notes"]
    wanted = (["Land it", "Change"], files_in(task.work_folder), edited(3, 10), status)
    assert state_of(shop) == wanted


def test_what_the_owner_edits_after_a_crash_is_not_taken_back(shop, task, monkeypatch):
    crash(monkeypatch, shop, task, UPDATE_REF)
    shop.sh(f"rm .git/index.lock; {edit(15)}; git add notes")
    landed.recover_project(task)
    assert (shop.root / "cart.py").read_text() == edited(3, 10, 15, 20)
    assert shop.status() == ["MM cart.py", "A  notes"]


def test_an_edit_in_the_last_moment_is_not_overwritten(shop, task, monkeypatch):
    run_before(monkeypatch, STEPS[3], "echo late >>cart.py")
    with pytest.raises(Conflict, match="Nothing has changed"):
        shop.land(task)
    assert (shop.root / "cart.py").read_text() == edited(10, 20) + "late\n"
    assert shop.status() == ["MM cart.py", "?? notes"]


def test_a_commit_in_the_last_moment_is_not_lost(shop, task, monkeypatch):
    commit = '"$git" update-ref "$ref" "$("$git" commit-tree -p HEAD -m Late "HEAD^{tree}")"'
    _, *before = state_of(shop)
    run_before(monkeypatch, UPDATE_REF, commit)
    with pytest.raises(BranchMoved):
        shop.land(task)
    assert state_of(shop) == (["Late", "Change"], *before)


def test_it_tries_again_when_an_editor_has_just_written_the_index(shop, task, monkeypatch):
    run_before(monkeypatch, STEPS[0], '"$git" ls-files notes | grep -q . || "$git" add notes')
    shop.land(task)
    assert (shop.subjects()[0], shop.status()) == ("Land it", ["MM cart.py", "A  notes"])


@pytest.mark.parametrize("word", ["symbolic-ref", "--is-ancestor", "--refresh"])
def test_a_git_that_is_killed_leaves_the_folder_whole(shop, task, monkeypatch, tmp_path, word):
    lock = ': >"${GIT_INDEX_FILE:-$GIT_DIR/index}.lock";' if word == "--refresh" else ""
    script = f'case "$*" in *{word}*) {lock} kill -9 $$;; esac; exec {git.program()} "$@"'
    killed = write(tmp_path / "git", f"#!/bin/sh\n{script}\n", 0o755)
    with monkeypatch.context() as patch, suppress(GitFailed):
        patch.setattr(git, "program", lambda: str(killed))
        run_before(patch, STEPS[5], "exit 1" if word == "--is-ancestor" else ":")
        shop.land(task)
    landed.recover_project(task)
    assert shop.status() == ["MM cart.py", "?? notes"]


def test_a_git_does_not_outlive_its_killed_script(shop, task, monkeypatch, tmp_path):
    run_before(monkeypatch, UPDATE_REF, f"sleep 60 & echo $! >{tmp_path}/child; kill -9 $$")
    with pytest.raises(Conflict, match="Nothing has changed"):
        shop.land(task)
    assert has_ended(int((tmp_path / "child").read_text()))
