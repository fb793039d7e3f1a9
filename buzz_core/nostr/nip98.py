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
GIT_LOGIN_SECONDS = 600
"""Git signs in once, and may then pack for minutes before it sends."""


def authorization(keys: Keys, method: str, url: str, body: bytes, now: int | None = None) -> str:
    """Return an Authorization header. Its nonce keeps twin requests from looking replayed."""
    tags = (
        ("u", url),
        ("method", method),
        ("payload", hashlib.sha256(body).hexdigest()),
        ("nonce", str(uuid.uuid4())),
    )
    return header_for(Template(KIND, tags=tags, created_at=now).sign(keys))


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


def login_for_git(url: str, now: float) -> Template:
    """One login serves all the requests of one git command, so it names the repository's root."""
    expiry = ("expiration", str(int(now) + GIT_LOGIN_SECONDS))
    return Template(KIND, tags=(("u", url), ("method", "GET"), expiry), created_at=int(now))


def verify_for_git(header: str, root: str, now: float) -> tuple[Event, RelayAddress]:
    """A git older than 2.46 can send the login only as the password of Basic authentication."""
    scheme, _, credentials = header.partition(" ")
    if scheme.lower() == "basic":
        try:
            header = f"Nostr {base64.b64decode(credentials).decode().partition(':')[2]}"
        except ValueError:
            raise InvalidInput("invalid base64") from None
    event = signed_event(header, KIND)
    is_long = event.value("expiration") == str(event.created_at + GIT_LOGIN_SECONDS)
    lifetime = GIT_LOGIN_SECONDS if is_long else MAX_DRIFT_SECONDS
    if not -MAX_DRIFT_SECONDS <= now - event.created_at <= lifetime:
        raise InvalidInput("the login is too old, or your clock and the relay's differ")
    url = event.value("u") or ""
    relay = RelayAddress.parse(url)
    if urlsplit(url.strip()).path.rstrip("/") != root:
        raise InvalidInput("signed for another repository")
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
