"""What the window and `buzz` do to the watcher: start it, stop it, and change whom it tells."""

import asyncio
import os
import time
from pathlib import Path

from buzz_agents import readiness
from buzz_agents.hosting import launcher
from buzz_agents.watcher import autostart, delivery, notice
from buzz_agents.watcher.folder import COUNT_ASKED, folder_in
from buzz_agents.watcher.settings import Destination, Method, NotifySettings
from buzz_core.errors import BuzzError, InvalidInput, NotFound
from buzz_core.local.files import write_private
from buzz_core.local.process_lock import ProcessLock
from buzz_core.text import one_line

_MAX_DESTINATIONS = 20
_MAX_TARGET_CHARACTERS = 8000


def process_in(home: Path) -> ProcessLock:
    return ProcessLock(folder_in(home))


def start(home: Path) -> None:
    """Return once it has counted what needs you."""
    process = process_in(home)
    with launcher.launch_lock(process.folder):
        launcher.start(process, "buzz_agents.watcher", [], {"BUZZ_HOME": str(home)})


def start_for_count(home: Path) -> None:
    if process_in(home).is_kept_stopped():
        raise BuzzError("Nothing is counted after buzz-tui --stop. Open buzz-tui to start again.")
    write_private(folder_in(home) / COUNT_ASKED, b"")
    start(home)


def resume(home: Path) -> None:
    """Start it if it has work, as after a reboot, an upgrade or `buzz-tui --stop`."""
    process_in(home).allow_starting()
    launcher.stop_if_outdated(process_in(home))
    if not autostart.start(home) and NotifySettings.of(home).destinations:
        start(home)


def stop(home: Path) -> bool:
    """Return whether it was running."""
    process = process_in(home)
    if not home.exists():
        return False
    with launcher.launch_lock(process.folder):
        process.keep_stopped()
        return readiness.stop(process)


async def add(home: Path, method: Method, target: str, *, with_text: bool) -> Destination:
    """Keep a destination only if a test message gets there."""
    target = target.strip()
    if method.stays_here:
        target = os.environ.get("TMUX", "").rsplit(",", 2)[0] if method is Method.TMUX else ""
    elif not target or len(target) > _MAX_TARGET_CHARACTERS or "\0" in target:
        noun = "a command" if method is Method.COMMAND else "an Apprise URL"
        raise InvalidInput(f"Give {noun}, of at most {_MAX_TARGET_CHARACTERS:,} characters.")
    if len(NotifySettings.of(home).destinations) >= _MAX_DESTINATIONS:
        raise InvalidInput(f"You have {_MAX_DESTINATIONS} destinations. Remove one first.")
    destination = Destination(method, target, with_text, time.time())
    await delivery.deliver(destination, notice.TEST)
    with NotifySettings.editing(home) as settings:
        others = (each for each in settings.destinations if each.id != destination.id)
        settings.destinations = [*others, destination]
    await asyncio.to_thread(start, home)
    return destination


def remove(home: Path, name: str) -> Destination:
    """`name` is an id, or a method that only one has."""
    with NotifySettings.editing(home) as settings:
        found = [each for each in settings.destinations if name.lower() in (each.id, each.method)]
        if len(found) != 1:
            what = "Several destinations are" if found else "No destination is"
            raise NotFound(
                f"{what} called {one_line(name, 20)}. `buzz --as-me notify list` has ids."
            )
        settings.destinations.remove(found[0])
    return found[0]
