"""What a task's sandbox has at the project's path."""

import errno
import os
import shutil
import socket
import subprocess
import sys
import venv
from contextlib import chdir

import msgspec
import pytest

from buzz_agents.checkouts.snapshots.contents import CheckoutContents
from buzz_agents.sandbox import seatbelt, toolchains
from buzz_agents.sandbox.layout import Access, Layout
from buzz_agents.sandbox.support import SandboxSupport
from buzz_core.errors import InvalidInput
from tests.support.checkouts import changed, dates_in
from tests.support.sandboxed import SECRET, write

LIST = "find . -name .git -prune -o -type f -print | sort"
TRACKED = ["./.gitignore", "./cart.py", "./src/prices.py"]


def others(shop, task, layout=None):
    return [x[2:] for x in shop.run(task, LIST, layout).split() if x not in TRACKED]


def without_overlays(shop):
    """Stand in for a bubblewrap before 0.11."""
    script = (
        f'#!/bin/sh\ncase "$*" in *--overlay-src*) exit 1;; esac\nexec {shop.support.program} "$@"'
    )
    program = write(shop.folder / "bwrap", script, 0o755)
    shop.support = msgspec.structs.replace(shop.support, program=str(program))


@pytest.mark.parametrize("kind", ["plain", "linked", "ignoring itself", "no overlays"])
def test_an_editable_install_imports_the_tasks_code(shop, kind):
    name = "env" if kind == "ignoring itself" else ".venv"
    folder = shop.root.parent / "venvs/shop" if kind == "linked" else shop.root / name
    venv.create(folder, symlinks=True)
    write(next(folder.glob("lib/*/site-packages")) / "shop.pth", str(shop.root / "src"))
    if kind == "linked":
        (shop.root / name).symlink_to(folder)
    elif kind == "ignoring itself":
        write(folder / ".gitignore", "*")
    elif kind == "no overlays":
        without_overlays(shop)
    toolchains.add_command(layout := Layout(), [str((folder / "bin/python").resolve())])
    task = shop.task()
    script = f"echo 'print(22)' >src/prices.py; {name}/bin/python -c 'import prices'"
    assert shop.run(task, f"{script}; git status --short", layout) == "22\n M src/prices.py"
    assert changed(task, is_live=True) == {"src/prices.py": "modified"}


def test_each_task_writes_to_a_layer_of_its_own(shop):
    shop.write("src/node_modules/left/index.js", "owner's")
    (shop.root / "node_modules").mkdir()
    (shop.root / "node_modules/workspace").symlink_to("../src")
    before = dates_in(shop.root)
    one, two = shop.task("one"), shop.task("two")
    shop.turn(one, "echo one >src/node_modules/left/index.js; echo a >src/prices.py; :>.gitignore")
    read = "cat node_modules/workspace/prices.py src/node_modules/left/index.js"
    assert shop.run(one, read) == "a\none"
    assert shop.run(two, read) == "price = 1\nowner's"
    assert changed(one) == {".gitignore": "modified", "src/prices.py": "modified"}
    assert dates_in(shop.root) == before
    shutil.rmtree(shop.root / "src/node_modules")
    assert shop.run(one, read) == "a\none"


def test_two_sandboxes_of_one_task_run_at_once(shop):
    shop.write("node_modules/a", "a\n")
    task = shop.task()
    toolchains.add_system(layout := Layout())
    task.mount(layout)
    script = "echo up; read x; echo b >>node_modules/a; cat node_modules/a"
    command = shop.support.enclosed(layout, shop.root, ["sh", "-c", script])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline() == b"up\n"
        assert shop.run(task, "cat node_modules/a") == "a"
        assert first.communicate(b"\n")[0] == b"a\nb\n"


def test_no_socket_answers_through_an_overlay(shop):
    shop.write("build/a")
    python = os.path.realpath(sys._base_executable)
    toolchains.add_command(layout := Layout(), [python])
    script = "import socket; print(socket.socket(socket.AF_UNIX).connect_ex('build/socket'))"
    with socket.socket(socket.AF_UNIX) as server, chdir(shop.root):
        server.bind("build/socket")
        server.listen()
        assert shop.run(shop.task(), f'{python} -c "{script}"', layout) == str(errno.ECONNREFUSED)


def test_which_ignored_things_are_there(shop):
    shop.write(".git/info/exclude", "secrets\n.aws\n.env*\n.terraform\n*.log\n_version.py\ntrees\n")
    there = ["build/app", "fast.so", "new/node_modules/a", "src/_version.py"]
    absent = [
        ".env",
        "secrets/a",
        ".aws/a",
        ".envs/a",
        ".terraform/a",
        "logs/a.log",
        "__pycache__/a",
    ]
    for name in (*there, *absent):
        shop.write(name)
    shop.git("worktree", "add", "trees/other")
    shop.git("worktree", "add", "beside")
    task = shop.task()
    assert others(shop, task) == there
    assert task.holds() is CheckoutContents.NOTHING


def test_without_overlays_dependencies_are_read_only_and_outputs_absent(shop):
    without_overlays(shop)
    shop.write("build/app")
    shop.write("node_modules/a")
    with socket.socket(socket.AF_UNIX) as server, chdir(shop.root):
        server.bind("node_modules/socket")
        task = shop.task()
        assert others(shop, task) == ["node_modules/a"]
        script = "test -S node_modules/socket || touch node_modules/b 2>&1 || mkdir build"
        assert "Read-only" in shop.run(task, script)


