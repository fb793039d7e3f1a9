"""`window.json`: the user's name, last channels and drafts, between runs."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from buzz_agents.hosting.own_relay import OWN_WORKSPACE, WINDOW_FILE, VisitedRelays
from buzz_core.local.files import lock_at, writing
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat.media import File

DRAFT_KEPT = "Your draft is kept for next time."

_LEADING_FILES = re.compile(r"(\[attached: [^/\n]*\]\s*)+")


def split_attached(draft: str) -> tuple[str, str]:
    """Split off the files that a draft starts with, since a command may follow them."""
    files = _LEADING_FILES.match(draft)
    return (files[0], draft[files.end() :]) if files else ("", draft)


class Draft(msgspec.Struct, frozen=True, omit_defaults=True):
    text: str = ""
    base: str | None = None
    """For a canvas, the revision that the draft began from."""
    files: dict[str, File] = {}


class _StateFile(VisitedRelays):
    name: str = ""
    muted: list[str] = msgspec.field(default_factory=list)
    """Only read: mutes are now kept on each relay."""
    drafts: dict[str, Draft] = msgspec.field(default_factory=dict)


class WindowState:
    def __init__(self, home: Path, remote: RelayAddress | None) -> None:
        self._path = home / WINDOW_FILE
        saved = self._load()
        self._set_relay(remote, saved)
        self.name = saved.name
        self.former_mutes = saved.muted
        self._drafts = saved.drafts
        self._changed: set[str] = set()
        self.files = {k: v for draft in saved.drafts.values() for k, v in draft.files.items()}
        """Uploaded files, by the placeholder that stands for each in a draft."""

    def switch_to(self, remote: RelayAddress | None) -> None:
        """The drafts stay, since each is kept by its channel."""
        self._set_relay(remote, self._load())
        self._saved_channel: str | None = (
            None  # So that it is saved as the relay that was used last.
        )

    def _set_relay(self, remote: RelayAddress | None, saved: _StateFile) -> None:
        self._relay = remote.canonical.websocket if remote else OWN_WORKSPACE
        self._saved_channel = saved.last_channels.get(self._relay)
        self.last_channel = self._saved_channel or ""

    def draft(self, place: str) -> Draft:
        return self._drafts.get(place, Draft())

    def places_with_drafts(self) -> list[str]:
        return [place for place, draft in self._drafts.items() if draft.text.strip()]

    def unsaved(self) -> list[str]:
        """Return the text of each draft that `save` has not yet written."""
        texts = (self._drafts[place].text for place in sorted(self._changed))
        return [self.with_links(text) for text in texts if text.strip()]

    def keep_draft(self, place: str, draft: Draft) -> None:
        used = {name: file for name, file in self.files.items() if name in draft.text}
        if (draft := replace(draft, files=used)) != self.draft(place):
            self._drafts[place] = draft
            self._changed.add(place)

    def placeholder_for(self, file: File) -> str:
        """Return a file's placeholder in a draft. Deleting that text detaches the file."""
        suffixes = itertools.chain([""], (f" ({number})" for number in itertools.count(2)))
        placeholders = (f"[attached: {file.name}{suffix}]" for suffix in suffixes)
        return next(x for x in placeholders if self.files.setdefault(x, file) == file)

    def with_links(self, draft: str) -> str:
        for placeholder, file in self.files.items():
            draft = draft.replace(placeholder, file.markdown)
        return draft

    def with_placeholders(self, text: str, files: Iterable[File]) -> str:
        for file in files:
            text = text.replace(file.markdown, self.placeholder_for(file))
        return text

    def other_relays(self) -> list[str]:
        return [x for x in self._load().last_channels if x not in (OWN_WORKSPACE, self._relay)]

    def forget_relay(self, url: str) -> None:
        with self._editing() as saved:
            saved.last_channels.pop(url, None)

    def remember_name(self, name: str) -> None:
        with self._editing() as saved:
            saved.name = self.name = name

    def save(self) -> None:
        if not self._changed and self.last_channel == self._saved_channel:
            return
        with self._editing() as saved:
            saved.last_channels.pop(self._relay, None)  # The one used last comes last.
            saved.last_channels[self._relay] = self.last_channel
            merged = saved.drafts | {place: self._drafts[place] for place in self._changed}
            saved.drafts = {place: draft for place, draft in merged.items() if draft != Draft()}
        self._changed.clear()
        self._saved_channel = self.last_channel

    @contextmanager
    def _editing(self) -> Iterator[_StateFile]:
        """Read the file afresh, so that another window's drafts survive ours."""
        with writing(self._path), lock_at(self._path.with_name(".window.lock")):
            saved = self._load()
            yield saved
            saved.save(self._path)

    def _load(self) -> _StateFile:
        return _StateFile.load(self._path) or _StateFile()


class FormDraft:
    """The draft of one form. A text that is blank, or is still `start`, is no draft."""

    def __init__(self, window_state: WindowState, place: str, start: str = "") -> None:
        self._window_state, self._place, self.start = window_state, place, start
        self._is_finished = False

    @property
    def text(self) -> str:
        return self._window_state.draft(self._place).text

    def keep(self, text: str) -> None:
        is_empty = self._is_finished or text.strip() in ("", self.start.strip())
        self._window_state.keep_draft(self._place, Draft() if is_empty else Draft(text))

    def finish(self) -> None:
        """Drop the draft once it is sent. A late `Changed` message must not bring it back."""
        self._is_finished = True
        self.keep("")
