"""A new version of a record keeps what other programs have put in the old one."""

from collections.abc import Collection
from typing import Any

import msgspec

from buzz_core import json_text
from buzz_core.nostr import Event, Template

_OF_ONE_VERSION = ("auth", "ms", "client")


def revised(previous: Event | None, new: Template, managed: Collection[str] = ()) -> Template:
    """Keep the tags that `new` has none of, but for the `managed` ones, which it may clear."""
    if previous is None:
        return new.replacing(None)
    dropped = {*managed, *_OF_ONE_VERSION, *(tag[0] for tag in new.tags)}
    kept = (tag for tag in previous.tags if tag and tag[0] not in dropped)
    return new.with_tags(*kept).replacing(previous.created_at)


def merged_json(previous: Event | None, fields: msgspec.Struct) -> str:
    """Return `fields` as JSON, with the previous content's keys that its type does not have."""
    earlier = json_text.decode_or_none(previous.content, dict[str, Any]) if previous else None
    unknown = {x: y for x, y in (earlier or {}).items() if x not in fields.__struct_fields__}
    return json_text.encode(msgspec.to_builtins(fields) | unknown)
