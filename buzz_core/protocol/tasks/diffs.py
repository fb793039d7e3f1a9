"""A task's diff, originals or logs, compressed and in parts. The key is in the task's record."""

import base64
import hashlib
import secrets
import zlib
from collections.abc import Iterable
from typing import Annotated

import msgspec

from buzz_core.batches import batched
from buzz_core.errors import BuzzError
from buzz_core.nostr import Event, Filter, Template, nip44
from buzz_core.nostr.event import HexId
from buzz_core.protocol.kinds import Kind

LABEL = "buzz-tui:task-diff"
MAX_BYTES = 32 * 2**20
MAX_PARTS = 100
"""So about 3 MB once it is compressed."""

_PART_BYTES = 30_000  # After two rounds of base64, it then fits any relay's frame.


class StoredDiff(msgspec.Struct, frozen=True):
    sha256: HexId
    key: HexId
    parts: Annotated[int, msgspec.Meta(ge=1, le=MAX_PARTS)]


def originals_of(checkout: str) -> str:
    """The diff's own name is the checkout's id."""
    return f"{checkout}-originals"


def logs_of(checkout: str) -> str:
    return f"{checkout}-logs"


def encrypt(name: str, diff: bytes) -> tuple[StoredDiff, list[Template]] | None:
    """Return `None` if it is too large. The parts replace the last ones of that name."""
    if len(diff) > MAX_BYTES or len(data := zlib.compress(diff)) > MAX_PARTS * _PART_BYTES:
        return None
    key = secrets.token_bytes(32)
    parts = []
    for number, part in enumerate(batched(data, _PART_BYTES)):
        content = nip44.encrypt(base64.b64encode(part).decode(), key)
        parts.append(Template(Kind.APP_DATA, content, (("d", slot(name, number)), ("t", LABEL))))
    return StoredDiff(hashlib.sha256(diff).hexdigest(), key.hex(), len(parts)), parts


def decrypt(name: str, stored: StoredDiff, events: Iterable[Event]) -> bytes | None:
    """Return `None` unless it is whole. A newer diff may be replacing it."""
    contents = {event.value("d"): event.content for event in events}
    key = bytes.fromhex(stored.key)
    try:
        texts = [nip44.decrypt(contents[slot(name, x)], key) for x in range(stored.parts)]
        diff = zlib.decompressobj().decompress(b"".join(map(base64.b64decode, texts)), MAX_BYTES)
    except (KeyError, BuzzError, ValueError, zlib.error):
        return None
    return diff if hashlib.sha256(diff).hexdigest() == stored.sha256 else None


def parts_of(agent: str, name: str, stored: StoredDiff) -> Filter:
    slots = [slot(name, number) for number in range(stored.parts)]
    return Filter(kinds=[Kind.APP_DATA], authors=[agent], tags={"d": slots})


def slot(name: str, number: int) -> str:
    return f"{LABEL}:{name}:{number}"
