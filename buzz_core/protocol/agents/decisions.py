"""An owner's answer to an approval. It is stored, so it reaches an agent that starts later."""

from collections.abc import Iterable
from typing import Self

import msgspec

from buzz_core.nostr import Event, Filter, Keys, Template, nip44
from buzz_core.nostr.event import HexId
from buzz_core.protocol import tags
from buzz_core.protocol.agents import approvals, permits
from buzz_core.protocol.agents.approvals import Scope
from buzz_core.protocol.agents.questions import AnswerValue
from buzz_core.protocol.kinds import Kind

LABEL = "buzz-tui:decision"
MAX_REASON_CHARACTERS = 2000


class Decision(msgspec.Struct, frozen=True, omit_defaults=True):
    agent: HexId
    approval_id: str
    allows: bool
    scope: Scope = Scope.ONCE
    """For any other, the owner has published a `PermitRule` first. Only that widens anything."""
    reason: str = ""
    """Why it is denied, for the model."""
    answers: dict[str, AnswerValue] | None = None
    """To a question's form."""

    @classmethod
    def decrypt(cls, event: Event, reader: Keys) -> Self | None:
        """As the owner or the agent. The caller checks that the owner wrote the event."""
        found = nip44.decrypt_json(event, reader, cls, recipient=event.value(tags.PERSON))
        is_its_slot = found and event.value("d") == _slot(found.agent, found.approval_id)
        return found if is_its_slot else None

    def encrypt(self, owner: Keys) -> Template:
        slot = _slot(self.agent, self.approval_id)
        fields = (("d", slot), ("t", LABEL), (tags.PERSON, self.agent))
        return Template(Kind.APP_DATA, nip44.encrypt_json(self, owner, self.agent), fields)


def on(owner: str, agent: str, approval_ids: Iterable[str]) -> Filter:
    slots = [_slot(agent, id_) for id_ in approval_ids]
    return Filter(kinds=[Kind.APP_DATA], authors=[owner], tags={"d": slots})


def made_by(owner: str) -> Filter:
    """Its decisions and rules, for all of its agents."""
    return Filter(kinds=[Kind.APP_DATA], authors=[owner], tags={"t": [LABEL, permits.LABEL]})


def with_rules_for(agent: str) -> Filter:
    wanted = {tags.PERSON: [agent], "t": [LABEL, permits.LABEL]}
    return Filter(kinds=[Kind.APP_DATA], tags=wanted)


def is_decision_or_rule(event: Event) -> bool:
    return event.value("t") in (LABEL, permits.LABEL)


def _slot(agent: str, approval_id: str) -> str:
    return f"{LABEL}:{agent}:{approvals.public_id(approval_id)}"
