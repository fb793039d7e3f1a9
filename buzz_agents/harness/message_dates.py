"""Keep an agent's prompts and messages in a channel in order, even if the clock is set back.

A message answers a request if it is dated after the request's prompt. With the clock alone, an
answer could be missed and given again, or an earlier one could pass for it.
"""

from buzz_core.client.transport.relay_clock import MAX_SECONDS
from buzz_core.nostr import Event, Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import MESSAGE_KINDS
from buzz_core.protocol.tags import Order

_latest: dict[str, Order] = {}


def note(channel: str, moment: Order) -> None:
    """Take account of a moment that was dated elsewhere, as by an earlier run."""
    _latest[channel] = max(moment, _latest.get(channel, moment))


def note_own(channel: str, event: Event) -> None:
    """A notice answers nothing, and may be dated by its asker's clock."""
    if event.kind in MESSAGE_KINDS and not (message := Message.parse(event)).is_notice:
        note(channel, message.order)


def next_in(channel: str) -> Order:
    now = tags.next_timestamp()
    latest = _latest.get(channel)
    is_behind = latest and now[:2] <= latest[:2] < (now[0] + MAX_SECONDS, 0)  # As a relay allows.
    _latest[channel] = moment = tags.just_after(latest) if latest and is_behind else now
    return moment


def dated(template: Template) -> Template:
    """Return anything but a message as it is."""
    channel = next((tag[1] for tag in template.tags if tag[:1] == (tags.CHANNEL,) and tag[1:]), "")
    if template.kind in MESSAGE_KINDS and tags.is_channel_id(channel):
        return tags.restamped(template, next_in(channel))
    return template
