"""`buzz-relay erase`."""

import asyncio
import time
from collections.abc import Mapping
from datetime import datetime

import click

from buzz_core.errors import NotFound, StorageError
from buzz_core.text import counted, one_line
from relay import limits
from relay.folder import DataFolder
from relay.operator.commands import with_control
from relay.operator.control import RelayControl
from relay.server.routes.erase import ERASE_PATH, EraseRequest
from relay.state import ChannelState, RepoState

_ERASE_STALL_SECONDS = 120


@click.command("erase")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every deleted channel and repository.")
@with_control
async def erase(relay: RelayControl, names: tuple[str, ...], everything: bool) -> None:
    """Erase deleted channels and repositories now. With no NAME, list them."""
    with relay.folder.snapshot() as store:
        deleted = store.directory().awaiting_erasure()
    labels = {place: _label(state) for place, state in deleted.items()}
    chosen = set(deleted) if everything else {x for name in names for x in _named(name, labels)}
    for place in chosen:
        await relay.call("POST", ERASE_PATH, EraseRequest(place))
    files_left = await _until_erased(relay.folder, chosen) if chosen else 0
    for place, state in deleted.items():
        if place in chosen:
            click.echo(f"Erased {labels[place]}.")
        elif not chosen:
            due = datetime.fromtimestamp(state.erase_at or time.time() + limits.ERASE_AFTER_SECONDS)
            click.echo(f"{labels[place]}  is erased on {due:%Y-%m-%d %H:%M}")
    if not deleted:
        click.echo("No deleted channel or repository is waiting to be erased.", err=True)
    if files_left:
        raise StorageError(
            f"The relay cannot remove {counted(files_left, 'erased file')}, and keeps trying. "
            f"Check the permissions in {relay.folder.blob_store.folder}."
        )


def _label(state: ChannelState | RepoState) -> str:
    return state.info.id if isinstance(state, RepoState) else f"#{state.info.label}"


def _named(name: str, labels: Mapping[str, str]) -> list[str]:
    """A bare name is a repository's if there is one, since a shell takes # for a comment."""
    for wanted in (name.casefold(), f"#{name}".casefold()):
        if found := [place for place, label in labels.items() if label.casefold() == wanted]:
            return found
    raise NotFound(f"Nothing deleted is called “{one_line(name)}”. `buzz-relay erase` lists them.")


async def _until_erased(folder: DataFolder, places: set[str]) -> int:
    """Return how many erased files the relay could not remove."""
    last_token, deadline = None, time.monotonic() + _ERASE_STALL_SECONDS
    while time.monotonic() < deadline:
        with folder.snapshot() as store:
            token = store.cleanup_token()
            if token is None and places.isdisjoint(store.directory().awaiting_erasure()):
                return len(store.erased_files())
        if token != last_token:
            last_token, deadline = token, time.monotonic() + _ERASE_STALL_SECONDS
        await asyncio.sleep(0.2)
    raise StorageError("The relay has not finished, and keeps trying. Its log says what is wrong.")
