"""Write a task's diff: exact bytes for a program, and marked text on a terminal."""

import asyncio
import io
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from buzz_agents.cli.common import output
from buzz_agents.cli.tasks.lookup import TaskReader
from buzz_core.client.api.tasks import DiffTooLarge
from buzz_core.client.state.task_progress import UNDER_WAY
from buzz_core.client.state.tasks import Task
from buzz_core.errors import NotFound
from buzz_core.local.files import home, writing

_NOT_PLAIN = re.compile(r"[^\t\n -~]+")
_APPLY_LFS = (
    "git -c filter.lfs.process= -c filter.lfs.clean= -c filter.lfs.smudge= "
    "-c filter.lfs.required=false apply"
)


async def write_diff(reader: TaskReader, task: Task) -> None:
    """Nothing is written unless all of it is at hand."""
    if task.latest.is_closed and task.changes.diff is None:
        raise NotFound(f"That task was {task.state}, and its diff is gone.")
    try:
        file: IO[bytes] = io.BytesIO(await reader.api.diff(task.latest))
    except (DiffTooLarge, NotFound):
        if (local := await asyncio.to_thread(_from_checkout, reader.state.me, task)) is None:
            raise
        file = local
    with file:
        if task.state in UNDER_WAY:
            words = f"This task's state is “{task.state}”. The diff may lack some of its turn."
            output.write_notice("working", words, state=task.state)
        if sys.stdout.isatty():
            sys.stdout.buffer.writelines(map(_marked, file))
        else:
            _warn_below_root()
            _warn_of_lfs(task)
            shutil.copyfileobj(file, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _warn_below_root() -> None:
    """There `git apply` takes only part of a diff, says nothing, and exits with 0."""
    with suppress(OSError):
        here = Path.cwd()
        root = next((x for x in (here, *here.parents) if (x / ".git").exists()), here)
        if root != here:
            words = f"In this folder `git apply` skips the files outside it. Apply this in {root}."
            output.write_notice("below_root", words)


def _warn_of_lfs(task: Task) -> None:
    """The diff is of a file's contents, and `git apply` would compare it with the pointer."""
    paths = "".join(f"{each.path}\0" for each in task.changes.files).encode(errors="replace")
    with suppress(OSError):
        asked = ["git", "check-attr", "-z", "--stdin", "filter"]
        found = subprocess.run(asked, input=paths, capture_output=True, check=False).stdout
        if b"\0filter\0lfs\0" in found:
            output.write_notice("lfs", f"It changes a file in LFS. Apply it with: {_APPLY_LFS}")


def _from_checkout(me: str, task: Task) -> IO[bytes] | None:
    """Return a temporary file, if this machine has my checkout and it agrees with the record."""
    # Late: few diffs are so large.
    from buzz_agents.checkouts.store import CheckoutStore
    from buzz_agents.sandbox.support import probe

    store = CheckoutStore(home(), me, probe())
    here = store.of_task(task.id) if task.owner == me else []
    checkout = next((x for x in here if store.public_id(x) == task.checkout), None)
    if checkout is None:
        return None
    files, said = checkout.changes().files, task.changes
    totals = (len(files), sum(x.added for x in files), sum(x.removed for x in files))
    # An agent that has moved to another machine leaves a checkout with the same id.
    if task.state not in UNDER_WAY and totals != (said.file_count, said.added, said.removed):
        return None
    with writing(home()), ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile(dir=home()))
        checkout.write_diff(file)
        file.seek(0)
        stack.pop_all()
    return file


def _marked(line: bytes) -> bytes:
    from buzz_core.visible import visible  # Late: it loads Rich.

    text = line.decode(errors="backslashreplace")
    return _NOT_PLAIN.sub(lambda run: visible(run[0], is_prose=True), text).encode()
