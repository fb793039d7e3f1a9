"""What a landing commits, for each kind of file and of repository."""

import os
import shutil

import pytest

from buzz_agents.landing.verifying import verified
from buzz_core.errors import Conflict, InvalidInput
from buzz_core.protocol.tasks.landings import Destination
from tests.support.checkouts import LINES, files_in
from tests.support.landing import edit, edited, every_byte

needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")

ODD_FILES = r"""
printf 'caf\351\r\nno end' >latin; printf '\0\1\377' >blob; : >empty
printf '#!/bin/sh\n' >run; chmod +x run src/prices.py; ln -s ../nowhere link
for name in "$(printf 'two\nlines')" '"quoted" '"'" -rf ':(glob)*' a:b 'back\slash' ' pad '
do echo odd >"./$name"; done
echo odd >"$(printf 'caf\351')" || :
"""
SWAPS = {
    "a file for a folder": "rm cart.py; mkdir -p cart.py/deep; echo x >cart.py/deep/x",
    "a folder for a file": "rm -r src; echo x >src",
    "a folder for a link": "mv src lib; ln -s lib src",
    "a file for a link": "rm cart.py; ln -s src cart.py",
    "everything gone": "rm -r cart.py src .gitignore",
}


@pytest.mark.parametrize("has_moved", [False, True])
@pytest.mark.parametrize("script", [ODD_FILES, *SWAPS.values()], ids=["odd files", *SWAPS])
def test_the_folder_and_a_clone_get_the_tasks_files_and_a_revert_takes_them_back(
    shop, script, has_moved
):
    before, task = files_in(shop.root), shop.worked(script)
    later = {}
    if has_moved:
        shop.sh("echo later >later; git add later; git commit -m Later")
        later = {"later": (b"later\n", False)}
    landing = shop.land(task)
    shop.sh("git clone . ../clone")
    wanted = files_in(task.work_folder) | later
    assert files_in(shop.root) == files_in(shop.root.parent / "clone") == wanted
    assert shop.status() == []

    shop.revert(task, landing)
    assert (files_in(shop.root), shop.status()) == (before | later, [])


@pytest.mark.parametrize("name", ["git~1", ".g\u200cit"])
def test_a_name_that_is_dot_git_on_another_system_is_refused(shop, name):
    task = shop.worked(f"echo x >'{name}'; echo x >fine")
    with pytest.raises(InvalidInput, match="forbids that name"):
        shop.land(task)


@pytest.mark.parametrize(
    "setting", ["git config core.autocrlf true", "echo '* text=auto eol=crlf' >.gitattributes"]
)
def test_line_ends_are_stored_as_git_add_would(shop, setting):
    shop.sh(r"sed 's/$/\r/' cart.py >kept.txt; git add .; git commit -m CRLF")
    shop.sh(f"{setting}; git add .; git commit --allow-empty -m Set; rm cart.py; git checkout .")
    shop.sh(edit(20, "kept.txt"))
    task = shop.worked(rf"{edit(3)}; {edit(3, 'kept.txt')}; printf 'a\r\n' >new.txt")
    shop.land(task)
    assert (shop.committed("cart.py"), shop.committed("new.txt")) == (edited(3), "a\n")
    assert shop.committed("kept.txt") == edited(3).replace("\n", "\r\n")
    assert (files_in(shop.root), shop.status()) == (files_in(task.work_folder), [" M kept.txt"])


def test_attributes_that_the_task_adds_apply_to_its_own_files(shop):
    task = shop.worked(r"echo '*.bat text eol=crlf' >src/.gitattributes; printf 'a\r\n' >src/a.bat")
    shop.land(task)
    assert (shop.committed("src/a.bat"), shop.status()) == ("a\n", [])
    assert files_in(shop.root) == files_in(task.work_folder)


