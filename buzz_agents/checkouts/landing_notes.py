"""Which landing a checkout has gone into. It outlasts the checkout, for the other agents in it."""

from pathlib import Path

from buzz_agents.checkouts import folders
from buzz_core.local.stores import Document
from buzz_core.protocol.tasks.landings import Landing

_KEPT_SECONDS = 90 * 86400


class LandingNote(Document):
    """Written before the branch moves."""

    checkout_made_at: int
    """This tells a checkout from an earlier one of the same thread."""
    landing: Landing


def write(path: Path, made_at: int, landing: Landing | None) -> None:
    folders.remove_old(path.parent, _KEPT_SECONDS)
    if landing:
        LandingNote(made_at, landing).save(path)
    elif read(path, made_at):
        path.unlink()


def read(path: Path, made_at: int) -> Landing | None:
    note = LandingNote.load(path)
    return note.landing if note and note.checkout_made_at == made_at else None
