"""How far someone has read, and what they marked unread, shared between their machines (NIP-RS).

A record maps keys to numbers that only grow, so records merge by taking the largest of each.
"""

import zlib
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from buzz_core.nostr import Event, Filter, Keys, Template, nip44
from buzz_core.protocol.kinds import Kind

MESSAGE, THREAD = "msg:", "thread:"
START = "unread-from:"
"""Our addition: where a channel's mark as unread begins. Other clients pass over it."""
MAX_NUMBER = 2**32 - 1

_LABEL = "read-state"
_OVERRIDE_PREFIXES = ("ov_s:", "ov_c:", "ov_b:")
_MAX_BYTES = 50_000  # Within NIP-44's 65,535.
_BYTES_BESIDE_A_KEY = 14
_MAX_KEYS = 10_000
_SLOT_PREFIX = 24  # The digits of an installation's id that all of its slots share.


class Override(NamedTuple):
    """A mark as unread. It holds until it is cleared, or the channel is read further."""

    sets: int = 0
    clears: int = 0
    baseline: int = 0
    """How far the channel had been read when it was set."""

    @property
    def highest(self) -> int:
        return max(self.sets, self.clears)

    def holds(self, read_up_to: int) -> bool:
        return self.sets > self.clears and read_up_to <= self.baseline

    def as_shared(self, channel: str, read_up_to: int) -> dict[str, int]:
        """One that has ended leaves its count for good, so that an old record cannot revive it."""
        keys = override_keys(channel)
        if self.holds(read_up_to):
            return dict(zip(keys, self, strict=True))
        return {keys[1]: self.highest} if self.highest else {}


class _Marks(msgspec.Struct):
    v: int
    client_id: str
    contexts: dict[str, object]


def override_keys(channel: str) -> list[str]:
    """In the order of `Override`'s fields."""
    return [prefix + channel for prefix in _OVERRIDE_PREFIXES]


def is_override(key: str) -> bool:
    return key.startswith(_OVERRIDE_PREFIXES)


def start_key(channel: str, sets: int) -> str:
    """Each mark has its own key, since the next may begin earlier."""
    return f"{START}{channel}:{sets}"


def subject_of(key: str) -> str:
    """Return the channel, thread or message that a key is about."""
    return key.split(":")[1] if ":" in key else key


def in_records(kept: Mapping[str, int], optional: Mapping[str, int]) -> list[dict[str, int]]:
    """The first has `kept`, as NIP-RS asks. The others have the channels that it has no room for.

    Those are spread by their ids, so that reading one channel changes few records.
    """
    first = _fitted(kept, optional)
    rest = [key for key in optional if not (key in first or key.startswith(MESSAGE))]
    count = 2 ** (2 * sum(map(_size_of, rest)) // _MAX_BYTES).bit_length() if rest else 0
    others: list[dict[str, int]] = [{} for _ in range(count)]
    for key in rest:
        others[zlib.crc32(key.encode()) % count][key] = optional[key]
    return [first, *(_fitted({}, each) for each in others)]


def _size_of(key: str) -> int:
    return len(key) + _BYTES_BESIDE_A_KEY


def _fitted(kept: Mapping[str, int], optional: Mapping[str, int]) -> dict[str, int]:
    """Add to `kept` what fits in a record: channels before messages, and the newest first."""
    marks = dict(kept)
    size = sum(map(_size_of, kept))
    for key in sorted(optional, key=lambda key: (key.startswith(MESSAGE), -optional[key])):
        size += _size_of(key)
        if size > _MAX_BYTES:
            break
        marks[key] = optional[key]
    return marks


def record(keys: Keys, installation_id: str, marks: Mapping[str, int], number: int = 0) -> Template:
    """`installation_id` is random, so that two machines never overwrite each other."""
    content = nip44.encrypt_json(_Marks(1, installation_id, dict(marks)), keys, keys.public)
    return Template(Kind.APP_DATA, content, (("d", slot(installation_id, number)), ("t", _LABEL)))


def slot(installation_id: str, number: int) -> str:
    return f"{_LABEL}:{int(installation_id, 16) ^ number:032x}"


def parse(event: Event, keys: Keys) -> dict[str, int]:
    """Return the marks that we know the use of. A record that we cannot read holds none."""
    is_mine = event.pubkey == keys.public and event.value("t") == _LABEL
    marks = nip44.decrypt_json(event, keys, _Marks) if is_mine else None
    if marks is None or marks.v != 1 or len(marks.contexts) > _MAX_KEYS:
        return {}
    valid = {k: n for k, n in marks.contexts.items() if type(n) is int and 0 <= n <= MAX_NUMBER}

    def is_usable(key: str) -> bool:
        if not is_override(key):
            return ":" not in key or key.startswith((MESSAGE, THREAD, START))
        # An override counts only whole, or as the count that it left.
        whole = override_keys(key.partition(":")[2])
        given = [each for each in whole if each in marks.contexts]
        return key.count(":") == 1 and given in (whole, whole[1:2]) and valid.keys() >= {*given}

    return {key: number for key, number in valid.items() if is_usable(key)}


def is_from(event: Event, installation_id: str) -> bool:
    return (event.value("d") or "").startswith(f"{_LABEL}:{installation_id[:_SLOT_PREFIX]}")


def of(key: str) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], authors=[key], tags={"t": [_LABEL]})