@needs_lfs
@pytest.mark.parametrize("keeps_commits", [False, True])
def test_large_files_land_as_pointers(shop, keeps_commits):
    shop.sh("git lfs install --local; git lfs track '*.bin'; echo old >a.bin")
    shop.commit()
    task = shop.worked(
        "echo first >a.bin; git commit -am First; echo new >a.bin; echo b >b.bin; echo c >c.psd\n"
        "echo '*.psd filter=lfs -text' >>.gitattributes"
    )
    shop.land(task, keeps_commits=keeps_commits)
    stored = [*map(shop.committed, ("a.bin", "b.bin", "c.psd")), shop.committed("a.bin", "HEAD^")]
    assert all(each.startswith("version https://git-lfs") for each in stored)
    assert (files_in(shop.root), shop.status()) == (files_in(task.work_folder), [])
    shop.sh("git lfs fsck")


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_a_repositorys_first_commit(shop, object_format):
    shop.sh(f"rm -rf .git; git init -b trunk --object-format={object_format}")
    task = shop.worked("echo x >first")
    landing = shop.land(task)
    assert (landing.branch, shop.git("ls-files")) == ("trunk", "first")
    assert verified(shop.root, "HEAD").commit == landing.commit
    shop.land(shop.worked("echo y >>first", "two"))
    assert shop.committed("first") == "x\ny\n"
    assert shop.status() == ["?? .gitignore", "?? cart.py", "?? src/"]


def test_a_shallow_clone(shop):
    shop.sh("for n in 1 2 3; do git commit --allow-empty -m $n; done; mv ../shop ../whole")
    shop.sh('git clone --depth=1 "file://$PWD/whole" shop', shop.root.parent)
    task = shop.worked(f"{edit(3)}; git commit -am Three; {edit(9)}")
    shop.revert(task, shop.land(task, keeps_commits=True))
    assert (shop.subjects(), shop.status()) == (['Revert "Land it"', "Land it", "Three", "3"], [])


def test_linked_worktrees_have_their_own_branches(shop):
    shop.sh("git worktree add -b side ../side")
    side = shop.root.parent / "side"
    assert shop.land(shop.worked(edit(3), folder=side)).branch == "side"
    shop.land(shop.worked(edit(9), "two", side), into="main")
    shop.land(shop.worked(edit(15), "three"), into="side")
    assert (side / "cart.py").read_text() == edited(3, 15)
    assert (shop.root / "cart.py").read_text() == edited(9)
    assert shop.status() == shop.status(side) == []


def test_another_repository_where_a_worktree_was_is_left_alone(shop):
    shop.sh("git worktree add -b side ../side; rm -r ../side; git clone -b side . ../side")
    before = every_byte(shop.root.parent / "side")
    shop.land(shop.worked(edit(3)), into="side")
    assert shop.committed("cart.py", "side") == edited(3)
    assert every_byte(shop.root.parent / "side") == before


@pytest.mark.parametrize("leave", ["git switch -c other", "git switch --detach"])
def test_it_lands_where_it_began_though_the_owner_has_left_that_branch(shop, leave):
    task = shop.worked(edit(3))
    shop.sh(leave)
    shop.land(task)
    assert (shop.committed("cart.py", "main"), shop.committed("cart.py")) == (edited(3), LINES)
    assert ((shop.root / "cart.py").read_text(), shop.status()) == (LINES, [])


def test_a_task_that_began_on_no_branch_needs_one_named(shop):
    shop.sh("git switch --detach")
    task = shop.worked(edit(3))
    for choice, reason in [({}, "on no branch"), ({"into": "mian"}, "has no branch “mian”")]:
        with pytest.raises(InvalidInput, match=reason):
            shop.land(task, **choice)
    shop.land(task, into="main")
    assert shop.committed("cart.py", "main") == edited(3)


def test_a_branch_is_not_moved_under_a_rebase_which_would_drop_the_landing(shop):
    task = shop.worked(edit(3))
    shop.sh("git commit --allow-empty -m Later; git rebase --exec false HEAD^ || :")
    with pytest.raises(Conflict, match="A rebase is under way"):
        shop.land(task)


def test_an_agent_in_a_subfolder(shop):
    shop.land(shop.worked("echo x >new.py; rm prices.py", folder=shop.root / "src"))
    assert (os.listdir(shop.root / "src"), shop.status()) == (["new.py"], [])  # noqa: PTH208


