"""Finding, locking and deleting checkouts."""

import subprocess
import sys
import time

import pytest

from buzz_core.errors import NotFound, StorageError
from tests.support.checkouts import files_in


def test_they_are_found_by_id_and_by_task(shop):
    assert not shop.handle().exists and shop.store.all() == []
    assert not shop.home.exists()
    one, two = shop.task("one", thread_root="c" * 64), shop.task("two")
    assert {each.id for each in shop.store.all()} == {one.id, two.id}
    assert [each.id for each in shop.store.of_task("one")] == [one.id]
    one.update(is_set_up=True, shared_with=("b",))
    info = shop.store.get(one.id).info
    assert (info.thread_root, info.is_set_up, info.shared_with) == ("c" * 64, True, ("b",))
    assert shop.store.get("0" * 16) is None and shop.store.get("../a") is None
    assert one.work_folder.parent.stat().st_mode & 0o077 == 0


def test_its_id_and_lock_outlast_it_and_its_version_grows(shop, monkeypatch):
    task, other = shop.task(), shop.handle()
    assert task.try_lock() and not other.try_lock()
    version = task.info.version
    task.delete()
    with pytest.raises(NotFound):
        task.changes()
    monkeypatch.setattr(time, "time_ns", lambda: 10**9)
    task.create(branch="again")
    assert other.info.version > version and not other.try_lock()
    task.unlock()
    assert other.try_lock() and not task.try_lock()
    other.unlock()


def test_a_crash_frees_the_lock(shop):
    task = shop.task()
    script = f"""
import pathlib, sys
from buzz_agents.checkouts.store import CheckoutStore
task = CheckoutStore(pathlib.Path(sys.argv[1]), "a" * 64, None).get("{task.id}")
print(task.try_lock(), flush=True)
input()"""
    command = [sys.executable, "-c", script, shop.home]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"True\n"
        assert not task.try_lock()
        holder.kill()
    assert task.try_lock()
    task.unlock()


def test_a_newer_format_is_refused_and_left_untouched(shop):
    task = shop.task()
    (task.work_folder.parent / "task.json").write_text('{"format": 99}')
    before = files_in(shop.home)
    for action in (task.delete, task.undo, task.holds, lambda: shop.store.get(task.id)):
        with pytest.raises(StorageError, match=r"^BUZZ_HOME/tasks/.* newer"):
            action()
    assert shop.store.all() == []
    assert files_in(shop.home) == before


def test_deleting_leaves_nothing(shop):
    shop.write("node_modules/a")
    task = shop.task()
    shop.turn(
        task, "rm node_modules/a; mkdir -p locked/in; :>locked/in/a; chmod 0 locked/in locked"
    )
    task.delete()
    assert {name.split("/")[2] for name in files_in(shop.home)} == {"last-version", "projects"}


def test_removing_handles_any_mode_and_depth_without_being_root(tmp_path):
    script = """
import os, pathlib
from buzz_agents.checkouts import folders
if os.getuid() == 0:
    os.chown(".", 65534, 65534)
    os.setuid(65534)
top = os.open(".", os.O_RDONLY)
for _ in range(1500):
    os.mkdir("deeper")
    os.chdir("deeper")
    os.symlink("/", "link")
os.mkdir("closed", 0)
os.chmod(".", 0o500)
os.fchdir(top)
os.chmod("deeper", 0)
folders.remove(pathlib.Path("deeper"))"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert list(tmp_path.iterdir()) == []
