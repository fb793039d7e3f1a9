"""Usage records (NIP-AM): what each of an agent's turns cost, for its owner alone."""

import msgspec

from buzz_core.nostr import Event, Filter, Keys, Template, nip44
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind


class TokenCounts(msgspec.Struct, frozen=True, rename="camel"):
    """`None` is unknown, not zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cost_usd: float | None = None


class Usage(msgspec.Struct, frozen=True, rename="camel"):
    harness: str
    timestamp: str
    model: str | None = None
    channel_id: str | None = None
    session_id: str | None = None
    turn_id: str | None = None
    turn: TokenCounts | None = None
    turn_seq: int | msgspec.UnsetType | None = msgspec.UNSET
    cumulative: TokenCounts | msgspec.UnsetType | None = msgspec.UNSET
    """For the session so far. Buzz's harness gives only this for a session's first turn."""
    delta_reliable: bool = True
    """False if the tokens are an estimate."""
    cost_is_estimate: bool = False
    stop_reason: str = "unknown"

    def encrypt(self, agent: Keys, owner: str) -> Template:
        fields = ((tags.PERSON, owner), ("agent", agent.public))
        return Template(Kind.USAGE, nip44.encrypt_json(self, agent, owner), fields)


class Spend(msgspec.Struct, frozen=True):
    turns: int = 0
    tokens: int = 0
    cost: float = 0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.turns + other.turns, self.tokens + other.tokens, self.cost + other.cost)


def spend_in(record: Event, owner: Keys) -> Spend:
    usage = nip44.decrypt_json(record, owner, Usage)
    first = usage.cumulative if usage and usage.turn_seq == 1 else None
    counts = (usage.turn if usage else None) or first or TokenCounts()
    tokens = counts.total_tokens or (counts.input_tokens or 0) + (counts.output_tokens or 0)
    return Spend(1, tokens, counts.cost_usd or 0)


def is_estimate(record: Event, owner: Keys) -> bool:
    usage = nip44.decrypt_json(record, owner, Usage)
    return usage is not None and (usage.cost_is_estimate or not usage.delta_reliable)


def records(agent: str, owner: str, since: int) -> Filter:
    return Filter(kinds=[Kind.USAGE], authors=[agent], tags={tags.PERSON: [owner]}, since=since)
