"""Start the real command on a terminal, and time its answers to keys."""

import asyncio
import itertools
import random
import time

from buzz_core.protocol.chat import messages
from tests.benchmarks.figures import cpu_seconds
from tests.benchmarks.text import sentence
from tests.support.programs import program
from tests.support.terminal import Terminal, on_terminal

SIZE = (160, 45)
FULL_COLOUR = {"TERM": "xterm-256color", "COLORTERM": "truecolor"}


def app(home, *flags, kind=Terminal):
    variables = FULL_COLOUR | {"BUZZ_HOME": str(home)}
    return on_terminal(program("buzz-tui"), *flags, size=SIZE, kind=kind, **variables)


async def until_calm(terminal):
    before = None
    while before is None or cpu_seconds(terminal.process.pid) - before > 0.01:
        before = cpu_seconds(terminal.process.pid)
        await asyncio.sleep(2)


async def flood(peers, room, per_second, count=None):
    chance, start = random.Random(3), time.perf_counter()
    for number, peer in itertools.islice(enumerate(itertools.cycle(peers)), count):
        await asyncio.sleep(start + number / per_second - time.perf_counter())
        await peer.publish(messages.post(room, sentence(chance)))


async def answer_ms(terminal, keys, text):
    since, pressed = len(terminal.output), time.perf_counter()
    terminal.write(keys)
    return 1000 * (await terminal.shows(text, since) - pressed)


async def keystrokes(terminal, placeholder="Message #"):
    """Type at a person's pace, in letters that no message holds."""
    chance, times, before = random.Random(2), [], len(terminal.output)
    for letter in itertools.islice(itertools.cycle("αβγδεζηθικλμνξοπρστυφχψω"), 240):
        times.append(await answer_ms(terminal, letter, letter))
        await asyncio.sleep(chance.uniform(0.05, 0.12))
        if letter == "ω":
            await answer_ms(terminal, "\x15", placeholder)
    return times, (len(terminal.output) - before) / len(times)
