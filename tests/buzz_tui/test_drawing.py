"""Sending only what has changed leaves on real tmux what Textual's full repaint leaves."""

# ruff: noqa: F811 - the fixture `tmux` is imported.

import random
import re
import shlex
import signal
import sys
from itertools import zip_longest
from pathlib import Path

import psutil
import pytest
from rich.ansi import AnsiDecoder
from rich.color import ColorSystem
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from textual._compositor import LayoutUpdate
from textual.geometry import Size
from textual.strip import Strip

from buzz_core.protocol.chat import messages
from buzz_tui.drawing.backlog import ANSWER, QUESTION
from buzz_tui.drawing.screen_buffer import ScreenBuffer
from tests.benchmarks.text import sentence
from tests.journeys.test_terminal import EDITOR, tmux  # noqa: F401
from tests.support.programs import program
from tests.support.terminal import on_terminal
from tests.support.waiting import until

CONSOLE = Console(color_system="truecolor", force_terminal=True, no_color=False)
SIZE = Size(60, 16)
WORDS = ["a", "word", "another one", " ", " " * 17, "│", "界面", "👍", "e\u0301", "שלום"]
DISPUTED = [
    "❤️",
    "👍🏽",
    "🇸🇪",
    "किताब",
    "\u0301",
    "\u0378",
    "a\u200d",
    "\U0010eeee\u0305\u0305",
]
"""Rich and tmux give some of these different widths.

None is a joined emoji: tmux 3.3 parts one whenever a read ends inside it.
"""
STYLES = [
    "none",
    "red",
    "bold #f2b84b on #15161a",
    "#dcd9d2 on #15161a",
    "italic dim on color(99)",
    "underline on #15161a",
    "reverse green",
    "strike bold",
    "blue link https://example.org/a",
]
MIRRORED_APP = """
import sys
from buzz_tui.drawing_app import DrawingApp
from buzz_tui.main import main

mirror, display = open(sys.argv.pop(1), "w"), DrawingApp._display

def display_twice(app, screen, update):
    display(app, screen, update)
    for y, strip in enumerate(screen._compositor.render_strips() if update else ()):
        print(f"\\x1b[?7l\\x1b[{y + 1}H\\x1b[2K{strip.render(app.console)}", end="", file=mirror)
    mirror.flush()

DrawingApp._display = display_twice
main()
"""
BUSY_APP = """
from textual.widgets import Static
from buzz_tui import drawing_app
from buzz_tui.drawing import backlog

drawing_app.PATIENCE_SECONDS = backlog.PATIENCE_SECONDS = 600

class Busy(drawing_app.DrawingApp):
    def compose(self):
        yield Static("\\n" + "." * 4000)

    def on_key(self, event):
        self.query_one(Static).update(f"typed {event.key}\\n" + event.key[0] * 4000)

Busy().run()
print("read", repr(input()))
"""


async def cells_of(server, window):
    """What can be seen of each character: a plain space shows only its background."""
    rows, decoder = [], AnsiDecoder()
    for line in (await server("capture-pane", "-peN", "-t", window)).split("\n"):
        row = []
        for text, style, _ in decoder.decode_line(line).render(CONSOLE):
            style = style or Style()
            back, fore = (
                x if x and not x.is_default else None for x in (style.bgcolor, style.color)
            )
            marks = [x for x in ("underline", "reverse", "strike", "link") if getattr(style, x)]
            look = (fore, style.bold, style.dim, style.italic, style.link, *marks)
            row += [(x, back, look if x not in " \u0301" or marks else None) for x in text]
        while row[-1:] == [(" ", None, None)]:
            row.pop()
        rows.append(row)
    return rows


async def agree(server, one, other):
    seen = []

    async def is_same():
        seen[:] = [await cells_of(server, one), await cells_of(server, other)]
        return seen[0] == seen[1]

    def difference():
        rows = next(pair for pair in zip_longest(*seen, fillvalue=[]) if pair[0] != pair[1])
        cells = next(pair for pair in zip_longest(*rows) if pair[0] != pair[1])
        return "\n".join([*("".join(cell[0] for cell in row) for row in rows), *map(str, cells)])

    await until(is_same, difference)


