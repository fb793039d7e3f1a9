"""What a checkout begins with, for each kind of repository."""

import os
import shutil
import subprocess

import pytest

from buzz_agents.checkouts.creation.file_copier import FileCopier
from buzz_agents.checkouts.snapshots.contents import CheckoutContents
from buzz_agents.checkouts.source.project import Project, find_project
from buzz_core.errors import InvalidInput
from tests.support.checkouts import changed, dates_in, files_in
from tests.support.sandboxed import SECRET, git, write


def check_round_trip(shop, name="cart.py", status=""):
    before = dates_in(shop.folder / "ada")
    task = shop.task()
    assert files_in(task.work_folder) == files_in(shop.root)
    assert shop.run(task, "git status --short") == status
    shop.turn(task, f"echo more >>{name}; git add -A; git commit -q --allow-empty -m More")
    assert changed(task) == {name: "modified"}
    task.undo()
    assert files_in(task.work_folder) == files_in(shop.root)
    task.redo()
    assert dates_in(shop.folder / "ada") == before
    return task


def clone(shop, *options):
    source, shop.root = shop.root, shop.root.with_name(f"{shop.root.name}-clone")
    git(
        source,
        "clone",
        *options,
        source if "--shared" in options else f"file://{source}",
        shop.root,
    )


def test_finding_the_project(shop):
    shop.write("build/a")
    (link := shop.folder / "link").symlink_to(shop.root / "src")
    assert find_project(link) == Project(shop.root, shop.root / "src")
    assert find_project(shop.root).name == "shop"
    for folder in (shop.root / "build", shop.root / ".git", shop.root / "none", shop.folder):
        assert find_project(folder) is None
    git(shop.root.parent, "init")
    assert find_project(write(shop.root.parent / "notes/a", "").parent) is None


def test_it_begins_from_the_folder_as_it_is(shop):
    write(shop.root.parent / ".config/git/ignore", "*.swp\n")
    shop.write(".git/info/exclude", "notes\n")
    shop.write("staged", "a")
    shop.git("add", "staged")
    shop.write("run", "b", 0o750)
    (shop.root / "link").symlink_to("cart.py")
    (shop.root / "src/prices.py").unlink()
    os.utime(shop.write("cart.py", "changed"), (1000, 1000))
    os.mkfifo(shop.root / "pipe")
    wanted = files_in(shop.root)
    for name in (".env", "a.swp", "notes"):
        shop.write(name, SECRET)
    task = shop.task()
    assert files_in(task.work_folder) == wanted
    assert (task.work_folder / "cart.py").stat().st_mtime == 1000
    assert (task.work_folder / "run").stat().st_mode & 0o777 == 0o750
    assert not shop.turn(task, ":>b.swp")
    status = " M cart.py\n D src/prices.py\n?? link\n?? run\n?? staged"
    assert shop.run(task, "git status --short") == status
    assert task.info.notes[0].startswith("Ignored, and so not in the task: .env, a.swp, notes.")


def test_its_git_has_the_owners_refs_and_name_but_no_secret_or_program(shop):
    shop.git("tag", "-am", "One", "v1")
    shop.git("branch", "task")
    shop.git("remote", "add", "origin", f"https://ada:{SECRET}@example.org/shop?t={SECRET}")
    shop.git("remote", "add", "token", f"https://{SECRET}@example.org/shop")
    shop.git("remote", "add", "ssh", "git@example.org:shop")
    shop.git("config", "http.extraHeader", SECRET)
    shop.git("config", "user.name", "Ada L")
    task = shop.task()
    script = (
        "git describe; git diff main task; git config user.name; git branch; ls .git/hooks || :"
    )
    assert shop.run(task, f"({script}) 2>/dev/null") == "v1\nAda L\n* task/one"
    addresses = shop.run(task, "git remote | xargs -n1 git remote get-url").split()
    assert addresses == [
        "https://example.org/shop",
        "git@example.org:shop",
        "https://example.org/shop",
    ]
    assert SECRET not in (task.work_folder / ".git/config").read_text()
    assert not any(x.is_file() for x in task.work_folder.glob(".git/objects/[0-9a-fp]*/*"))


