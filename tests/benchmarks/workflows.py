"""What 100 workflows that never fire cost the relay's ingest. The cases take turns on one relay."""

import asyncio
import operator
import statistics
import tempfile
from pathlib import Path

from buzz_core.protocol import workflows
from tests.benchmarks.relay import contenders
from tests.benchmarks.relay.client import connections, event_frame
from tests.benchmarks.relay.race import Workloads
from tests.support.workflows import say, text_of

ROUNDS, MESSAGES = 30, 1000


def words(number):
    return {"filter": f'str_contains(trigger_text, "deploy-{number}")'}


def mixed(number):
    others = ({"on": "webhook"}, {"on": "schedule", "interval": "1d"}, {"on": "reaction_added"})
    return (*others, {"on": "diff_posted"}, words(number))[number % 5]


def authors(number):
    return {"filter": f'trigger_author == "{number:064x}"'}


def length(number):
    return {"filter": f"str_len(trigger_text) > {5000 + number}"}


def either(number):
    starts = f'str_starts_with(trigger_text, "/ship-{number}")'
    return {"filter": f'{starts} || str_contains(trigger_text, "deploy-{number}")'}


CASES = {
    "None": None,
    "All five triggers": mixed,
    "Filters on words": words,
    "Filters on the author": authors,
    "Filters on the length": length,
    "Filters with two alternatives": either,
}


async def measure(address):
    async with connections(address, logs_in=True) as connect:
        load, rooms = Workloads(connect, True), {}
        for name, trigger in CASES.items():
            author = await connect()
            rooms[name] = room = await load.channel(author)
            texts = [text_of(say("hi"), **trigger(n)) for n in range(100) if trigger]
            saves = (workflows.save(room, workflows.new_id(), text) for text in texts)
            await author.publish_all([event_frame(each, author.keys) for each in saves], 1)
        rates, writers = {name: [] for name in CASES}, [await connect() for _ in range(4)]
        for turn in range(ROUNDS):
            for name in list(CASES)[:: -1 if turn % 2 else 1]:
                rates[name].append(await load.ingest(writers, rooms[name], MESSAGES))
    return rates


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with contenders.ours(Path(folder)) as (_, address):
            rates = await measure(address)
    print("| 100 workflows in the busy channel | Ingest/s | Cost |\n|---|---|---|")
    for name, each in rates.items():
        # Round by round, since a shared machine's speed drifts by more than the cost.
        kept = statistics.median(map(operator.truediv, each, rates["None"]))
        print(f"| {name} | {statistics.median(each):,.0f} | {1 - kept:.0%} |")


if __name__ == "__main__":
    asyncio.run(main())
