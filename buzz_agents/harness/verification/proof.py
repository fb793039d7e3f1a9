"""What verifying a relay's post yields, and what its two kinds of verification share."""

from dataclasses import dataclass, field
from functools import partial

from buzz_core.client.live_client import LiveClient
from buzz_core.nostr import Event, Filter
from buzz_core.nostr.event import Tag
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.chat.messages import Thread, thread_tags

Claim = tuple[object, ...]


@dataclass
class Proof:
    text: str
    tags: list[Tag]
    """With `text`, all that the model is told of the post."""
    earliest: int
    latest: int
    """Between these, by what was signed, the post was due."""
    claims: list[list[Claim]] = field(default_factory=list)
    """What starts only one turn. The post uses up one from each list."""
    why_used: str = "What set it off has had its turn already."
    used_until: int = 0
    """For a claim that must be remembered for longer than a request is."""


def thread_root_of(event: Event) -> list[Tag]:
    """The tag for the thread that the relay has put its post in, if that is no more than an id."""
    thread = Thread.of(event)
    return thread_tags(Thread.under(thread.root)) if thread and is_hex_id(thread.root) else []


async def fetch(client: LiveClient, wanted: Filter) -> list[Event]:
    """Signatures are checked already, but a relay may return events that were not asked for."""
    found = await client.retry(partial(client.http.query, wanted))
    return sorted(filter(wanted.matches, found), key=lambda each: -each.created_at)
