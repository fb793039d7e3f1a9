"""All that a frame meets on the relay before the writer."""

from contextlib import suppress

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Keys, Template
from buzz_core.protocol.chat import media, views
from relay.policy import envelope
from relay.refusal import Refusal
from relay.server import frames
from relay.state import Directory

_TAGS = (("h", "room"), ("e", "a" * 64, "", "reply"), ("imeta", "url /media/a.png", "size 1"))
SEEDS = (
    b'["EVENT",' + Template(9, "hi \u00e9", _TAGS).sign(Keys.generate()).to_json() + b"]",
    b'["REQ","a",{"kinds":[9],"#h":["x"],"since":1,"limit":5,"search":"\\u00e9"},{"ids":[]}]',
    b'["COUNT","a",{"top_level":true,"depth_limit":2,"feed_types":["mentions"],"page":1}]',
    b'["CLOSE","a"]',
)


def check(data: bytes) -> None:
    with suppress(InvalidInput, Refusal):
        match frames.parse(data):
            case frames.Publish(event) | frames.Authenticate(event):
                with suppress(InvalidInput, Refusal):
                    envelope.check(event, event.pubkey, event.created_at)
                media.attachments_of(event)
                envelope.check_ephemeral(event, Directory())
            case frames.Subscribe(_, filters) | frames.Count(_, filters):
                for wanted in filters:
                    views.QueryView.of(wanted)
