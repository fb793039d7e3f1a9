"""Our additions to a filter, with which one request can be about many channels.

They add fields to the JSON of the events that come back. Those are the relay's word, and unsigned.
"""

import msgspec

from buzz_core import json_text
from buzz_core.nostr import Filter

WITH_CHANNEL = "with_channel"
"""With `true`, each event says where it is stored. A reaction or a deletion has no tag for that."""
ACCEPTED_AFTER = "accepted_after"
"""An event's id, or empty. It leaves out what the relay had accepted by then, whatever its date."""

PER_REQUEST = 128
"""The most channels that a request may name, on Buzz's relay too."""


class UnsignedFields(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    channel: str = ""
    last_accepted: str = ""
    """On the first event of a first page: what to give as `ACCEPTED_AFTER` next time."""

    @classmethod
    def of(cls, event_json: msgspec.Raw) -> "UnsignedFields":
        return json_text.decode_or_none(bytes(event_json), cls) or cls()

    def added_to(self, event_json: bytes) -> bytes:
        fields = msgspec.json.encode(self)
        return event_json if fields == b"{}" else event_json[:-1] + b"," + fields[1:]


def wants_channel(wanted: Filter) -> bool:
    return wanted.extensions.get(WITH_CHANNEL) is True