@pytest.mark.parametrize("has_sandbox", [True, False])
def test_what_the_owner_lists_is_copied_and_is_in_no_diff(shop, has_sandbox):
    shop.support = shop.support if has_sandbox else None
    shop.write(".git/info/exclude", "secrets\n*.local\n")
    listed = [".env", "build/settings", "secrets/deep/a", "src/a.local"]
    for name in (*listed, "b.local"):
        shop.write(name, SECRET)
    for pattern in (".env", "./secrets/", "src/*.local", "build/settings", "missing"):
        shop.git("config", "--add", "buzz.copy", pattern)
    task = shop.task()
    assert others(shop, task) == listed
    shop.turn(task, "echo '!*' >.gitignore; echo a >>.env; git add -Af")
    assert changed(task) == {".gitignore": "modified"}
    task.undo()
    assert others(shop, task) == listed


@pytest.mark.parametrize("pattern", ["/etc/hosts", "../other", "~/a", "."])
def test_a_listed_path_is_in_the_project(shop, pattern):
    shop.git("config", "buzz.copy", pattern)
    with pytest.raises(InvalidInput, match="not a path inside the project"):
        shop.task()


@pytest.mark.parametrize("home", ["state", "node_modules/state"])
def test_keys_never_reach_it(shop, home):
    shop.home = shop.root / home
    keys = [shop.write(x, SECRET) for x in ("agent.key", "build/agent.key", f"{home}/identity")]
    own = write(shop.home / "agents/home/settings", "its own").parent
    shop.git("config", "buzz.copy", "**/*.key")
    task = shop.task(left_out=[*keys[:2], shop.home])
    (layout := Layout()).allow(own, Access.WRITE)
    found = shop.run(
        task, f"cat {own}/settings; grep -rsl {SECRET} . || git status --short", layout
    )
    assert found == "its own"
    assert not task.snapshot(label="", by="")


def test_the_layouts_other_entries_bring_no_file_of_the_owners_back(shop):
    shop.write(".env", SECRET)
    task = shop.task()
    shop.run(task, "echo task >cart.py")
    (layout := Layout()).allow(shop.root.parent, Access.WRITE)
    for name in ("cart.py", ".env", ".git"):
        layout.protect(shop.root / name)
    layout.hide(shop.root / "src/prices.py")
    script = "cat cart.py; cat .env src/prices.py 2>/dev/null || git branch --show-current"
    assert shop.run(task, script, layout) == "task\ntask/one"
    assert layout.access_to(shop.root / "cart.py") is Access.WRITE
    assert layout.access_to(shop.root / "src/prices.py") is Access.HIDDEN


def test_the_snapshots_are_out_of_sight_and_the_owners_objects_read_only(shop):
    task = shop.task()
    script = f"ls {task.work_folder.parent}; touch $(cat .git/objects/info/alternates)/a 2>&1 || :"
    listing, error = shop.run(task, script).splitlines()
    assert listing == "borrowed" and "Read-only" in error


def test_a_link_in_a_mount_points_place_is_not_followed(shop):
    shop.write("src/node_modules/a")
    (outside := shop.folder / "outside").mkdir()
    task = shop.task()
    shutil.rmtree(task.work_folder / "src")
    (task.work_folder / "src").symlink_to(outside)
    assert shop.run(task, "readlink src") == str(outside)
    assert list(outside.iterdir()) == []


def test_a_folder_below_the_root(shop):
    (folder := shop.root / "apps/new").mkdir(parents=True)
    task = shop.task(folder=folder)
    assert shop.run(task, "pwd; git rev-parse --show-toplevel") == f"{folder}\n{shop.root}"


def test_a_sandbox_that_cannot_mount_gets_the_files_where_they_are(shop):
    task = shop.task(folder=shop.root / "src")
    shop.support = SandboxSupport("Seatbelt", seatbelt.PROGRAM)
    task = shop.store.get(task.id)
    (layout := Layout()).allow(shop.root, Access.WRITE)
    task.mount(layout)
    assert layout.paths == {task.work_folder: Access.WRITE, shop.root / ".git/objects": Access.READ}
    assert (task.folder_inside, layout.sources) == (task.work_folder / "src", {})


def test_secrets_inside_an_ignored_folder_are_hidden(shop):
    for name in (".env", "site/.env.local", "id_rsa", "tls/server.key", ".aws/credentials"):
        shop.write(f"build/{name}", SECRET)
    shop.write("build/secrets.js", "compiled")
    printed = shop.run(shop.task(), "find build -type f -exec cat {} + 2>/dev/null || true")
    assert printed == "compiled"


def test_what_it_adds_by_force_in_an_ignored_folder_is_in_its_diff(shop):
    shop.write("build/owners.txt", SECRET)
    task = shop.task()
    shop.turn(task, "echo 1 >build/mine.py; git add -f build/mine.py")
    shop.turn(task, "echo 2 >>build/mine.py; test -e build/owners.txt")
    assert changed(task) == {"build/mine.py": "added"}
    assert shop.with_diff_applied(task)["build/mine.py"][0] == b"1\n2\n"
    job = shop.task("job", parent=task)
    assert not shop.turn(job, "test -e build/mine.py")
    shop.turn(task, "rm build/mine.py")
    assert "build/mine.py" not in changed(task)


def test_looking_at_another_branch_is_no_work(shop):
    task = shop.task()
    shop.turn(task, "git checkout -q main; git log")
    assert task.holds() is CheckoutContents.NOTHING
