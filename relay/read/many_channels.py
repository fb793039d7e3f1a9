"""Answer a filter that asks for each event's channel, or for what came after an event."""

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Filter
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.chat.many_channels import ACCEPTED_AFTER, UnsignedFields, wants_channel
from relay.store import Scope, ScopedQuery, Snapshot


def is_asked(wanted: Filter) -> bool:
    return wants_channel(wanted) or ACCEPTED_AFTER in wanted.extensions


def page(wanted: Filter, scope: Scope, limit: int, store: Snapshot) -> list[bytes]:
    if not (limit and scope.channels):
        return []
    if len(tags.channels_wanted(wanted) or ()) != 1:
        raise InvalidInput("with_channel and accepted_after need one #h channel, or limit 0")
    after = wanted.extensions.get(ACCEPTED_AFTER, "")
    if after != "" and not (isinstance(after, str) and is_hex_id(after)):
        raise InvalidInput("accepted_after is an event's id, or empty")
    if ACCEPTED_AFTER in wanted.extensions and wanted.since is None:
        raise InvalidInput("accepted_after requires since")
    query = ScopedQuery(tags.without_channels(wanted), scope, accepted_after=after)
    if not (events := store.query(query, limit)):
        return []
    if ACCEPTED_AFTER in wanted.extensions and wanted.until is None:
        events[0] = UnsignedFields(last_accepted=store.last_accepted(query)).added_to(events[0])
    (channel,) = scope.channels
    return [*map(UnsignedFields(channel).added_to, events)] if wants_channel(wanted) else events
