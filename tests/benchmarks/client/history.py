"""A home whose relay and cache hold the same long history."""

import random
import time
from contextlib import closing

from buzz_agents.hosting.own_relay import OwnRelay, own_keys
from buzz_core.client.identity import Identity
from buzz_core.client.storage.cache import Cache, CachedRange
from buzz_core.nostr import Keys
from buzz_core.protocol import tags
from buzz_core.protocol.chat import channels, messages, reactions
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.people import members, profiles, roster
from buzz_tui.storage.window_state import WindowState
from relay import effects, policy
from relay.folder import DataFolder
from relay.write import event_context
from relay.write.write_context import WriteContext
from tests.benchmarks.text import sentence
from tests.support.relay import clients_of, dated

CHANNELS, WITH_UNREAD = 200, 50
CLOSING = "closing-"
_CODE = "```python\ndef check(token):\n    return compare(token, expected)  # constant time\n```"


def final_text(number):
    return f"{CLOSING}{number:03}"


class History:
    """Twenty people. A tenth of messages are replies, and some have marks, code or reactions."""

    def __init__(self, home, size):
        self.home, self.size, self.chance = home, size, random.Random(1)
        self.me, self.others = own_keys(home), [Keys.generate() for _ in range(19)]
        self.folder = DataFolder(home / "workspace")
        self.rooms = [channels.well_known_id("benchmark", str(n)) for n in range(CHANNELS)]
        self.names = [f"room-{number:03}" for number in range(CHANNELS)]

    def write(self):
        everyone = [self.me, *self.others]
        self._to_relay(profiles.describe(f"Member {n}").sign(x) for n, x in enumerate(everyone))
        path = self.home / "relays" / f"own-{self.me.public[:16]}" / "cache.db"
        with closing(Cache(path, self.me.public)) as cache:
            for number, room in enumerate(self.rooms):
                joins = [members.add(room, each.public) for each in self.others]
                setup = [Channel(room, self.names[number]).create(), *joins]
                self._to_relay(each.sign(self.me) for each in setup)
                events = list(self._talk(room, number))
                self._to_relay(events)
                first, last = events[0], events[-1]
                cache.save_events(
                    room, events, CachedRange(first.created_at, first.id, True, last.created_at)
                )
                is_unread = 0 < number <= WITH_UNREAD
                read_to = tags.order_of(events[-5]) if is_unread else (last.created_at + 1, 0, "")
                cache.save_read_marks({room: read_to})
        memory = WindowState(self.home, None)
        memory.last_channel = self.rooms[0]
        memory.save()

    async def serve(self):
        """Start the relay, with everyone on its roster, and return its address."""
        address = OwnRelay(self.me.public, self.home).start()
        async with clients_of(address) as relay:
            owner = await relay.peer(Identity(self.me))
            for member in self.others:
                await owner.publish(roster.add(member.public))
        return address

    def _talk(self, room, number):
        chance, count, root = self.chance, self.size // CHANNELS, None
        start = int(time.time()) - 600 * count
        for position in range(count):
            author, text, roll = (
                chance.choice([self.me, *self.others]),
                sentence(chance),
                chance.random(),
            )
            text += " **soon**, in `main.py`" * (roll < 0.2) + f"\n{_CODE}" * (roll > 0.95)
            thread = Thread.under(root.id) if root and position % 10 == 3 else None
            if position == count - 1:
                author, text = self.others[0], final_text(number)
            at = start + 600 * position
            event = dated(messages.post(room, text, thread=thread), at).sign(author)
            root = root if thread else event
            yield event
            if position % 10 == 5:
                yield dated(reactions.react(event.id, "👍"), at).sign(chance.choice(self.others))

    def _to_relay(self, events):
        """The relay's own policy and effects, less the check that an event is dated now."""
        keys = self.folder.keys()
        with self.folder.store() as store, store.transaction() as transaction:
            for event in events:
                known = event_context.gather(event, transaction)
                policy.check(known)
                effects.apply(known, WriteContext(transaction, keys, event.pubkey))
