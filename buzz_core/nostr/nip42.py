"""NIP-42: proving a key to a relay over its socket."""

from buzz_core.errors import InvalidInput
from buzz_core.nostr.address import RelayAddress
from buzz_core.nostr.event import Event, Template

KIND = 22242
MAX_DRIFT_SECONDS = 60


def answer(challenge: str, relay: RelayAddress, now: int | None = None) -> Template:
    tags = (("relay", relay.websocket), ("challenge", challenge))
    return Template(KIND, tags=tags, created_at=now)


def verify(event: Event, challenge: str, now: float) -> RelayAddress:
    """Check an answer and return the relay that it was meant for."""
    if event.kind != KIND or event.value("challenge") != challenge or not event.is_authentic():
        raise InvalidInput("not a signed answer to this challenge")
    if abs(event.created_at - now) > MAX_DRIFT_SECONDS:
        raise InvalidInput("your clock and the relay's differ by over a minute")
    return RelayAddress.parse(event.value("relay") or "")
