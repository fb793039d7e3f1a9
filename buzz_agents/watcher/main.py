"""The watcher's process. It holds every workspace open, with no presence."""

import asyncio
import logging
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from buzz_agents import readiness
from buzz_agents.hosting.own_relay import (
    OwnRelay,
    existing_own_keys,
    has_own_workspace,
    key_file_of,
)
from buzz_agents.hosting.workspaces import Workspaces
from buzz_agents.watcher.control import process_in
from buzz_agents.watcher.folder import COUNT, COUNT_ASKED, folder_in
from buzz_agents.watcher.notifier import Notifier
from buzz_agents.watcher.settings import NotifySettings
from buzz_agents.watcher.supervisor import supervise
from buzz_core.client.identity import Identity
from buzz_core.client.state.needs import Need
from buzz_core.errors import BuzzError, StorageError
from buzz_core.local import files

log = logging.getLogger(__name__)

UNASKED_SECONDS = 600
"""With nobody to tell, it ends this long after the count was last read."""

_CATCH_UP_SECONDS = 15
_TICK_SECONDS = 1
_RELIST_SECONDS = 15


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.WARNING)
    logging.getLogger(__package__).setLevel(logging.INFO)
    home, supervises = files.home(), "--supervise" in sys.argv
    process = process_in(home)
    try:
        if supervises:  # It takes the place of one that a window started.
            readiness.stop(process)
        with process.claim("Another watcher is running."):
            (process.folder / COUNT).unlink(missing_ok=True)
            asyncio.run(_run(home, supervises))
    except BuzzError as error:
        sys.exit(f"buzz-watcher: {error}")


async def _run(home: Path, supervises: bool) -> None:
    identity = Identity(existing_own_keys(home))
    async with Workspaces.of(home, identity) as workspaces:
        if supervises and has_own_workspace(home):
            try:
                await asyncio.to_thread(OwnRelay(identity.key, home).start)
            except BuzzError as error:  # Its workspace keeps trying, and the others need not wait.
                log.warning("%s", error)
        jobs = [_watch(home, workspaces, supervises), workspaces.keep_open()]
        tasks = [*map(asyncio.create_task, jobs + ([supervise(workspaces)] if supervises else []))]
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, tasks[0].cancel)
        done, rest = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        (folder_in(home) / COUNT).unlink(missing_ok=True)
        for task in rest:
            task.cancel()
        with suppress(asyncio.CancelledError):
            done.pop().result()


async def _watch(home: Path, workspaces: Workspaces, supervises: bool) -> None:
    notifier, key_changed_at = Notifier(home), _changed_at(key_file_of(home))
    settings, written = NotifySettings.of(home), None
    placed: list[tuple[Need, str]] = []
    has_changed, listed_at = asyncio.Event(), 0.0
    workspaces.listen(lambda *_: has_changed.set())
    with suppress(TimeoutError):
        async with asyncio.timeout(_CATCH_UP_SECONDS):
            await workspaces.open_all()
    while _changed_at(key_file_of(home)) == key_changed_at:
        for joined in workspaces.all():
            with suppress(StorageError):
                joined.workspace.reread_outbox()
        # By the wall clock too, since a reminder's timer stands still while the machine sleeps.
        if has_changed.is_set() or abs(time.time() - listed_at) > _RELIST_SECONDS:
            has_changed.clear()
            listed_at = time.time()
            placed = [(need, workspaces.place_of(x, need)) for x, need in workspaces.needs()]
        with suppress(StorageError):  # The last settings hold, and `buzz notify` reports the file.
            settings = NotifySettings.of(home)
        notifier.update(placed, settings)
        if len(placed) != written:
            with suppress(StorageError):
                files.write_private(folder_in(home) / COUNT, f"{len(placed)}\n".encode())
                if written is None:
                    process_in(home).announce_ready()
                written = len(placed)
        is_asked = time.time() - _changed_at(folder_in(home) / COUNT_ASKED) < UNASKED_SECONDS
        if not (supervises or settings.destinations or is_asked):
            return
        await asyncio.sleep(_TICK_SECONDS)
    raise BuzzError("Your key has changed, so it has to be started again.")


def _changed_at(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