async def blank_window(server, name, size):
    """Return the terminal of a window in which nothing runs."""
    shape = ("-x", str(size.width), "-y", str(size.height), "-PF", "#{pane_tty}")
    return Path((await server("new-session", "-ds", name, *shape, "sleep", "600")).strip())


def random_frames(chance, words):
    """Two panes side by side, either of which scrolls up or down, or has a line changed."""

    def line(width):
        picks = zip(chance.choices(words, k=6), chance.choices(STYLES, k=6), strict=True)
        ground = Style.parse("on #15161a")
        strip = Strip(Segment(word, Style.parse(style)) for word, style in picks)
        return strip.crop(0, width - 6).extend_cell_length(width, ground)

    panes = [[line(width) for _ in range(SIZE.height)] for width in (16, 44)]
    while True:
        pane, count = chance.choice(panes), chance.randint(1, 4)
        leaving, entering = (chance.randrange(SIZE.height - count + 1) for _ in range(2))
        del pane[leaving : leaving + count]
        pane[entering:entering] = [line(pane[0].cell_length) for _ in range(count)]
        yield LayoutUpdate(list(zip(*panes, strict=True)), SIZE.region)


def sent(buffer, update):
    buffer.apply(update, SIZE)
    return buffer.take()


@pytest.mark.parametrize(
    ("words", "term"), [(WORDS, "xterm"), (WORDS, "screen"), (WORDS + DISPUTED, "xterm")]
)
async def test_random_changes_leave_what_one_whole_frame_leaves(tmux, monkeypatch, words, term):
    monkeypatch.setenv("TERM", term)
    monkeypatch.delenv("TMUX", raising=False)
    changed, whole = [await blank_window(tmux, x, SIZE) for x in ("changed", "whole")]
    buffer, updates, everything = (
        ScreenBuffer(ColorSystem.TRUECOLOR),
        random_frames(random.Random(1), words),
        "",
    )
    for _ in range(30):
        some = [next(updates) for _ in range(5)]
        everything += (output := "".join(sent(buffer, update) for update in some))
        changed.write_text(f"\x1b[?7l{output}", "utf-8")
        if words is WORDS:
            repaint = some[-1].render_segments(CONSOLE)
        else:  # Textual's own would push the next pane aside.
            repaint = sent(ScreenBuffer(ColorSystem.TRUECOLOR), some[-1])
        whole.write_text(f"\x1bc\x1b[?7l{repaint}", "utf-8")
        await agree(tmux, "changed:", "whole:")
    assert "\n\x1b[r" in everything and "\x1bM\x1b[r" in everything
    assert bool(re.search(r"\x1b\[\d+X", everything)) == (term == "xterm")


def test_a_link_is_closed_after_its_text_and_sent_again_when_only_its_address_changes():
    buffer = ScreenBuffer(ColorSystem.TRUECOLOR)
    for url in ("https://example.org/a", "https://example.org/b"):
        line = Strip([Segment("see "), Segment("this page", Style(link=url)), Segment(" now")])
        output = sent(buffer, LayoutUpdate([[line]], SIZE.region))
        links = re.findall(r"\x1b]8;id=\w+;(.*?)\x1b\\(.*?)\x1b]8;;\x1b\\", output)
        assert [(x, re.sub(r"\x1b\[[\d;]*.", "", text)) for x, text in links] == [
            (url, "this page")
        ]


