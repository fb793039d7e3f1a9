"""Many events, sent without waiting for each answer."""

import asyncio
import json

from buzz_core.protocol.chat import channels
from buzz_core.protocol.chat.channels import Channel, Visibility
from buzz_core.protocol.people import members

_IN_FLIGHT = 100


async def publish_all(peers, templates):
    """Each peer signs an equal run of them, in order."""
    templates = list(templates)
    share = -(-len(templates) // len(peers))
    runs = (templates[number * share :][:share] for number in range(len(peers)))
    sent = await asyncio.gather(*map(_publish, peers, runs))
    return [event for events in sent for event in events]


async def channels_with(peer, keys, count, first=0):
    """Make private channels, add these keys to each, and return their ids."""
    ids, commands = [channels.new_id() for _ in range(count)], []
    for number, id_ in enumerate(ids, first):
        commands.append(Channel(id_, f"room-{number:05}", visibility=Visibility.PRIVATE).create())
        commands += (members.add(id_, key) for key in keys)
    await publish_all([peer], commands)
    return ids


async def _publish(peer, templates):
    events = [*map(peer.identity.sign, templates)]
    for start in range(0, len(events), _IN_FLIGHT):
        some = events[start : start + _IN_FLIGHT]
        for event in some:
            await peer.send("EVENT", json.loads(event.to_json()))
        for event in some:
            assert (answer := await peer.expect("OK", event.id))[2], answer
    return events
