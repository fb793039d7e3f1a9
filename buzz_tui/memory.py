"""What the window remembers between runs: your name, your place and your drafts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from buzz_core.local.stores import Document
from buzz_core.nostr.address import RelayAddress


class Draft(msgspec.Struct, frozen=True, omit_defaults=True):
    text: str = ""
    base: str | None = None
    """For a canvas, the revision that the draft began from."""


class _Saved(Document):
    name: str = ""
    last_channels: dict[str, str] = msgspec.field(default_factory=dict)
    drafts: dict[str, Draft] = msgspec.field(default_factory=dict)


class Memory:
    def __init__(self, home: Path, remote: RelayAddress | None) -> None:
        self._path = home / "window.json"
        self._relay = remote.canonical.websocket if remote else "own"
        saved = self._load()
        self.name = saved.name
        self.last_channel = saved.last_channels.get(self._relay, "")
        self._saved_channel = self.last_channel
        self._drafts = saved.drafts
        self._changed: set[str] = set()

    def draft(self, place: str) -> Draft:
        return self._drafts.get(place, Draft())

    def keep_draft(self, place: str, draft: Draft) -> None:
        if draft != self.draft(place):
            self._drafts[place] = draft
            self._changed.add(place)

    def remember_name(self, name: str) -> None:
        with self._editing() as saved:
            saved.name = self.name = name

    def save(self) -> None:
        if not self._changed and self.last_channel == self._saved_channel:
            return
        with self._editing() as saved:
            saved.last_channels[self._relay] = self.last_channel
            merged = saved.drafts | {place: self._drafts[place] for place in self._changed}
            saved.drafts = {place: draft for place, draft in merged.items() if draft != Draft()}
        self._changed.clear()
        self._saved_channel = self.last_channel

    @contextmanager
    def _editing(self) -> Iterator[_Saved]:
        """Read the file afresh, so that another window's drafts survive ours."""
        saved = self._load()
        yield saved
        saved.save(self._path)

    def _load(self) -> _Saved:
        return _Saved.load(self._path) or _Saved()
