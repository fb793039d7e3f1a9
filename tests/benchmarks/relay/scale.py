"""Reads against a history of 100,000 events, and again after it has grown to 1,000,000."""

import json
import random
import tempfile
import time
from pathlib import Path

import aiohttp
from msgspec.structs import replace

from buzz_core.nostr import Filter, Keys, nip98
from buzz_core.protocol.chat import channels, messages, reactions
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.messages import Thread
from relay import effects, policy
from relay.folder import DataFolder
from relay.write import event_context
from relay.write.write_context import WriteContext
from tests.benchmarks.relay.client import median_ms
from tests.benchmarks.text import COMMON, sentence
from tests.support.programs import relay_process

SIZES = (100_000, 1_000_000)
RARE = "zyzzyva"


class History:
    """Fifty people in a hundred channels. A fifth of events are replies, and a tenth reactions."""

    def __init__(self, folder):
        self.folder, self.chance = DataFolder(folder), random.Random(1)
        self.people = [Keys.generate() for _ in range(50)]
        self.channels = [channels.new_id() for _ in range(100)]
        self.clock, self.size = int(time.time()) - 10 * SIZES[-1], 0
        self.write(Channel(id_, "room").create().sign(self.people[0]) for id_ in self.channels)
        root = self.signed(messages.post(self.channels[0], "the thread to read"))
        self.thread = root.id
        replies = (
            messages.post(self.channels[0], RARE, thread=Thread.under(root.id)) for _ in range(50)
        )
        self.write([root, *map(self.signed, replies)])

    def signed(self, template):
        self.clock, self.size = self.clock + self.chance.randrange(10), self.size + 1
        return replace(template, created_at=self.clock).sign(self.chance.choice(self.people))

    def events(self, until_size):
        while self.size < until_size:
            # Half of all talk is in the channel that is read.
            channel = self.chance.choice([self.channels[0], self.chance.choice(self.channels)])
            for _ in range(7):
                mentions = [self.chance.choice(self.people).public] * (self.chance.random() < 0.2)
                yield (
                    root := self.signed(
                        messages.post(channel, sentence(self.chance), mentions=mentions)
                    )
                )
            for _ in range(2):
                yield self.signed(
                    messages.post(channel, sentence(self.chance), thread=Thread.under(root.id))
                )
            yield self.signed(reactions.react(root.id, "👍"))

    def write(self, events):
        """The relay's own policy and effects, less the check that an event is dated now."""
        keys = self.folder.keys()
        with self.folder.store() as store, store.transaction() as transaction:
            for event in events:
                known = event_context.gather(event, transaction)
                policy.check(known)
                effects.apply(known, WriteContext(transaction, keys, event.pubkey))

    def reads(self):
        here, me = {"h": self.channels[:1]}, {"p": [self.people[1].public]}
        window = {"top_level": True, "include_aux": True, "include_summaries": True}
        return {
            "Channel page": Filter(kinds=[9, 40002, 40008, 40099], tags=here, limit=50),
            "Window with summaries": Filter(kinds=[9], tags=here, extensions=window),
            "Thread": Filter(kinds=[9], tags={"e": [self.thread]}, extensions={"depth_limit": 9}),
            "Mentions feed": Filter(tags=me, extensions={"feed_types": ["mentions"]}),
            "Search, rare word": Filter(kinds=[9], search=RARE, limit=20),
            "Search, common word": Filter(kinds=[9], search=COMMON, limit=20),
        }

    async def time_reads(self):
        async with (
            relay_process(self.folder.path, "--no-rate-limit") as (_, address),
            aiohttp.ClientSession() as http,
        ):
            url, reads = f"{address.http}/query", self.reads().items()
            return {name: await _time(http, url, self.people[1], wanted) for name, wanted in reads}


async def _time(http, url, keys, wanted):
    """The client's signing and checking are left out, lest they hide the relay's growth."""
    body = json.dumps([wanted.to_wire()]).encode()
    logins = [nip98.authorization(keys, "POST", url, body) for _ in range(101)]

    async def read(number):
        async with http.post(url, data=body, headers={"Authorization": logins[number]}) as response:
            assert (await response.read()).count(b'"sig"') >= 20

    return await median_ms(read, len(logins))


async def report():
    with tempfile.TemporaryDirectory() as folder:
        history, columns = History(Path(folder)), []
        for size in SIZES:
            history.write(history.events(size))
            columns.append(await history.time_reads())
    print("| Read, ms |", " | ".join(f"{size:,} events" for size in SIZES), "|\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{column[name]:.1f}" for column in columns), "|")