async def test_a_visit_leaves_what_full_repaints_leave(
    tmux, home, relay, bo, tmp_path, monkeypatch
):
    (tmp_path / "editor.py").write_text(EDITOR)
    monkeypatch.setenv("EDITOR", shlex.join([sys.executable, str(tmp_path / "editor.py")]))
    mirror = await blank_window(tmux, "mirror", Size(120, 30))
    command = (sys.executable, "-c", MIRRORED_APP, str(mirror), f"--relay={relay.address}")
    # tmux would at once continue a pane's own process.
    app = ("sh", "-c", f"unset COLUMNS LINES; {shlex.join(command)} --name=Ada; read _")
    shell = await tmux("new-session", "-ds", "app", "-x120", "-y30", "-PF", "#{pane_pid}", *app)

    async def step(*keys, sees):
        await tmux.keys(*keys)
        await tmux.sees(sees)
        await agree(tmux, "app:", "mirror:")

    await step(sees="Ada joined")
    for n in range(4):
        lines = f"界面 {n} 👍 e\u0301\n\n- **bold** `code`\n- https://example.org/{n}\n\nend {n}"
        await bo.send(bo.general, lines)
        await step(sees=f"end {n}")
    await step("typed 界 x", "Left", "Left", "BSpace", sees="typed  x")
    await step("C-u", "C-k", sees="Type to filter")
    await bo.send(bo.general, "under the overlay")
    await step("Escape", sees="under the overlay")
    await step("PPage", sees="界面 0")
    await tmux.keys("C-x")
    await tmux.sees("the editor has the screen")
    await step("edited", "Enter", sees="│ edited")
    for size in (("-x80", "-y24"), ("-x160", "-y45")):
        for window in ("mirror:", "app:"):
            await tmux("resize-window", "-t", window, *size)
        await step(size[0][1:], sees=size[0][1:])
    (process,) = psutil.Process(int(shell)).children()
    process.send_signal(signal.SIGTSTP)
    await until(lambda: process.status() == psutil.STATUS_STOPPED)
    process.send_signal(signal.SIGCONT)
    await step(sees="│ edited")


async def test_a_message_and_a_key_cost_few_bytes(home, relay, bo):
    chance, costs = random.Random(1), []
    for _ in range(60):
        await bo.client.publish(messages.post(bo.general.id, sentence(chance)))
    command = (program("buzz-tui"), f"--relay={relay.address}", "--name=Ada")
    variables = {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
    async with on_terminal(*command, size=(160, 45), **variables) as terminal:
        await terminal.shows("Ada joined")
        for number in range(5):
            since = len(terminal.output)
            await bo.send(bo.general, f"{sentence(random.Random(number))} number {number}.")
            await terminal.shows(f"number {number}.")
            arrived = len(terminal.output)
            terminal.write("αβγδε"[number])
            await terminal.shows("αβγδε"[number], arrived)
            costs.append((arrived - since, len(terminal.output) - arrived))
    messages_cost, keys_cost = (sorted(each)[2] for each in zip(*costs, strict=True))
    assert messages_cost < 2000 and keys_cost < 200
    assert terminal.output.count(QUESTION.encode()) == 1  # It has never answered.


async def test_a_terminal_that_is_behind_gets_only_the_typed_line_until_it_answers():
    async with on_terminal(sys.executable, "-c", BUSY_APP) as terminal:
        await terminal.shows("." * 100)
        terminal.write(f"{ANSWER}a")
        await terminal.shows("a" * 100)
        await until(lambda: terminal.output.count(QUESTION.encode()) == 2)
        since = len(terminal.output)
        for letter in "bcd":
            terminal.write(letter)
            await terminal.shows(f"typed {letter}", since)
        assert len(terminal.output) - since < 500
        terminal.write(ANSWER)
        await terminal.shows("d" * 100, since)
        assert b"b" * 100 not in terminal.output and b"c" * 100 not in terminal.output

        await until(lambda: terminal.output.count(QUESTION.encode()) == 3)
        terminal.write("\x11")
        await until(lambda: b"\x1b[?2004l" in terminal.output)  # It has begun to leave.
        terminal.write(ANSWER)
        await until(lambda: terminal.echoes)
        terminal.write("next\n")
        await terminal.shows("read 'next'")
