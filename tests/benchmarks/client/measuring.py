"""Start the real command on a terminal, and time its answers to keys."""

import asyncio
import itertools
import random
import statistics
import time

from tests.support.programs import program
from tests.support.terminal import on_terminal

SIZE = (160, 45)


def app(home):
    variables = {"BUZZ_HOME": str(home), "TERM": "xterm-256color", "COLORTERM": "truecolor"}
    return on_terminal(program("buzz-tui"), size=SIZE, **variables)


def p95(values):
    return statistics.quantiles(values, n=20)[-1]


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
