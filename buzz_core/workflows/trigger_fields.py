"""The `trigger.*` values of a run. The relay and an agent's harness must agree on them."""

from collections.abc import Mapping

from buzz_core.nostr import Event
from buzz_core.protocol.chat import reactions
from buzz_core.protocol.kinds import Kind

KINDS = {"message_posted": Kind.MESSAGE, "diff_posted": Kind.DIFF, "reaction_added": Kind.REACTION}


def of_event(event: Event, channel: str) -> dict[str, str]:
    is_reaction = event.kind == Kind.REACTION
    return {
        "text": event.content,
        "emoji": reactions.emoji_of(event) if is_reaction else "",
        "timestamp": str(event.created_at),
        "author": event.pubkey,
        "channel_id": channel,
        "message_id": (reactions.target_of(event) or "") if is_reaction else event.id,
    }


def values(
    fields: Mapping[str, str], by: str, channel: str, message_id: str, started_at: int
) -> dict[str, str]:
    known = {"author": by, "channel_id": channel, "message_id": message_id}
    # A condition spells a dot as _, so a key such as `channel.id` would pose as a known field.
    inputs = {name: x for name, x in fields.items() if name.replace(".", "_") not in known}
    given = {"timestamp": str(started_at), **inputs, **known}
    return {f"trigger.{name}": value for name, value in given.items()}
