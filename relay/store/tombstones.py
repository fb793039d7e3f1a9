"""What is left of an erased event: enough to place it in a thread and to refuse it again."""

from msgspec.structs import replace

from buzz_core.nostr import Event

_UNSIGNED = "0" * 128
_PLACING_TAGS = ("a", "d", "e", "h", "p")


def tombstone_of(event: Event) -> Event:
    kept = tuple(tag for tag in event.tags if tag and tag[0] in _PLACING_TAGS)
    return replace(event, content="", tags=kept, sig=_UNSIGNED)


def is_tombstone(event: Event) -> bool:
    return event.sig == _UNSIGNED and event == tombstone_of(event)
