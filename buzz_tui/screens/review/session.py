"""My review of one subject: which files I am shown, and what I have ticked off and written."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from buzz_core.client.api.review import ChangedFile, ChangeSet
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.protocol.reviews import Remark, Verdict
from buzz_core.review.sensitive import is_sensitive
from buzz_tui.screens.review.subject import ReviewSubject
from buzz_tui.storage import review_progress
from buzz_tui.storage.review_progress import ReviewProgress

_TAKEN_BACK = "taken back"
"""The version of a file that the change no longer touches."""


class ReviewSession:
    def __init__(self, subject: ReviewSubject) -> None:
        self.subject = subject
        self._path = review_progress.path_of(subject.context.folder, subject.id)
        self.progress = ReviewProgress.load(self._path) or ReviewProgress()
        self.earlier: ChangeSet | None = None
        """The version of my last look, while only what is new since then is shown."""
        self.files: list[ChangedFile] = []
        self.show_all()

    @classmethod
    async def open(cls, subject: ReviewSubject) -> "ReviewSession":
        """A version that I have not seen opens on what is new in it."""
        session = cls(subject)
        await session.begin_version()
        return session

    async def begin_version(self) -> None:
        self.show_all()
        if self.subject.is_open and self.progress.is_new(self.subject.look.version):
            with suppress(BuzzError):  # As when the commit that I saw has been overwritten.
                await self.show_new()

    @property
    def has_earlier_look(self) -> bool:
        return self.progress.look_before(self.subject.look.version) is not None

    def show_all(self) -> None:
        """What hooks, CI or agents run comes first, and last what has only comments left."""
        self.earlier, files = None, self.subject.changes.files
        self.files = sorted(files, key=lambda x: not is_sensitive(x.path))
        touched = {path for file in files for path in (file.path, file.renamed_from)}
        self.files += [
            ChangedFile(path, 0, 0, False, _no_diff, version=_TAKEN_BACK)
            for path in self.comment_counts()
            if path not in touched
        ]

    async def show_new(self) -> None:
        if (look := self.progress.look_before(self.subject.look.version)) is None:
            raise InvalidInput("You have seen no earlier version, so all of this is new.")
        earlier = await self.subject.changes_at(look)
        self.show_all()
        before, discussed = {x.path: x.version for x in earlier.files}, self.comment_counts()
        now = {file.path for file in self.subject.changes.files}
        files = [x for x in self.files if x.path in now and before.get(x.path) != x.version]
        files += [x for x in earlier.files if x.path not in now]
        new = {file.path for file in files}
        files += [x for x in self.files if x.path in discussed and x.path not in new]
        if not files:
            raise InvalidInput("Nothing is new since your last look.")
        self.earlier, self.files = earlier, files

    def comment_counts(self) -> Counter[str]:
        """Of those that are open or still to be sent, by path."""
        anchors = [each.anchor for each in self.subject.discussion.unresolved]
        anchors += [each.anchor for each in self.progress.drafts if each.anchor]
        return Counter(anchor.path for anchor in anchors)

    def is_taken_back(self, file: ChangedFile) -> bool:
        return file.version == _TAKEN_BACK

    def is_ticked(self, file: ChangedFile) -> bool:
        """A change to a file takes its tick away."""
        return self.progress.ticked.get(file.path) == file.version

    def tick(self, file: ChangedFile) -> None:
        if self.is_ticked(file):
            del self.progress.ticked[file.path]
        else:
            self.progress.ticked[file.path] = file.version
        self.save()

    def redraft(self, old: Remark | None, new: Remark | None) -> None:
        drafts = [new if each is old else each for each in self.progress.drafts]
        self.progress.drafts = [*filter(None, drafts if old else [*drafts, new])]
        self.save()

    async def send(self, text: str, verdict: Verdict | None) -> Sequence[Remark]:
        """Send the drafts as one batch, and return it."""
        remarks = list(self.progress.drafts)
        remarks += (
            [Remark(text, self.subject.look.version, verdict=verdict)] if text or verdict else []
        )
        if not remarks:
            raise InvalidInput("There is nothing to send. Write something, or choose a verdict.")
        await self.subject.send(remarks)
        self.progress.drafts = []
        self.save()
        return remarks

    def save(self) -> None:
        """A closed review keeps no copy of the change."""
        if self.subject.is_open:
            self.progress.note_look(self.subject.look)
            self.progress.save(self._path)
        else:
            self._path.unlink(missing_ok=True)


async def _no_diff(limit: int) -> bytes:
    return b""
