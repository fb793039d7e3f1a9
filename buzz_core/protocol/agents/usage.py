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
    counts = usage.turn if usage and usage.turn else TokenCounts()
    return Spend(1, counts.total_tokens or 0, counts.cost_usd or 0)


def is_estimate(record: Event, owner: Keys) -> bool:
    usage = nip44.decrypt_json(record, owner, Usage)
    return usage is not None and (usage.cost_is_estimate or not usage.delta_reliable)


def records(agent: str, owner: str, since: int) -> Filter:
    return Filter(kinds=[Kind.USAGE], authors=[agent], tags={tags.PERSON: [owner]}, since=since)