@pytest.mark.parametrize("has_sandbox", [True, False])
def test_no_program_of_a_repositorys_runs(shop, has_sandbox):
    shop.support = shop.support if has_sandbox else None
    program = write(shop.folder / "program", f"#!/bin/sh\n:>{shop.folder}/ran; cat", 0o755)
    shop.write(".gitattributes", "* filter=x diff=x merge=x\n")
    shop.write("cart.py", "changed")
    names = ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "diff.x.textconv")
    for name in names:
        shop.git("config", name, program)
    task = shop.task(folder=shop.root / "src")
    shop.turn(task, "echo a >a;" + ";".join(f"git config {name} {program}" for name in names))
    assert changed(task) == {"src/a": "added"}
    task.undo()
    assert not (shop.folder / "ran").exists()


def test_with_no_commit(shop):
    shutil.rmtree(shop.root / ".git")
    shop.git("init")
    task = check_round_trip(shop, status="?? .gitignore\n?? cart.py\n?? src/")
    assert len(task.info.project_id) == 64


def test_with_nothing_at_all(shop):
    shutil.rmtree(shop.root)
    git(shop.folder, "init", shop.root)
    task = shop.task()
    shop.turn(job := shop.task("job", parent=task), "echo a >a")
    task.merge(job, label="job")
    assert changed(task) == {"a": "added"}


def test_with_sha256(shop):
    shutil.rmtree(shop.root / ".git")
    shop.git("init", "--object-format=sha256")
    shop.commit()
    check_round_trip(shop)


def test_with_a_detached_head_and_a_split_index(shop):
    shop.git("checkout", "--detach")
    shop.git("update-index", "--split-index")
    check_round_trip(shop)


def test_in_a_linked_worktree(shop):
    shop.git("worktree", "add", "../linked")
    shop.root = shop.root.with_name("linked")
    check_round_trip(shop)


def test_with_a_chain_of_alternates(shop):
    first = shop.git("rev-parse", "HEAD")
    for name in "ab":
        clone(shop, "--shared")
        shop.write(name)
        shop.commit()
    task = check_round_trip(shop)
    assert shop.run(task, "git rev-list --count HEAD") == "4"
    assert task.info.project_id == first


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
def test_in_a_shallow_or_partial_clone(shop, option):
    shop.git("config", "uploadpack.allowFilter", "true")
    shop.write("cart.py", "second\n")
    shop.commit()
    clone(shop, option)
    task = check_round_trip(shop)
    assert shop.run(task, "git gc -q; git log -2 --format=%s") == "More\nChange"


def test_in_a_sparse_checkout(shop):
    shop.git("sparse-checkout", "set", "--cone", "--sparse-index", "other")
    task = check_round_trip(shop)
    assert "src/prices.py" in shop.run(task, "git ls-tree -r HEAD")


def test_with_line_ends_that_git_converts(shop):
    shop.write(".gitattributes", "*.py eol=crlf\n")
    shop.commit()
    (shop.root / "cart.py").unlink()
    shop.git("checkout", "cart.py")
    task = check_round_trip(shop)
    assert (task.work_folder / "cart.py").read_bytes().endswith(b"line 20\r\nmore\n")
    assert b"\n line 20\r\n+more\n" in task.changes().diff
    assert shop.with_diff_applied(task)["cart.py"][0].endswith(b"line 20\r\nmore\r\n")


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="Git LFS is not installed")
def test_with_files_in_lfs(shop):
    shop.git("lfs", "install", "--local")
    shop.git("lfs", "track", "*.bin")
    for name in ("model.bin", "other.bin"):
        os.utime(shop.write(name, "weights\n"), (1000, 1000))
    shop.commit()
    assert "oid sha256:" in shop.git("show", "HEAD:model.bin")
    task = check_round_trip(shop, "model.bin")
    assert shop.run(task, "git show --format= --name-only; cat other.bin") == "model.bin\nweights"
    off = ("process=", "clean=", "smudge=", "required=false")
    options = [word for each in off for word in ("-c", f"filter.lfs.{each}")]
    assert shop.with_diff_applied(task, *options) == files_in(task.work_folder)


