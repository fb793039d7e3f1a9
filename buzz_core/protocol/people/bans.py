"""Bans: keys that a relay refuses on every route, whatever else would admit them."""

from buzz_core.nostr import Template
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind


def ban(key: str) -> Template:
    return tags.stamped(Kind.BAN, "", (tags.PERSON, key))


def unban(key: str) -> Template:
    return tags.stamped(Kind.UNBAN, "", (tags.PERSON, key))
