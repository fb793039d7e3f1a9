"""What a task's checkout costs, by the project's size."""

import os
import random
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from buzz_agents.sandbox.layout import Layout
from tests.support.checkouts import AGENT, Shop

SIZES = (5000, 50_000)
COMMITS = 1000
TRIES = 3


def name_of(number):
    return f"src/{number // 500}/{number // 20 % 25}/{number}.py"


def history(files):
    """Yield what `git fast-import` makes into files of 4 kB, and commits that each change five."""
    chance = random.Random(1)
    for commit in range(COMMITS):
        yield b"commit refs/heads/main\ncommitter Ada <a@example.org> %d +0000\ndata 0\n" % commit
        for number in chance.sample(range(files), 5) if commit else range(files):
            text = chance.randbytes(2000).hex("\n", 20).encode() + b"\n"
            yield b"M 644 inline %s\ndata %d\n%s" % (name_of(number).encode(), len(text), text)


def project(folder, files):
    (shop := Shop(folder)).write(".git/info/exclude", "node_modules\n")
    shop.write("node_modules/left/index.js")
    shop.git("init", "-b", "main")
    subprocess.run(
        ["git", "fast-import", "--quiet"], input=b"".join(history(files)), cwd=shop.root, check=True
    )
    shop.git("reset", "--hard")
    os.sync()
    time.sleep(1)  # Git reads a file again while it is as new as the index.
    return shop


def megabytes(*paths):
    lines = subprocess.run(["du", "-sk", *paths], capture_output=True, check=True).stdout
    return [int(line.split()[0]) / 1000 for line in lines.splitlines()]


def measure(shop, files):
    times = defaultdict(list)

    def timed(name, action, *arguments, **options):
        started = time.perf_counter()
        action(*arguments, **options)
        times[name].append(1000 * (time.perf_counter() - started))

    for attempt in range(TRIES):
        task = shop.handle(str(attempt))
        timed("Create", task.create, branch="task")
        timed("Prepare its mounts", task.mount, Layout())
        for turn in range(3):
            for number in range(turn, files, files // 10):
                (task.work_folder / name_of(number)).write_text("changed\n")
            timed("Live changes", task.changes, is_live=True)
            timed("Snapshot of 10 changed files", task.snapshot, label="turn", by=AGENT)
            timed("Snapshot of no change", task.snapshot, label="turn", by=AGENT)
            timed("Changes, with the diff", task.changes)
        timed("Undo", task.undo)
        timed("Redo", task.redo)
        work = task.work_folder
        sizes = megabytes(work / "src", work.parent, shop.root / ".git/objects")
        os.sync()
    timed("Delete", task.delete)
    names = ("Disk: the files", "Disk: all else of the task", "Disk: the history, not copied")
    return {name: f"{statistics.median(each):,.0f} ms" for name, each in times.items()} | {
        name: f"{size:,.1f} MB" for name, size in zip(names, sizes, strict=True)
    }


def print_table():
    columns = []
    for files in SIZES:
        with tempfile.TemporaryDirectory() as temporary:
            columns.append(measure(project(Path(temporary), files), files))
    print("| |", *(f"{files:,} files |" for files in SIZES))
    print("|---" * (len(SIZES) + 1) + "|")
    for name in columns[0]:
        print(f"| {name} |", *(f"{column[name]} |" for column in columns))
