"""Estimate a relay's clock, since it accepts only logins that are dated close to it."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime

from buzz_core.nostr.address import RelayAddress

MAX_SECONDS = 900
"""Past this a relay refuses events too. It also bounds how far one can make us postdate a login."""

BACKDATING_SECONDS = MAX_SECONDS + 60
"""What a relay accepts after a moment by its own clock is dated at most this much before it."""

OVERLAP_SECONDS = 2 * MAX_SECONDS
"""Two senders' clocks may be off in opposite ways, so a later event can be dated this far back."""

_NOISE_SECONDS = 2  # An HTTP date has whole seconds, and takes a moment to arrive.

# The one form that a server may send (RFC 9110, 5.6.7). `email.utils` is slow to load.
_DATE = re.compile(r"\w{3}, (\d\d) (\w{3}) (\d{4}) (\d\d):(\d\d):(\d\d) GMT")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")

_ahead_by: dict[RelayAddress, float] = {}


def record_date(relay: RelayAddress, date: str | None) -> None:
    """Read the Date header of an answer that has just arrived."""
    _ahead_by.setdefault(relay, 0)
    if not (found := _DATE.fullmatch(date or "")):
        return
    with suppress(ValueError):
        day, year, hour, minute, second = map(int, found.group(1, 3, 4, 5, 6))
        then = datetime(year, _MONTHS.index(found[2]) + 1, day, hour, minute, second, tzinfo=UTC)
        seconds = then.timestamp() - time.time()
        _ahead_by[relay] = seconds if abs(seconds) > _NOISE_SECONDS else 0


def is_known(relay: RelayAddress) -> bool:
    return relay in _ahead_by


def ahead_by(relay: RelayAddress) -> float:
    return _ahead_by.get(relay, 0)


def correction(relay: RelayAddress) -> float:
    return ahead_by(relay) if abs(ahead_by(relay)) <= MAX_SECONDS else 0


def setting(relay: RelayAddress) -> float:
    """Return a number that changes only when the estimate does, or when our own clock is set."""
    return time.time() + correction(relay) - time.monotonic()


def has_moved(relay: RelayAddress, earlier_setting: float) -> bool:
    return abs(setting(relay) - earlier_setting) > _NOISE_SECONDS


def now(relay: RelayAddress) -> int:
    return int(time.time() + correction(relay))