def test_a_submodule_can_be_moved_but_not_edited(shop):
    shop.sh("git clone . ../lib; git -c protocol.file.allow=always submodule add ../lib lib")
    shop.commit()
    with pytest.raises(InvalidInput, match=r"changes lib/cart\.py in a submodule"):
        shop.land(shop.worked(edit(3, "lib/cart.py")))
    shop.land(shop.worked(edit(3), "two"))
    assert (shop.git("diff", "--name-only", "HEAD^"), shop.status()) == ("cart.py", [])

    shop.sh("git -C lib -c user.name=A -c user.email=a@b.c commit -q --allow-empty -m Next")
    first, later = shop.git("-C", "lib", "rev-parse", "HEAD^", "HEAD").split()
    shop.git("-C", "lib", "checkout", "-q", first)
    with pytest.raises(InvalidInput, match="does not hold a commit's whole id"):
        shop.land(shop.worked("echo main >lib/SUBMODULE_COMMIT", "three"))
    rival = shop.worked(f"echo {'1' * 40} >lib/SUBMODULE_COMMIT", "four")
    shop.land(shop.worked(f"echo {later} >lib/SUBMODULE_COMMIT; echo x >notes", "five"))
    assert shop.git("rev-parse", "HEAD:lib", ":lib").split() == [later, later]
    shop.git("submodule", "update")
    assert shop.status() == [] and (shop.root / "notes").exists()
    with pytest.raises(Conflict, match="in lib"):
        shop.land(rival)


def test_the_owners_key_signs_the_commit_with_its_receipt(shop):
    shop.sh(
        "ssh-keygen -q -t ed25519 -N '' -f ../key; echo \"* $(cat ../key.pub)\" >../signers\n"
        "git config gpg.format ssh; git config commit.gpgSign true\n"
        "git config gpg.ssh.allowedSignersFile ~/signers; git config user.signingKey ~/lost"
    )
    task, before = shop.worked(edit(3)), every_byte(shop.root)
    with pytest.raises(InvalidInput, match="could not sign"):
        shop.land(task)
    assert every_byte(shop.root) == before

    shop.sh("git config user.signingKey ~/key")
    landing = shop.land(task, "Café\n\n# Not a comment")
    shop.sh("git verify-commit HEAD")
    assert shop.git("log", "-1", "--format=%B") == "Café\n\n# Not a comment"
    assert (verified(shop.root, "HEAD").commit, shop.status()) == (landing.commit, [])


def test_no_hook_runs_and_a_change_to_one_is_pointed_out(shop):
    for name in ("pre-commit", "post-commit", "reference-transaction", "post-index-change"):
        shop.write(f"tools/{name}", "#!/bin/sh\ntouch ~/ran\n", 0o755)
    shop.commit()
    task = shop.worked(f"echo >>tools/pre-commit; mkdir -p .github/workflows; {edit(3)}")
    shop.turn(task, "echo x >.github/workflows/ci.yml")
    shop.sh("git config core.hooksPath tools")
    with shop.lander(task) as lander:
        assert lander.sensitive_paths() == [".github/workflows/ci.yml", "tools/pre-commit"]
    shop.land(task)
    assert not (shop.root.parent / "ran").exists()


def test_the_agents_commits_are_kept_without_the_owners_work(shop):
    shop.sh(f"{edit(20)}; echo mine >notes")
    task = shop.worked(
        f"{edit(3)}; git add -A; git commit -m One; git commit --allow-empty -m Empty\n"
        f"{edit(9)}; git commit -am Two"
    )
    with shop.lander(task, keeps_commits=True) as lander:
        assert lander.message_or("The title") == "Two"
    shop.land(task, "Two, reworded", keeps_commits=True)
    assert shop.subjects() == ["Two, reworded", "One", "Change"]
    assert [shop.committed("cart.py", x) for x in ("HEAD^", "HEAD")] == [edited(3), edited(3, 9)]
    assert shop.status() == [" M cart.py", "?? notes"]
    verified(shop.root, "HEAD")


def test_a_commit_that_conflicts_only_on_the_way_is_left_to_a_squash(shop):
    task = shop.worked(f"{edit(3)}; git commit -am One; git checkout HEAD^ cart.py; {edit(15)}")
    shop.write("cart.py", edited(3, by="owner"))
    shop.commit()
    with pytest.raises(Conflict, match=r"“One” cannot be kept.*Squash"):
        shop.land(task, keeps_commits=True)
    shop.land(task)


def test_a_new_branch_leaves_the_folder_alone_and_takes_no_name_in_use(shop):
    task = shop.worked(edit(3))
    names = [shop.land(task, destination=Destination.NEW_BRANCH).branch for _ in range(2)]
    assert names == ["task/one", "task/one-2"]
    assert (shop.committed("cart.py", "task/one"), shop.subjects()) == (edited(3), ["Change"])
    for name, reason in [("main", "exists already"), ("-x", "allows no branch")]:
        with pytest.raises(InvalidInput, match=reason):
            shop.land(task, destination=Destination.NEW_BRANCH, branch=name)
    assert shop.status() == []
