"""Encrypt one event to several readers: with a new key, which a tag gives to each by NIP-44."""

import secrets
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeVar

from buzz_core import json_text
from buzz_core.errors import BuzzError
from buzz_core.nostr import Event, Keys, Template, nip44
from buzz_core.nostr.event import Tag
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind

T = TypeVar("T")

MAX_READERS = 50
MAX_BYTES = 32_768
"""A value whose JSON is no longer fits a frame of 64 KiB, with `MAX_READERS`."""
_KEY = "key"

_conversation_key = lru_cache(maxsize=256)(nip44.conversation_key)


def encrypt(value: object, author: Keys, readers: Iterable[str], *fields: Tag) -> Template:
    """The author can read it too. Readers past `MAX_READERS` are left out."""
    key = secrets.token_bytes(32)
    listed = list(dict.fromkeys(readers))[:MAX_READERS]
    named = ((tags.PERSON, each) for each in listed)
    keys = ((_KEY, x, nip44.encrypt(key.hex(), _conversation_key(author, x))) for x in listed)
    content = nip44.encrypt(json_text.encode(value), key)
    return Template(Kind.APP_DATA, content, (*fields, *named, *keys))


def decrypt(event: Event, reader: Keys, shape: type[T]) -> T | None:
    is_mine = event.pubkey == reader.public
    given = (x for x in event.tags_named(_KEY) if x[2:] and (is_mine or x[1] == reader.public))
    if (tag := next(given, None)) is None:
        return None
    try:
        key = nip44.decrypt(tag[2], _conversation_key(reader, tag[1] if is_mine else event.pubkey))
        return json_text.decode_or_none(nip44.decrypt(event.content, bytes.fromhex(key)), shape)
    except (BuzzError, ValueError):
        return None
