"""Nostr itself: keys, events and filters, with no I/O."""

from buzz_core.nostr.event import Event, Template
from buzz_core.nostr.filter import Filter
from buzz_core.nostr.keys import Keys, parse_public_key, to_npub

__all__ = ["Event", "Filter", "Keys", "Template", "parse_public_key", "to_npub"]
