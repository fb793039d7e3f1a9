"""Turn connection failures and a relay's refusals into errors that name a remedy, and retry."""

import asyncio
import os
import re
import ssl
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import TypeVar

from buzz_core import json_text
from buzz_core.client.identity import Identity
from buzz_core.client.signer_link import SignerFailure
from buzz_core.client.transport import relay_clock
from buzz_core.errors import (
    AccessRevoked,
    Banned,
    Busy,
    BuzzError,
    Conflict,
    NotAdmitted,
    ParentMissing,
    Refused,
    Stale,
    TermsNotAccepted,
    TimedOut,
    UnknownKind,
    Unreachable,
)
from buzz_core.local.pins import WrongCertificate
from buzz_core.local.proxy import Proxy, proxy_for
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.people.moderation import TIMED_OUT
from buzz_core.text import one_line

T = TypeVar("T")

_BUSY_WAIT_SECONDS = 10
_LAST_LOCAL_TIME = 253_402_128_000  # Still in the year 9999, in every time zone.
_HAS_METADATA = "media contains metadata"
_REMEDIES = {
    "not a channel member": "Check the channel, or ask one of its members to add you.",
    "p-gated": "That is private to whom it names. Ask only for your own.",
    "actor not authorized": "Ask the channel's owner or an admin.",
    "too far from server time": "Check this machine's clock.",
    "rate-limited": "Wait a moment, and send it again.",
    "database error": "The relay's database is down or its disk is full; tell whoever runs it.",
    "only members can post": "You can only read here. Ask an admin to make you a member.",
    "channel is archived": "Its owner or an admin can unarchive it.",
    "cannot remove the last owner": "Make someone else an owner first, or delete the channel.",
    **dict.fromkeys(
        (_HAS_METADATA, "disallowed content type", "unsupported container", "media codec", "moov"),
        "To send it as it is, put it in a zip archive.",
    ),
}
_BANNED = (
    "This key is banned from the relay. One of the relay's admins did that or, for an agent, "
    "its owner. Ask them."
)
TERMS_REFUSALS = ("join_policy_required", "join_policy_not_accepted")
_BAD_INVITES = {
    "invite_invalid": "is mistyped or was revoked",
    "invite_expired": "has expired",
    "invite_exhausted": "has been used up",
}


class ResponseLost(Unreachable):
    """The request may have been applied, though no answer came."""


class HasMetadata(Refused):
    """The relay stores no picture or video that holds more than is needed to show it."""


class Untrusted(Unreachable):
    """Something answers there, but its certificate does not show it to be the relay."""


def unreachable(relay: RelayAddress, cause: BaseException) -> Unreachable:
    proxy = proxy_for(relay)
    if proxy and isinstance(cause, ssl.SSLCertVerificationError):
        return Untrusted(
            f"The certificate at {relay} is not trusted, so nothing was sent. If the proxy {proxy} "
            f"opens TLS traffic, have it leave this host alone, or add {relay.host} to NO_PROXY. "
            "If not, ask the relay's owner for a new invite link."
        )
    if isinstance(cause, WrongCertificate):
        return Untrusted(
            f"The certificate at {relay} is not the one that its invite link named, so nothing was "
            "sent. Another machine may be answering there. Ask the relay's owner for a new link."
        )
    if isinstance(cause, ssl.SSLCertVerificationError):
        return Untrusted(
            f"The certificate at {relay} is not trusted ({cause.verify_message}), so nothing was "
            "sent. If it is the relay's own, use a whole invite link, which ends in #pin=…"
        )
    if isinstance(cause, ssl.SSLError):
        plain = "forget it in /relays, and use ws://" if relay.pin else "use ws://"
        return Unreachable(
            f"The secure connection to {relay} failed. If the relay has no TLS, {plain}."
        )
    if isinstance(cause, TimeoutError):
        detail = "it did not answer in time"
    elif isinstance(cause, OSError) and cause.errno:
        detail = os.strerror(cause.errno) if cause.errno > 0 else "there is no such host"
    else:
        detail = "the connection was lost"
    if proxy:
        return Unreachable(
            f"Cannot reach the relay at {relay} through the proxy {proxy}: {detail.lower()}. "
            f"{proxy.remedy(relay)}"
        )
    return Unreachable(
        f"Cannot reach the relay at {relay}: {detail.lower()}. "
        "Check the URL and that it is running."
    )


def proxy_refused(relay: RelayAddress, proxy: Proxy, status: int) -> Unreachable:
    if status == 407:
        problem = "refused the user name and password" if proxy.login else "wants a password"
        return Unreachable(
            f"The proxy {proxy} {problem}. "
            f"Set {proxy.variable} to http://USER:PASSWORD@{proxy.address.authority}."
        )
    if status >= 500:
        return Unreachable(
            f"The proxy {proxy} cannot reach the relay at {relay} (HTTP {status}). "
            f"Check the URL and that the relay is running, or add {relay.host} to NO_PROXY."
        )
    return Unreachable(
        f"The proxy {proxy} refused to connect to {relay} (HTTP {status}). Ask whoever runs it "
        f"to allow that host and port {relay.port}, or add {relay.host} to NO_PROXY."
    )


