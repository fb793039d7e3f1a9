"""Notes (NIP-01), contacts (NIP-02) and lists (NIP-51). Every member can read them."""

from collections.abc import Sequence

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Filter, Template
from buzz_core.nostr.event import Tag
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.chat.messages import check_size
from buzz_core.protocol.kinds import Kind
from buzz_core.text import one_line

_SETS = (Kind.FOLLOW_SET, Kind.BOOKMARK_SET)
"""A member has any number of these, each named by its `d` tag."""
LIST_KINDS = (Kind.MUTES, Kind.PINS, Kind.RELAYS, Kind.BOOKMARKS, *_SETS)
_MAX_CONTACTS, _MAX_URL_BYTES, _MAX_PETNAME_BYTES = 10_000, 2048, 256


class Contact(msgspec.Struct, frozen=True):
    pubkey: str
    relay_url: str | None = None
    petname: str | None = None

    def tag(self) -> Tag:
        key, url, petname = self.pubkey.lower(), self.relay_url or "", self.petname or ""
        if not is_hex_id(key):
            raise InvalidInput(f"A contact's pubkey is 64 hex digits, not “{one_line(key, 70)}”.")
        if len(url.encode()) > _MAX_URL_BYTES or len(petname.encode()) > _MAX_PETNAME_BYTES:
            raise InvalidInput(
                f"A relay_url has at most {_MAX_URL_BYTES:,} bytes, and a petname "
                f"{_MAX_PETNAME_BYTES}. Shorten those of {key}."
            )
        return (tags.PERSON, key, url, petname)


def note(text: str, reply_to: str | None) -> Template:
    parent = [(tags.TARGET, reply_to, "", "reply")] if reply_to else []
    return tags.stamped(Kind.NOTE, check_size(text, "note"), *parent)


def contacts(listed: Sequence[Contact]) -> Template:
    """Of two entries for one key, the first stays."""
    if len(listed) > _MAX_CONTACTS:
        raise InvalidInput(f"A list has at most {_MAX_CONTACTS:,} contacts. Give fewer.")
    by_key: dict[str, Tag] = {}
    for tag in map(Contact.tag, listed):
        by_key.setdefault(tag[1], tag)
    return Template(Kind.CONTACTS, "", tuple(by_key.values()))


def list_of(kind: int, items: Sequence[Tag], content: str) -> Template:
    if not all(items):
        raise InvalidInput("One of the tags is empty. Give each a name, or leave it out.")
    if kind in _SETS and name_in(items) is None:
        raise InvalidInput(f'A list of kind {kind} needs a name. Add a tag ["d", NAME].')
    return Template(kind, content, tuple(items))


def name_in(items: Sequence[Tag]) -> str | None:
    return next(((*tag, "")[1] for tag in items if tag[:1] == ("d",)), None)


def replaced_by(record: Template, author: str) -> Filter:
    name = name_in(record.tags) if record.kind in _SETS else None
    return written_by(author, record.kind, name)


def written_by(author: str, kind: int, name: str | None = None) -> Filter:
    if name is not None and kind not in _SETS:
        raise InvalidInput(f"A member has one list of kind {kind}. Leave out --d-tag.")
    return Filter(kinds=[kind], authors=[author], tags={} if name is None else {"d": [name]})
