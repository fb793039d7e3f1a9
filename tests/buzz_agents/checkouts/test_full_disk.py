"""Checkouts on a small file system that really fills, as an account that is not root."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from buzz_core.errors import BuzzError
from tests.support.checkouts import AGENT, Shop, files_in


def test_a_full_disk_loses_nothing(shop):
    shop.write("node_modules/a")
    shop.home.mkdir()
    account = ("--unshare-user", "--uid", "1000", "--gid", "1000")
    disk = ("--dev-bind", "/", "/", "--size", str(2**21), "--tmpfs", shop.home)
    command = [sys._base_executable, __file__, shop.folder]
    result = subprocess.run(
        [shop.support.program, *account, *disk, *command],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


def with_ever_more_room(shop, action, is_done):
    """Try it with no room, and then with a little more each time."""
    filler = shop.home / "filler"
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(2**16))
    failures = 0
    while not is_done():
        try:
            action()
        except BuzzError as error:
            assert "space" in str(error) and str(shop.folder) not in str(error), error
            failures += 1
            os.truncate(filler, filler.stat().st_size - 4096 * failures)
    assert failures
    filler.unlink()


def main(shop):
    task = shop.handle()
    with_ever_more_room(shop, lambda: task.create(branch="task"), lambda: task.exists)
    shop.run(task, "seq 9000 >cart.py; rm src/prices.py; git commit -qam A; :>node_modules/b")
    files = files_in(task.work_folder)
    with_ever_more_room(
        shop, lambda: task.snapshot(label="a", by=AGENT), lambda: task.info.steps[1:]
    )
    with_ever_more_room(shop, task.undo, lambda: task.info.undone)
    assert files_in(task.work_folder).keys() == {".gitignore", "cart.py", "src/prices.py"}
    with_ever_more_room(shop, task.redo, lambda: not task.info.undone)
    assert files_in(task.work_folder) == files
    assert [step.label for step in task.info.steps] == ["", "a"]
    assert shop.run(task, "git log -1 --format=%s; git status --short") == "A"
    task.delete()
    assert not any(task.work_folder.parent.parent.glob("unfinished/*"))


if __name__ == "__main__":
    main(Shop(Path(sys.argv[1])))