def test_with_submodules_and_a_nested_repository(shop):
    git(shop.folder, "clone", shop.root, shop.folder / "library")
    for name in ("lib", "unused"):
        shop.git(
            "-c", "protocol.file.allow=always", "submodule", "add", shop.folder / "library", name
        )
    shop.commit()
    shop.git("submodule", "deinit", "unused")
    shop.write("lib/untracked", "a")
    git(shop.root, "init", "nested")
    shop.write("nested/a", "a")
    task = check_round_trip(shop, "lib/cart.py", status="?? nested/")
    assert shop.with_diff_applied(task) == files_in(task.work_folder)


def test_with_a_merge_under_way(shop):
    for branch in ("other", "main"):
        shop.git("checkout", "-B", branch, "main")
        shop.write("cart.py", f"{branch}\n")
        shop.commit()
    with pytest.raises(subprocess.CalledProcessError):
        shop.git("merge", "other")
    task = check_round_trip(shop, status=" M cart.py")
    assert task.info.notes[0].startswith("A merge was under way")


def test_in_a_folder_with_an_odd_name(shop):
    shop.root = shop.root.rename(shop.root.with_name(os.fsdecode(b'caf\xe9: "a" \\b')))
    shop.home = shop.folder / "buzz: home"
    task = check_round_trip(shop)
    assert shop.store.get(task.id).project == task.project


def test_files_that_change_or_vanish_during_the_copy(shop, monkeypatch):
    copy_bytes = FileCopier._copy_bytes

    def with_an_edit(*arguments):
        (shop.root / "src/prices.py").unlink(missing_ok=True)
        with (shop.root / "cart.py").open("a") as file:
            file.write("more\n")
        return copy_bytes(*arguments)

    monkeypatch.setattr(FileCopier, "_copy_bytes", with_an_edit)
    task = shop.task()
    files = files_in(task.work_folder)
    assert (set(files), task.holds()) == ({".gitignore", "cart.py"}, CheckoutContents.NOTHING)
    shop.turn(task, "rm cart.py")
    task.undo()
    assert files_in(task.work_folder) == files


def test_the_projects_id_is_its_first_commit(shop):
    first = shop.git("rev-parse", "HEAD")
    for name in "ab":
        shop.write(name)
        shop.commit()
        assert shop.task(name).info.project_id == first
    shop.git("checkout", "--orphan", "other")
    shop.commit()
    assert shop.task("c").info.project_id == shop.git("rev-parse", "HEAD")


def test_the_set_up_command(shop):
    (shop.root / ".buzz.toml").write_bytes(b'\xef\xbb\xbfsetup = "npm ci"\r\nset_up = 1\r\n')
    info = shop.task().info
    assert info.setup_command == "npm ci"
    assert "mean nothing here: set_up" in info.notes[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [(b"setup = npm ci", "not TOML"), (b"setup = [1]", "one command"), (b"\xff", "not UTF-8")],
)
def test_a_bad_settings_file_leaves_nothing_half_made(shop, text, words):
    (shop.root / ".buzz.toml").write_bytes(text)
    with pytest.raises(InvalidInput, match=words):
        shop.task()
    assert not shop.handle().exists
    assert files_in(shop.home) == {}


@pytest.mark.parametrize("branch", ["", "a b", "../a", "a.lock", "-a", "a\n", "HEAD"])
def test_a_branch_that_git_would_refuse(shop, branch):
    with pytest.raises(InvalidInput, match="no branch"):
        shop.handle().create(branch=branch)
