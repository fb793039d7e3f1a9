"""Who an issue is assigned to: labelled notes, which every reader must add up in the same way."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Self

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Template
from buzz_core.protocol import tags
from buzz_core.protocol.git.repos import ADDRESS
from buzz_core.protocol.git.tickets import Ticket
from buzz_core.protocol.kinds import Kind

MAX_LABEL_CHARACTERS = 128
_MAX_ASSIGNEES = 50
_ASSIGNS, _UNASSIGNS, _PRIOR = "assignment", "unassignment", "prior"


@dataclass
class Assignments:
    issue: Ticket
    assignees: list[str] = field(default_factory=list)
    _last_change: dict[str, str] = field(default_factory=dict)
    """For each key, the id of the note that last counted."""
    _last_date: int | None = None

    @classmethod
    def of(cls, issue: Ticket, history: Iterable[Event]) -> Self:
        """A date can be forged, so a member overrules the author only by naming what they saw."""
        state = cls(issue)
        notes = [x for x in history if is_change(x) and state.may(x.pubkey, tags.people_of(x))]

        def order(note: Event) -> tuple[int, int, str]:
            own_rank = 2 if note.tags_named(_PRIOR) else 0
            return (1 if state._decides(note.pubkey) else own_rank, note.created_at, note.id)

        for note in sorted(notes, key=order):
            state._apply(note)
        state._last_date = max((note.created_at for note in notes), default=None)
        return state

    def change(self, signer: str, keys: Collection[str], label: str, *, assigns: bool) -> Template:
        """`label` is what the note's text calls them."""
        named = sorted(set(keys))
        if not 0 < len(named) <= _MAX_ASSIGNEES:
            raise InvalidInput(f"Name 1 to {_MAX_ASSIGNEES} assignees.")
        if not self.may(signer, named):
            raise InvalidInput(
                "Only the issue's author and the repository's owner can assign or unassign "
                "others. Ask one of them, or name only yourself."
            )
        if not 0 < len(label := label.strip()) <= MAX_LABEL_CHARACTERS:
            raise InvalidInput(f"Give --label 1 to {MAX_LABEL_CHARACTERS} characters.")
        prior = None if self._decides(signer) else self._last_change.get(signer)
        fields = (
            (tags.TARGET, self.issue.id, "", "root"),
            (ADDRESS, self.issue.repo.address),
            *((tags.PERSON, key) for key in named),
            ("t", _ASSIGNS if assigns else _UNASSIGNS),
            *tags.optional(**{_PRIOR: prior}),
        )
        text = f"Assigned to {label}" if assigns else f"No longer assigned to {label}"
        # In a second of its own, since within one the id decides.
        return Template(Kind.NOTE, text, fields).replacing(self._last_date)

    def _decides(self, key: str) -> bool:
        return key in (self.issue.author, self.issue.repo.owner)

    def may(self, signer: str, named: list[str]) -> bool:
        return self._decides(signer) or named == [signer]

    def _apply(self, note: Event) -> None:
        if note.tags_named(_PRIOR) and not self._decides(note.pubkey):
            prior = (tags.sole_value(note, _PRIOR) or "").lower()
            if prior != self._last_change.get(note.pubkey):
                return
        for key in tags.people_of(note):
            self._last_change[key] = note.id
            self.assignees = [each for each in self.assignees if each != key]
            self.assignees += [key] if _ASSIGNS in note.values("t") else []


def is_change(event: Event) -> bool:
    labels = event.values("t")
    return event.kind == Kind.NOTE and (_ASSIGNS in labels) != (_UNASSIGNS in labels)
