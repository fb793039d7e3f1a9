"""NIP-98: proving a key on one HTTP request."""

import base64
import hashlib
import uuid
from urllib.parse import urlsplit

from buzz_core.errors import InvalidInput
from buzz_core.nostr.address import RelayAddress
from buzz_core.nostr.event import Event, Template
from buzz_core.nostr.keys import Keys

KIND = 27235
MAX_DRIFT_SECONDS = 60


def authorization(keys: Keys, method: str, url: str, body: bytes) -> str:
    """Return an Authorization header. Its nonce keeps twin requests from looking replayed."""
    tags = (
        ("u", url),
        ("method", method),
        ("payload", hashlib.sha256(body).hexdigest()),
        ("nonce", str(uuid.uuid4())),
    )
    return header_for(Template(KIND, tags=tags).sign(keys))


def verify(header: str, method: str, path_and_query: str, now: float) -> tuple[Event, RelayAddress]:
    """Check a header, and return its event and the relay it was meant for. See `check_body`."""
    event = signed_event(header, KIND)
    if abs(event.created_at - now) > MAX_DRIFT_SECONDS:
        raise InvalidInput("your clock and the relay's differ by over a minute")
    url = event.value("u") or ""
    relay = RelayAddress.parse(url)
    parts = urlsplit(url.strip())
    signed_path = parts.path + (f"?{parts.query}" if parts.query else "")
    if signed_path != path_and_query or (event.value("method") or "").upper() != method:
        raise InvalidInput("signed for another URL or method")
    return event, relay


def check_body(login: Event, body: bytes, *, required: bool) -> None:
    signed = login.value("payload")
    if (signed is not None or required) and signed != hashlib.sha256(body).hexdigest():
        raise InvalidInput("not signed for this body")


def header_for(event: Event) -> str:
    return "Nostr " + base64.b64encode(event.to_json()).decode()


def signed_event(header: str, kind: int) -> Event:
    """Read the event in an Authorization header. Blossom also writes it as unpadded base64url."""
    scheme, _, token = header.partition(" ")
    if scheme.lower() != "nostr":
        raise InvalidInput("missing Nostr authorization")
    try:
        event = Event.from_json(base64.urlsafe_b64decode(token + "=="))
    except ValueError:
        raise InvalidInput("invalid base64") from None
    if event.kind != kind or not event.is_authentic():
        raise InvalidInput(f"not a signed event of kind {kind}")
    return event
