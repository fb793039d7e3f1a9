"""How far I have got with one review: what I last read, ticked off and have yet to send."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from buzz_core.local.stores import Document
from buzz_core.protocol.reviews import Remark

_FOLDER = "review-progress"
_KEPT_SECONDS = 60 * 86400


class SeenVersion(msgspec.Struct, frozen=True):
    version: str
    diff: str = ""
    """A task's, since the relay has only its latest."""


class ReviewProgress(Document):
    looks: list[SeenVersion] = msgspec.field(default_factory=list)
    """At the last two versions that I have read."""
    ticked: dict[str, str] = msgspec.field(default_factory=dict)
    """By path, the version of its diff."""
    drafts: list[Remark] = msgspec.field(default_factory=list)

    def look_before(self, version: str) -> SeenVersion | None:
        return next((x for x in reversed(self.looks) if x.version != version), None)

    def is_new(self, version: str) -> bool:
        return bool(self.looks) and self.looks[-1].version != version

    def note_look(self, look: SeenVersion) -> None:
        self.looks = [*filter(None, [self.look_before(look.version)]), look]


def path_of(folder: Path, subject: str) -> Path:
    """`folder` belongs to one relay and one key."""
    return folder / _FOLDER / f"{hashlib.sha256(subject.encode()).hexdigest()[:32]}.json"


def prune(folder: Path) -> None:
    for path in (folder / _FOLDER).glob("*.json"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                path.unlink()