def from_signer(answer: str | bytes) -> BuzzError | None:
    failure = json_text.decode_or_none(answer, SignerFailure)
    return failure.as_error(ResponseLost, Untrusted) if failure else None


def outcome_unknown(relay: RelayAddress) -> ResponseLost:
    return ResponseLost(
        f"The relay at {relay} stopped answering, and this may have arrived. "
        "Once it is back, look before you repeat it."
    )


def not_a_relay(relay: RelayAddress, status: int | None = None) -> Unreachable:
    proxy = None if relay.secure else proxy_for(relay)
    # Without TLS there is no tunnel, and a proxy's own answer comes in place of the relay's.
    if proxy and status and (status in (403, 407) or status >= 500):
        return proxy_refused(relay, proxy, status)
    if status in (502, 503, 504):
        return Unreachable(f"The relay behind {relay} is down or full. Tell whoever runs it.")
    return Unreachable(f"{relay} answers, but not as a Buzz relay. Check the URL and its port.")


def restriction(reason: str) -> Banned | TimedOut | None:
    """Return the error for a reason that says what a moderator did to this key."""
    if reason.startswith("blocked:"):
        return Banned(_BANNED)
    if found := re.fullmatch(rf"restricted: {TIMED_OUT}([0-9]{{1,20}})", reason):
        end = datetime.fromtimestamp(min(int(found[1]), _LAST_LOCAL_TIME)).astimezone()
        return TimedOut(
            f"A moderator has timed you out until {end:%H:%M %Z} on {end.day} {end:%b %Y}. "
            "Until then you can read, but not write."
        )
    return None


def not_admitted(relay: RelayAddress, identity: Identity, reason: str) -> NotAdmitted:
    if restricted := restriction(reason):
        return restricted
    if reason in _BAD_INVITES:
        return NotAdmitted(
            f"That invite {_BAD_INVITES[reason]}. Ask whoever sent it for a new one."
        )
    if reason in TERMS_REFUSALS:
        return TermsNotAccepted(
            "This workspace's terms have changed. Open the invite link again to read them."
        )
    if reason.startswith("error:"):
        return NotAdmitted(
            f"The relay at {relay} could not check our login ({one_line(reason, 300)}). "
            "If that lasts, tell whoever runs it."
        )
    if re.search("not a relay member|relay.membership.required", reason):
        return AccessRevoked(
            f"The relay at {relay} is closed, and you are not a member. "
            f"Ask its owner for an invite link, or to admit your key, {identity.keys.npub}."
        )
    if reason.startswith("restricted:"):  # The login was good, and the request is not allowed.
        return NotAdmitted(str(refused(reason)))
    if abs(seconds := relay_clock.ahead_by(relay)) > relay_clock.MAX_SECONDS:
        side = "behind" if seconds > 0 else "ahead of"
        return NotAdmitted(
            f"This machine's clock is {abs(seconds) / 60:,.0f} minutes {side} the relay's, "
            "so the relay refused our login. Set whichever clock is wrong."
        )
    return NotAdmitted(
        f"The relay at {relay} refused our login ({one_line(reason, 300)}). "
        "Check the URL's spelling and this machine's clock."
    )


def refused(reason: str, *, is_busy: bool = False) -> Refused:
    if restricted := restriction(reason):
        return restricted
    remedy = next((text for cue, text in _REMEDIES.items() if cue in reason), "")
    message = f"The relay refused ({one_line(reason, 300)}). {remedy}".strip()
    if is_busy or reason.startswith(
        ("rate-limited:", "error: database error", "error: the relay is restarting")
    ):
        hint = re.search(r"retry in (\d{1,4})s", reason)
        return Busy(message, int(hint[1]) if hint else 1)
    if reason.startswith("conflict:"):
        return Conflict(message)
    kinds = {
        "too far from server time": Stale,
        "unknown event kind": UnknownKind,
        "reply parent not found": ParentMissing,
        _HAS_METADATA: HasMetadata,
    }
    return next((kind for cue, kind in kinds.items() if cue in reason), Refused)(message)


async def retry_while_busy(
    attempt: Callable[[], Awaitable[T]], seconds: float = _BUSY_WAIT_SECONDS
) -> T:
    """Try again for as long as a busy relay asks us to wait, up to `seconds`."""
    waited = 0.0
    while True:
        try:
            return await attempt()
        except Busy as busy:
            waited += max(busy.retry_seconds, 1)
            if waited > seconds:
                raise
            await asyncio.sleep(max(busy.retry_seconds, 0.1))


async def retry_until_online(
    attempt: Callable[[], Awaitable[T]], online: Callable[[], Awaitable[None]] | None = None
) -> T:
    """Try again for as long as the relay is down or busy. `online` waits until it is back."""
    while True:
        try:
            return await attempt()
        except Busy as busy:
            await asyncio.sleep(max(busy.retry_seconds, 1))
        except Unreachable:
            await asyncio.sleep(0.25 if online else 1)
        if online:
            await online()
