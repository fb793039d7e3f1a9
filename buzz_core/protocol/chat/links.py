"""Links to a message or a channel, as Buzz's apps write them."""

import re
from typing import NamedTuple, Self
from urllib.parse import parse_qs

from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.chat.messages import Message

_LINK = re.compile(r"buzz://(?:message/?\?([\w=&%-]+)|channel/([0-9a-f-]+)(?:/(\w+))?)", re.I)


class MessageLink(NamedTuple):
    channel: str
    id: str | None = None
    """Without it, the link is to the channel."""

    @classmethod
    def all_in(cls, text: str) -> list[Self]:
        found = []
        for query, channel, id_ in _LINK.findall(text.lower()):
            if query:
                fields = parse_qs(query)
                channel, id_ = (fields.get(name, ["?"])[0] for name in ("channel", "id"))
            if tags.is_channel_id(channel) and (not id_ or is_hex_id(id_)):
                found.append(cls(channel, id_ or None))
        return list(dict.fromkeys(found))


def link_to(message: Message) -> str:
    thread = f"&thread={message.root}" if message.thread else ""
    return f"buzz://message?channel={message.channel}&id={message.id}{thread}"
