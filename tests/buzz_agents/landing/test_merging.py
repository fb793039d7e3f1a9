"""A landing among later commits and the owner's uncommitted work."""

import random

import pytest

from buzz_agents.checkouts import check_copies
from buzz_agents.checkouts.snapshots.trees import SnapshotRepository
from buzz_agents.landing.proposal import MergeConflict
from buzz_core.errors import Conflict, InvalidInput
from tests.support.checkouts import AGENT, LINES, changed, files_in
from tests.support.landing import edit, edited, every_byte

OWNERS_THIRD = "sed -i.x 's/^line 3$/owner 3/' cart.py; rm cart.py.x"


def test_a_change_follows_a_file_that_the_branch_has_renamed(shop):
    task = shop.worked(edit(3))
    shop.sh(f"{edit(15)}; git mv cart.py basket.py; git commit -am Rename")
    shop.land(task)
    assert (shop.root / "basket.py").read_text() == shop.committed("basket.py") == edited(3, 15)
    assert (shop.subjects(), shop.status()) == (["Land it", "Rename", "Change"], [])


@pytest.mark.parametrize("is_before_the_task", [True, False])
def test_the_owners_work_is_kept_and_not_committed(shop, is_before_the_task):
    work = (
        f"{edit(10)}; git add cart.py; {edit(20)}; echo a >staged; git add staged; echo b >notes\n"
        "echo c >.env; rm src/prices.py; echo d >intended; git add -N intended"
    )
    shop.sh(work if is_before_the_task else ":")
    task = shop.worked(f"{edit(3)}; echo new >new")
    shop.sh(":" if is_before_the_task else work)
    files, status = files_in(shop.root), shop.status()
    shop.land(task)
    assert shop.git("diff", "--name-only", "HEAD^", "HEAD").split() == ["cart.py", "new"]
    assert (shop.committed("cart.py"), shop.committed("cart.py", "")) == (edited(3), edited(3, 10))
    landed = {"cart.py": (edited(3, 10, 20).encode(), False), "new": (b"new\n", False)}
    assert (files_in(shop.root), shop.status()) == (files | landed, status)


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_an_edit_that_the_owner_hides_from_git_stays_hidden(shop, flag):
    shop.sh(f"git update-index {flag} cart.py; {edit(20)}")
    shop.land(shop.worked(edit(3)))
    assert (shop.root / "cart.py").read_text() == edited(3, 20)
    assert (shop.committed("cart.py"), shop.status()) == (edited(3), [])


CONFLICTS = {
    "committed": ("", edit(3), f"{OWNERS_THIRD}; git commit -am x", "conflicts with main in cart"),
    "deleted": ("", edit(3), "git rm cart.py; git commit -m x", "conflicts with main in cart"),
    "folder": (
        "",
        "mkdir d; echo a >d/a",
        "echo b >d; git add d; git commit -m x",
        "conflicts with",
    ),
    "file": (
        "",
        "rm -r src; echo a >src",
        "echo b >src/b; git add .; git commit -m x",
        "conflicts with",
    ),
    "uncommitted": ("", edit(3), OWNERS_THIRD, "uncommitted changes to cart.py are in the way"),
    "removed": ("", edit(3), "rm cart.py", "uncommitted changes to cart.py are in the way"),
    "staged": ("", edit(3), f"{OWNERS_THIRD}; git add .; git show HEAD:cart.py >cart.py", "staged"),
    "to be removed": ("", "rm cart.py", edit(3), "uncommitted changes to cart.py are in the way"),
    "untracked": ("", "echo a >new", "echo b >new", "changes to new are in the way"),
    "ignored": ("", "echo a >a.so; git add -f a.so", "echo b >a.so", "a.so are in the way"),
    "ignored folder": ("", "echo a >build", "mkdir build; echo b >build/b", "build/b is in the"),
    "ignored inside": ("", "rm -r src; echo a >src", "echo b >src/b.so", "src/b.so is in the way"),
    "link above": ("", "mkdir d; echo a >d/a", "ln -s src d", "d is in the way"),
    "staged above": ("", "mkdir d; echo a >d/a", "echo b >d; git add d; rm d", "staged changes"),
    "staged below": ("", "echo a >d", "mkdir d; echo b >d/b; git add d; rm -r d", "staged changes"),
    "built on": (OWNERS_THIRD, edit(4), "", "builds on your uncommitted changes to cart.py"),
    "built on new": ("echo a >new", "echo b >>new", "", "builds on your uncommitted changes"),
    "renames new": ("seq 30 >new", "mv new newer", "", "builds on your uncommitted changes"),
    "merge": ("", edit(3), "git rev-parse HEAD >.git/MERGE_HEAD", "A merge is under way"),
    "locked": ("", edit(3), ": >.git/index.lock", "Another git is at work"),
}


@pytest.mark.parametrize(("first", "script", "then", "reason"), CONFLICTS.values(), ids=CONFLICTS)
def test_a_conflict_changes_nothing(shop, first, script, then, reason):
    shop.sh(first)
    task = shop.worked(f"{script}; echo fine >fine")
    shop.sh(then)
    before = every_byte(shop.root)
    with pytest.raises(Conflict, match=reason) as caught:
        shop.land(task)
    assert isinstance(caught.value, MergeConflict) == ("conflicts with" in reason)
    assert every_byte(shop.root) == before


def test_there_must_be_something_to_land(shop):
    with pytest.raises(InvalidInput, match="no changes"):
        shop.land(shop.task("idle"))
    shop.land(task := shop.worked(edit(3)))
    with pytest.raises(InvalidInput, match="main has these changes already"):
        shop.land(task)


