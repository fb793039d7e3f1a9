"""What a request has asked of the owner, and been told. It is stored, and erased, with it."""

import msgspec

from buzz_core.protocol.agents.approvals import Approval
from buzz_core.protocol.agents.permits import Permit
from buzz_core.protocol.agents.questions import AnswerValue

_MAX_NOTES = 10


class Card(msgspec.Struct, frozen=True):
    approval: Approval
    key: str
    """The same for the same call, or the same way out of the sandbox, when it comes again."""
    way_out: Permit | None = None
    """What the sandbox asks for. With none it is a runtime's call, which stops its turn."""


class RequestApprovals(msgspec.Struct, omit_defaults=True):
    cards: list[Card] = []
    """Those that wait."""
    group: str = ""
    """The requests of one turn share it, so that they wait and go on together."""
    grants: list[Permit] = []
    """Allowed once, which is until the request ends."""
    passes: dict[str, dict[str, AnswerValue]] = {}
    """By a card's key: what was allowed while no caller waited, with a question's answers."""
    denials: dict[str, str] = {}
    """By a card's key: what is not asked again, and the words for the model."""
    notes: list[str] = []
    """Decisions that the model has not heard of."""
    last_told: list[str] = []
    needs_turn: bool = False
    """Whether a decision is reason for a turn, even if other ways out still wait."""
    is_unfinished: bool = False
    """Whether it needs another turn whatever is decided."""
    is_put_aside: bool = False
    """Until it is prompted again, nothing that the agent has posted is its answer."""

    @property
    def is_stopped(self) -> bool:
        return any(card.way_out is None for card in self.cards)

    def note(self, words: str, *, needs_turn: bool) -> None:
        self.notes = [*self.notes, words][-_MAX_NOTES:]
        self.needs_turn |= needs_turn

    def heard(self, words: str) -> None:
        self.notes = [each for each in self.notes if each != words]
        self.needs_turn &= bool(self.notes)

    def take_notes(self) -> list[str]:
        """A retry gets the same again, since the turn that had them may not have begun."""
        if self.notes:
            self.last_told, self.notes = self.notes, []
        self.needs_turn = False
        return self.last_told
