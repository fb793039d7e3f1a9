"""From `buzz-tui --relay URL` to the newest message, with that relay running."""

import shutil
import statistics
import sys

from buzz_core.client.identity import Identity
from buzz_core.protocol.chat import messages
from tests.benchmarks.client.history import History, final_text
from tests.benchmarks.client.measuring import FULL_COLOUR, SIZE, answer_ms, app, until_calm
from tests.support.relay import clients_of
from tests.support.terminal import on_terminal

MESSAGES = 10_000
ROUNDS = 9
BARE_APP = """
from textual.app import App
from textual.widgets import Static
class Bare(App):
    def compose(self):
        yield Static("bare-app")
Bare().run()
"""


async def start_ms(opening, text):
    async with opening as terminal:
        return 1000 * (await terminal.shows(text) - terminal.started_at)


def guest_home(history, name):
    """Another machine of the same person's, which has only the key."""
    (home := history.home / name).mkdir(mode=0o700)
    shutil.copy(history.home / "identity.key", home)
    return home


async def measure(folder):
    history = History(folder, MESSAGES)
    history.write()
    address, home = await history.serve(), guest_home(history, "guest")
    flags, newest = ("--relay", address.websocket), final_text(0)
    async with app(home, *flags, "--channel", "room-000") as terminal:
        await terminal.shows("new messages", patience=600)
        await until_calm(terminal)
        await answer_ms(terminal, "\x1b", newest)  # So that this channel is read, on any machine.
        await until_calm(terminal)
    bare, cached, unseen, first = [], [], [], []
    async with clients_of(address) as relay:
        sender = await relay.peer(Identity(history.others[0]))
        for number in range(ROUNDS):
            opening = on_terminal(sys.executable, "-c", BARE_APP, size=SIZE, **FULL_COLOUR)
            bare.append(await start_ms(opening, "bare-app"))
            cached.append(await start_ms(app(home, *flags), newest))
            await sender.publish(messages.post(history.rooms[0], newest := f"while-away-{number}"))
            unseen.append(await start_ms(app(home, *flags), newest))
            fresh = guest_home(history, f"guest-{number}")
            first.append(await start_ms(app(fresh, *flags, "--channel", "room-000"), newest))
    row = {"Bare Textual app, ms": statistics.median(bare)}
    for name, times in (
        ("The newest message is in the cache", cached),
        ("It was sent while the app was closed", unseen),
        ("The very first start, with no cache", first),
    ):
        row[f"{name}, ms"] = statistics.median(times)
        ratios = (ours / its for ours, its in zip(times, bare, strict=True))
        row[f"{name}, times the bare app"] = statistics.median(ratios)
    return row
