"""An agent's proposal that its owner create or change an agent.

Buzz sends it as an observer frame, which is lost if the owner is away. We also store it, as NIP-78
application data, until the owner saves or discards it.
"""

import uuid
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Keys, Template, nip44
from buzz_core.protocol import tags
from buzz_core.protocol.agents import observer
from buzz_core.protocol.agents.observer import Telemetry
from buzz_core.protocol.kinds import Kind
from buzz_core.text import one_line

_TYPE = "agent_management_request"
_WAITING, _DISMISSED = "buzz-tui:draft", "buzz-tui:draft-settled"
_MAX_CHARACTERS = {"agent_name": 120, "system_prompt": 20_000}
_MAX_OTHER_CHARACTERS = 300


class Proposal(
    msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, forbid_unknown_fields=True
):
    channel_id: str
    agent_name: str | None = None
    """The agent to change. Without one it proposes a new agent."""
    display_name: str | None = None
    system_prompt: str | None = None
    runtime: str | None = None
    provider: str | None = None
    model: str | None = None
    respond_to: Literal["owner-only", "anyone"] | None = None

    @property
    def action(self) -> str:
        return "create" if self.agent_name is None else "update"

    @property
    def settings(self) -> dict[str, str | None]:
        return {
            "Name": self.display_name,
            "Runtime": self.runtime,
            "Provider": self.provider,
            "Model": self.model,
            "Hears": self.respond_to,
        }

    def checked(self) -> Self:
        """Return it trimmed, or say what Buzz's desktop app would reject."""
        given = {k: v.strip() for k, v in msgspec.structs.asdict(self).items() if v is not None}
        limits = _MAX_CHARACTERS | ({} if self.agent_name else {"display_name": 120})
        for name, text in given.items():
            limit = limits.get(name, _MAX_OTHER_CHARACTERS)
            if not 0 < len(text) <= limit:
                raise InvalidInput(f"Give --{name.replace('_', '-')} 1 to {limit:,} characters.")
        changes = given.keys() - {"channel_id", "agent_name"}
        if self.agent_name is None and changes != {"display_name", "system_prompt"}:
            raise InvalidInput("A new agent's draft has a name and a prompt, and nothing else.")
        if not changes:
            raise InvalidInput("The draft changes nothing. Give a field, such as --system-prompt.")
        return msgspec.structs.replace(self, **given)


class _Payload(msgspec.Struct, rename="camel", tag_field="type", tag=_TYPE):
    action: str
    request_id: Annotated[str, msgspec.Meta(pattern=r"\A[\w-]{1,64}\Z")]
    request: Proposal


class AgentDraft(msgspec.Struct, frozen=True):
    id: str
    author: str
    proposal: Proposal
    created_at: int

    @classmethod
    def new(cls, author: str, proposal: Proposal) -> Self:
        return cls(str(uuid.uuid4()), author, proposal.checked(), tags.next_timestamp()[0])

    @classmethod
    def from_telemetry(cls, telemetry: Telemetry | None, event: Event) -> Self | None:
        if telemetry is None or telemetry.kind != _TYPE:
            return None
        payload = observer.convert_payload(telemetry.payload, _Payload)
        if payload is None or payload.action != payload.request.action:
            return None
        try:
            return cls(
                payload.request_id, event.pubkey, payload.request.checked(), event.created_at
            )
        except InvalidInput:
            return None

    @classmethod
    def decrypt(cls, record: Event, owner: Keys) -> Self | None:
        return cls.from_telemetry(nip44.decrypt_json(record, owner, Telemetry), record)

    @property
    def key(self) -> str:
        """An agent chooses the id, so it is unique only among its own."""
        return f"{self.author}:{self.id}"

    @property
    def headline(self) -> str:
        """It follows its author's name."""
        if self.proposal.agent_name is None:
            return f"drafted a new agent, {one_line(self.proposal.display_name or '', 40)}"
        return f"drafted a change to {one_line(self.proposal.agent_name, 40)}"

    @property
    def summary(self) -> str:
        changed = self.proposal.settings.values() if self.proposal.agent_name else ()
        return " · ".join(filter(None, (*changed, self.proposal.system_prompt)))

    def frame(self, agent: Keys, owner: str) -> Template:
        return observer.telemetry(agent, owner, [self._telemetry])

    def record(self, agent: Keys, owner: str) -> Template:
        fields = (("d", f"{_WAITING}:{self.id}"), ("t", _WAITING), (tags.PERSON, owner))
        return Template(Kind.APP_DATA, nip44.encrypt_json(self._telemetry, agent, owner), fields)

    def dismissal(self) -> Template:
        """Tell the owner's other machines that it was saved or discarded."""
        return Template(Kind.APP_DATA, tags=(("d", f"{_DISMISSED}:{self.key}"), ("t", _DISMISSED)))

    @property
    def _telemetry(self) -> Telemetry:
        payload = _Payload(self.proposal.action, self.id, self.proposal)
        when = datetime.fromtimestamp(self.created_at, UTC).isoformat()
        return Telemetry(_TYPE, payload, timestamp=when, channel_id=self.proposal.channel_id)


def key_of_record(event: Event) -> str | None:
    """Return the key of the draft that an event holds, with no need to decrypt it."""
    label, _, id_ = (event.value("d") or "").rpartition(":")
    return f"{event.pubkey}:{id_}" if label == _WAITING else None


def key_dismissed_by(event: Event) -> str | None:
    slot = event.value("d") or ""
    return slot.removeprefix(f"{_DISMISSED}:") if slot.startswith(f"{_DISMISSED}:") else None


def addressed_to(owner: str, authors: list[str] | None = None) -> Filter:
    wanted = {tags.PERSON: [owner], "t": [_WAITING]}
    return Filter(kinds=[Kind.APP_DATA], authors=authors, tags=wanted)


def dismissals_by(owner: str) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], authors=[owner], tags={"t": [_DISMISSED]})
