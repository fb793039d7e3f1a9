"""What the app sends to its terminal, and typing over a slow link while messages arrive."""

import asyncio
import random
import statistics
import time
from string import ascii_lowercase

from buzz_core.client.identity import Identity
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Thread
from buzz_tui.drawing.backlog import ANSWER, QUESTION
from tests.benchmarks.client.history import History, final_text
from tests.benchmarks.client.measuring import answer_ms, app, flood, until_calm
from tests.benchmarks.figures import p95
from tests.benchmarks.text import sentence
from tests.support.relay import clients_of
from tests.support.terminal import Terminal

BYTES_A_SECOND = 256_000 / 8
ROUND_TRIP_SECONDS = 0.15
LETTERS = "αβγδεζηθικλμνξοπρστυφχψωабвгдежзийклмнопрстуфхцчшщъыьэюяΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ"
"""No message holds any of them."""
_PACKET_BYTES = 1400


class SlowTerminal(Terminal):
    """Like SSH, the link takes all that is written at once, and delivers it at its own rate."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._free_at = 0

    def write(self, keys):
        asyncio.get_running_loop().call_later(ROUND_TRIP_SECONDS / 2, self._type, keys)

    def receive(self, data):
        loop = asyncio.get_running_loop()
        for start in range(0, len(data), _PACKET_BYTES):
            packet = data[start : start + _PACKET_BYTES]
            self._free_at = max(self._free_at, loop.time()) + len(packet) / BYTES_A_SECOND
            loop.call_at(self._free_at + ROUND_TRIP_SECONDS / 2, self._deliver, packet)

    async def until_delivered(self):
        while (left := self._free_at + 0.5 - asyncio.get_running_loop().time()) > 0:
            await asyncio.sleep(left)

    def _type(self, keys):
        if self.process.poll() is None:
            super().write(keys)

    def _deliver(self, packet):
        start = max(len(self.output) - len(QUESTION) + 1, 0)
        super().receive(packet)
        if questions := self.output.count(QUESTION.encode(), start):
            self.write(ANSWER * questions)


async def type_on(terminal):
    """Type at a person's pace, without waiting for each letter. Return how late each came."""
    chance, presses = random.Random(2), []

    async def press(letter):
        since, pressed = len(terminal.output), time.perf_counter()
        terminal.write(letter)
        return 1000 * (await terminal.receives(letter, since, patience=120) - pressed)

    for letter in LETTERS:
        presses.append(asyncio.create_task(press(letter)))
        await asyncio.sleep(chance.uniform(0.05, 0.12))
    return presses


async def message_bytes(terminal, peers, room):
    await terminal.until_delivered()
    written = len(terminal.output)
    await flood(peers, room, per_second=2, count=20)
    await terminal.until_delivered()
    return (len(terminal.output) - written) / 20


async def measure(home):
    history, row = History(home, 10_000), {}
    # Names that share nothing cost the most to put back beside lines that have scrolled.
    chance = random.Random(4)
    history.names = ["".join(chance.choices(ascii_lowercase, k=11)) for _ in history.names]
    history.write()
    room = history.rooms[0]
    async with clients_of(await history.serve()) as relay, app(home, kind=SlowTerminal) as terminal:
        peers = [await relay.peer(Identity(keys)) for keys in history.others]
        await terminal.shows(final_text(0), patience=600)
        await until_calm(terminal)
        row["Bytes per arriving message"] = await message_bytes(terminal, peers, room)
        for rate in (0, 2, 10, 100):
            await terminal.until_delivered()
            written = len(terminal.output)
            flooding = asyncio.create_task(flood(peers, room, rate or 1, None if rate else 0))
            presses = await type_on(terminal)
            flooding.cancel()
            times = await asyncio.gather(*presses)
            if not rate:
                row["Bytes per keystroke"] = (len(terminal.output) - written) / len(times)
            label = f"Key to paint, {rate} messages a second"
            row[f"{label}, median, ms"] = statistics.median(times)
            row[f"{label}, 95th percentile, ms"] = p95(times)
            await answer_ms(terminal, "\x15", "Message #")
        root = await peers[0].publish(messages.post(room, "long-thread"))
        for peer in peers:
            await peer.publish(messages.post(room, sentence(chance), thread=Thread.under(root.id)))
        await terminal.shows(f"{len(peers)} replies")
        await answer_ms(terminal, "\x1b[A\r", "Reply")
        beside = await message_bytes(terminal, peers, room)
    return row | {"Bytes per arriving message, beside a thread that fills its pane": beside}
