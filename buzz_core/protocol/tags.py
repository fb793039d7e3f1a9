"""Tags that many kinds of event share: channel, people, target and the millisecond stamp."""

import time
import uuid
from collections.abc import Collection

from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.event import Tag
from buzz_core.nostr.keys import is_hex_id

CHANNEL = "h"
PERSON = "p"
TARGET = "e"
EXPECTED_REVISION = "expected-revision"
NO_REVISION = "none"
ACTOR = "actor"
"""On a message that the relay signs: the member on whose account it speaks."""

Order = tuple[int, int, str]

_last_stamp = 0


def next_timestamp() -> Order:
    """Return a sort position after all that this process has stamped."""
    global _last_stamp
    now = time.time_ns() // 1_000_000
    # A clock that was set back is followed, not outrun.
    _last_stamp = _last_stamp + 1 if 0 <= _last_stamp - now < 60_000 else now
    return (*divmod(_last_stamp, 1000), "")


def stamped(kind: int, content: str, *tags: Tag) -> Template:
    """Build an event with an `ms` tag, so quick events keep their order and distinct ids."""
    seconds, milliseconds, _ = next_timestamp()
    return Template(kind, content, (*tags, ("ms", str(milliseconds))), seconds)


def placed_after(event: Event, template: Template) -> Template:
    """Restamp a reply that would not sort after its question, whose clock may be ahead."""
    seconds, milliseconds, _ = order_of(event)
    own = int(next(tag[1] for tag in template.tags if tag[0] == "ms"))
    if (template.created_at or 0, own) > (seconds, milliseconds):
        return template
    return restamped(template, just_after(order_of(event)))


def just_after(moment: Order) -> Order:
    return (*divmod(1000 * moment[0] + moment[1] + 1, 1000), "")


def restamped(template: Template, moment: Order) -> Template:
    kept = (tag for tag in template.tags if tag[:1] != ("ms",))
    return Template(template.kind, template.content, (*kept, ("ms", str(moment[1]))), moment[0])


def in_channel(kind: int, channel: str, content: str = "", *tags: Tag) -> Template:
    return stamped(kind, content, (CHANNEL, channel), *tags)


def order_of(event: Event) -> Order:
    """Sort key for display. An event with no stamp comes last in its second."""
    stamp = event.value("ms") or ""
    valid = stamp.isascii() and stamp.isdigit() and len(stamp) <= 3
    return (event.created_at, int(stamp) if valid else 999, event.id)


def optional(**values: str | None) -> list[Tag]:
    return [(name, value) for name, value in values.items() if value is not None]


def is_channel_id(text: str) -> bool:
    try:
        return str(uuid.UUID(text)) == text
    except ValueError:
        return False


def channel_of(event: Event) -> str | None:
    return event.value(CHANNEL)


def people_of(event: Event) -> list[str]:
    return [key for key in event.values(PERSON) if is_hex_id(key)]


def targets_of(event: Event) -> list[str]:
    return event.values(TARGET)


def sole_value(event: Event, name: str) -> str | None:
    """Return the value of a tag that must appear exactly once."""
    return event.value(name) if len(event.tags_named(name)) == 1 else None


def is_stale_revision(revision: Event, head: Event | None) -> bool:
    expected = revision.value(EXPECTED_REVISION)
    if expected is None:
        return False
    return expected != (head.id if head else NO_REVISION) or not revision.supersedes(head)


def channel_filter(channel: str, kinds: Collection[int], limit: int | None = None) -> Filter:
    return Filter(kinds=kinds, tags={CHANNEL: [channel]}, limit=limit)


def channels_wanted(wanted: Filter) -> Collection[str] | None:
    return wanted.tags.get(CHANNEL)


def people_wanted(wanted: Filter) -> Collection[str] | None:
    return wanted.tags.get(PERSON)


def without_channels(wanted: Filter) -> Filter:
    """Drop the channel test, which applies to where an event is stored and not to its tags."""
    return wanted.without_tag(CHANNEL)
