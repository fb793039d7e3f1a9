"""A seeded history: fifty people in a hundred channels. A fifth is replies, a tenth reactions."""

import hashlib
import random
import uuid

from msgspec.structs import replace

from buzz_core.nostr import Event, Filter, Keys
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.messages import Thread
from relay import effects
from relay.effects import content
from relay.folder import DataFolder
from relay.store import Scope, ScopedQuery
from relay.write import event_context
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext
from tests.benchmarks.text import sentence

RARE = "zyzzyva"
PEOPLE = [Keys(hashlib.sha256(bytes([number])).digest()) for number in range(50)]
CHANNELS = [str(uuid.UUID(each.public[:32], version=4)) for each in PEOPLE]
CHANNELS += [str(uuid.UUID(each.public[32:], version=4)) for each in PEOPLE]
START = 1_700_000_000

_EVENTS_PER_COMMIT = 1_000_000


class _Unsigned:
    """Signing would double the time to seed, and no read checks a stored signature."""

    def __init__(self, keys):
        self.public = keys.public

    def sign(self, digest):
        return digest.hex() * 2


_AUTHORS = [*map(_Unsigned, PEOPLE)]


def grow(path, size):
    """Add to the history in this folder until it has so many events. Return how many it has."""
    folder = DataFolder(path)
    keys = folder.keys()
    with folder.store() as store:
        store._writing.execute("PRAGMA cache_size = -1500000")
        while True:
            with store.transaction() as transaction:
                if (stored := transaction.size()) >= size:
                    return stored
                if not stored:
                    _begin(transaction, keys)
                for context in _talk(stored, min(size, stored + _EVENTS_PER_COMMIT)):
                    write = WriteContext(transaction, keys, context.event.pubkey)
                    content.store(context, write, ())
            print(f"Seeded {min(size, stored + _EVENTS_PER_COMMIT):,} events", flush=True)


def thread_in(path):
    """The id of the oldest message, whose fifty replies hold the rare word."""
    first = Filter(kinds=[9], since=START + 1, until=START + 1)
    with DataFolder(path).store() as store, store.snapshot() as snapshot:
        replies = snapshot.query(ScopedQuery(first, Scope(CHANNELS[:1], "")), 1)
    return Thread.of(Event.from_json(replies[0])).root


def _begin(transaction, keys):
    rooms = [Channel(id_, "room").create().sign(PEOPLE[0]) for id_ in CHANNELS]
    root = replace(messages.post(CHANNELS[0], "the thread"), created_at=START).sign(PEOPLE[0])
    reply = messages.post(CHANNELS[0], RARE, thread=Thread.under(root.id))
    replies = [replace(reply, created_at=START + 1).sign(each) for each in PEOPLE]
    for event in (*rooms, root, *replies):
        write = WriteContext(transaction, keys, event.pubkey)
        effects.apply(event_context.gather(event, transaction), write)


def _talk(first, last):
    chance = random.Random(first)

    def dated(template, number):
        return replace(template, created_at=START + 4 * number).sign(chance.choice(_AUTHORS))

    for number in range(first, last, 10):
        # Half of all talk is in the channel that is read.
        channel = chance.choice([CHANNELS[0], chance.choice(CHANNELS)])
        for step in range(7):
            mentions = [chance.choice(PEOPLE).public] * (chance.random() < 0.2)
            post = messages.post(channel, sentence(chance), mentions=mentions)
            yield (root := EventContext(dated(post, number + step), channel))
        thread, target = Thread.under(root.event.id), root.stored_event()
        for step in (7, 8):
            reply = dated(messages.post(channel, sentence(chance), thread=thread), number + step)
            yield EventContext(reply, channel, thread=thread, target=target)
        reaction = dated(reactions.react(root.event.id, "👍"), number + 9)
        yield EventContext(reaction, channel, target=target, slot=f"{root.event.id}:👍")