@pytest.fixture
def conflicting(shop):
    task = shop.worked(f"{edit(3)}; git commit -am Three")
    shop.sh(f"{OWNERS_THIRD}; echo later >later; git add .; git commit -m Later; echo mine >notes")
    return task


def resolve_and_land(shop, task):
    assert task.info.conflicts == ("cart.py",) and changed(task) == {"cart.py": "modified"}
    assert shop.run(task, "git log -1 --format=%s") == "Later"
    marked = "<<<<<<< task\nnew 3\n=======\nowner 3\n>>>>>>> project\n"
    assert marked in (task.work_folder / "cart.py").read_text()
    with pytest.raises(MergeConflict, match="still has a conflict"):
        shop.land(task)
    (task.work_folder / "cart.py").write_text(edited(3, by="both"))
    shop.land(task)
    assert (shop.committed("cart.py"), shop.status()) == (edited(3, by="both"), ["?? notes"])


def test_an_update_brings_the_conflict_into_the_task_which_then_lands(shop, conflicting):
    conflicting.rebase("its work")
    resolve_and_land(shop, conflicting)
    assert not list(shop.home.rglob("copies/*/work"))


def test_an_update_that_is_cut_short_does_not_count_the_owners_work_as_the_tasks(
    shop, conflicting, monkeypatch
):
    check_out = SnapshotRepository.check_out

    def crash(*arguments):
        check_out(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SnapshotRepository, "check_out", crash)
        conflicting.rebase("its work")
    conflicting.snapshot(label="", by=AGENT)
    resolve_and_land(shop, conflicting)


def test_an_update_from_another_branch_is_not_offered_and_does_not_change_where_it_lands(
    shop, conflicting
):
    shop.sh("git switch -c other HEAD^")
    with pytest.raises(Conflict, match="switch the project's folder to main") as caught:
        shop.land(conflicting)
    assert not isinstance(caught.value, MergeConflict)
    conflicting.rebase("its work")
    assert conflicting.info.base_branch == "main"


def test_a_revert_keeps_later_commits_and_uncommitted_work(shop):
    landing = shop.land(task := shop.worked(edit(3)))
    shop.sh(f"{edit(10)}; git commit -am Later; {edit(20)}")
    shop.revert(task, landing)
    assert shop.committed("cart.py") == edited(10)
    assert (shop.root / "cart.py").read_text() == edited(10, 20)
    with pytest.raises(Conflict, match="without those changes already"):
        shop.revert(task, landing)


@pytest.mark.parametrize(
    ("then", "reason"),
    [(f"{edit(4)}; git commit -am x", "Later commits"), ("git reset --hard HEAD^", "no longer")],
)
def test_a_revert_that_cannot_be_made_changes_nothing(shop, then, reason):
    landing = shop.land(task := shop.worked(edit(3)))
    shop.sh(then)
    before = every_byte(shop.root)
    with pytest.raises(Conflict, match=reason):
        shop.revert(task, landing)
    assert every_byte(shop.root) == before


def test_a_copy_for_checks_has_the_files_that_would_land_and_its_git_tracks_them(shop):
    shop.sh(f"{edit(20)}; echo mine >notes")
    task = shop.worked(f"{edit(3)}; rm -r src; echo x >src; echo x >a.so")
    shop.sh("echo later >later; git add later; git commit -m Later; echo mine >later")
    with shop.lander(task) as lander:
        landing_copy = lander.new_copy()
    for copy, wanted in [
        (
            check_copies.of_snapshot(task, task.changes().tree),
            {"cart.py": edited(3, 20), "notes": "mine\n"},
        ),
        (landing_copy, {"cart.py": edited(3), "later": "later\n"}),
    ]:
        found = {name: data.decode() for name, (data, _) in files_in(copy.work_folder).items()}
        assert shop.run(copy, "git diff --exit-code; git ls-files").split() == sorted(found)
        assert found == wanted | {"src": "x\n", ".gitignore": shop.committed(".gitignore")}
    task.delete()
    assert not list(shop.home.rglob("work"))


def random_edits(chance, who):
    def one():
        name, other = chance.sample(["a", "b", "c", "d/e", "d/f"], 2)
        line, new = chance.randint(1, 20), f"{other}.{chance.randint(1, 2)}"
        editing = f"sed -i.x '{line}s/.*/{who}/' {name}; rm {name}.x"
        rare = [f"rm {name}", f"mv {name} {new}", f"chmod +x {name}", f"echo {who} >{new}"]
        return f"if [ -f {name} ]; then {chance.choice([editing] * 6 + rare)}; fi"

    return "\n".join(one() for _ in range(3))


@pytest.mark.parametrize("seed", range(16))
def test_it_agrees_with_plain_git(shop, seed):
    chance = random.Random(seed)
    for name in ("a", "b", "c", "d/e", "d/f"):
        shop.write(name, LINES.replace("line", f"{name} " * 9))
    shop.commit()
    script, later = (random_edits(chance, who) for who in ("agent", "owner"))
    shop.sh("git clone . ../plain")
    task, plain = shop.worked(f"{script}; echo x >new"), shop.root.parent / "plain"
    shop.sh(f"git switch -c task; {script}; echo x >new; git add -A; git commit -m T", plain)
    shop.sh("git switch main", plain)
    for folder in (shop.root, plain):
        shop.sh(f"{later}; git add -A; git commit --allow-empty -m Later", folder)
    merge = "git -c merge.directoryRenames=false merge -q task >/dev/null && git write-tree || :"
    if tree := shop.sh(merge, plain).strip():
        shop.land(task)
        assert (shop.git("rev-parse", "HEAD^{tree}"), shop.status()) == (tree, [])
    else:
        with pytest.raises(MergeConflict):
            shop.land(task)
