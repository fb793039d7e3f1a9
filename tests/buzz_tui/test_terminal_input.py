"""Whatever a terminal sends, and a terminal that closes."""

import asyncio
import os
import random
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from textual import events
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual._xterm_parser import XTermParser

from buzz_tui.input_parser import InputParser
from tests.journeys.test_terminal import tmux  # noqa: F401
from tests.support.programs import program
from tests.support.terminal import on_terminal
from tests.support.waiting import until

START, END = "\x1b[200~", "\x1b[201~"
TYPED_BREAKS = [
    *("\n", "\r\n", "\x1b\r", "\x1b\n", "\x1bOM", "\x85", "\u2028", "\u2029"),
    *("\x1b[106;5u", "\x1b[106;133u", "\x1b[74;6u", "\x1b[10u", "\x1b[109;5u", "\x1b[8232u"),
    *("\x1b[13;2u", "\x1b[13;3u", "\x1b[13;5u", "\x1b[13;6u", "\x1b[13;2:1u", "\x1b[57414;2u"),
    *("\x1b[27;5;106~", "\x1b[27;2;13~", "\x1b[27;3;13~", "\x1b[27;5;13~"),
]
PASTED_BREAKS = [
    *TYPED_BREAKS[:4],
    *TYPED_BREAKS[5:],
    *("\r", "\v", "\f", "\x1b[13u", "\x1b[27;1;13~", "\r\x1b[106;5u", "\x1b[109;5u\x1b[106;5u"),
]
OUT_OF_RANGE = [
    *("\x1b[9999999u", "\x1b[97;1;99999999999999999999u", "\x1b[1:2;3:4A", "\x1b[48;0;0;0;0t"),
    *("\x1b[<35;5;5M", "\x1b[48;99999;99999;1;1t", "\x1b[" + "9" * 500 + "u", "\x1b[?1;2c", END),
]
CRASHING_APP = """
from buzz_tui.input_parser import InputParser
from buzz_tui.key_order import OrderedKeysApp
from textual.widgets import Static

class Crashing(OrderedKeysApp):
    def compose(self):
        yield Static("ready")

    def on_key(self):
        raise RuntimeError("broken")

    def on_unmount(self):
        self.exit()  # As a signal may, on the way out.

{fault}
app = Crashing()
app.run()
raise SystemExit(app.return_code)
"""


def parsed(*pieces):
    """`None` is a silence."""
    parser, found = InputParser(), []
    for piece in (*pieces, None):
        data = piece.encode() if isinstance(piece, str) else piece
        found += parser.pause() if piece is None else parser.feed(data)
    return names(found)


def names(found):
    return [x.key if isinstance(x, events.Key) else getattr(x, "text", type(x)) for x in found]


@pytest.fixture
def on_a_terminal(home, relay, bo):
    @asynccontextmanager
    async def opening():
        command = (program("buzz-tui"), f"--relay={relay.address}", "--name=Ada")
        async with on_terminal(*command) as terminal:
            await terminal.shows("Ada joined")
            yield terminal

    return opening


async def first_message(bo):
    def texts():
        return [x.message.text for x in bo.general.timeline() if hasattr(x, "message")]

    await until(texts)
    return texts()[0]


async def exit_code(terminal):
    await until(lambda: terminal.process.poll() is not None)
    return terminal.process.returncode


@pytest.mark.parametrize("form", PASTED_BREAKS)
def test_a_pasted_line_break_is_one_line_break_wherever_the_paste_is_cut(form):
    data = f"{START}é{form}two{END}x".encode()
    for cut in range(len(data)):
        silence = [None] if cut >= len(START) else []
        assert parsed(data[:cut], *silence, data[cut:]) == ["é\ntwo", "x"]


def test_a_paste_holds_no_keys_and_no_controls():
    pasted = f"{START}a\x1b[105;5ub\x1b[A\x11\0\x1b{END}"
    assert parsed(pasted) == ["a\tb\ufffd[A\ufffd\ufffd"]


@pytest.mark.parametrize("quit_key", ["\x11", "\x1b[113;5u"])
def test_a_paste_that_never_ends_can_be_left(quit_key):
    assert parsed(f"{START}one", None, "\r", None, quit_key) == ["one\n", "ctrl+q"]


@pytest.mark.parametrize("form", ["\r", "\r\n", "\x1b[13u", "\x1b[13;129u", "\x1b[27;1;13~"])
def test_enter_is_still_enter(form):
    assert parsed(form) == ["enter"]


def test_every_key_that_textual_knows_keeps_its_name():
    for sequence in {*ANSI_SEQUENCES_KEYS, "\x1b", "\x1bx", "\x1b[97;5u"} - {"\x1bOM"}:
        textual = XTermParser()
        found = (*textual.feed(sequence), *textual.feed(""))
        assert parsed(sequence) == names(found), repr(sequence)


def test_a_long_phrase_from_an_input_method_is_typed():
    assert parsed("\x1b[0;;" + ":".join(["30028"] * 9) + "u") == ["界"] * 9


def test_only_what_is_not_utf8_is_read_as_latin():
    assert parsed(b"\xc3", b"\xa9\xe9", None, b"\xe9a") == ["é", "é", "é", "a"]


def test_keys_work_after_any_bytes():
    chance = random.Random(1)
    parts = [x.encode() for x in (*"\x1b[;:<u~MtO09\r", "\x1b[", "48;", "9999999", START)]
    for _ in range(500):
        noise = b"".join(chance.choices([*parts, chance.randbytes(3)], k=30))
        assert parsed(noise, END, None, "a")[-1] == "a", noise


async def test_odd_bytes_do_not_end_the_app(on_a_terminal, bo):
    async with on_a_terminal() as terminal:
        terminal.write("".join(OUT_OF_RANGE))
        os.write(terminal._descriptor, b"caf\xe9\r")
        assert await first_message(bo) == "café"


@pytest.mark.parametrize(
    ("forms", "around"), [(TYPED_BREAKS, "{}"), (PASTED_BREAKS, f"{START}{{}}{END}")]
)
async def test_lines_arrive_in_order_in_one_message(on_a_terminal, bo, forms, around):
    async with on_a_terminal() as terminal:
        lines = "".join(f"n{number}{form}" for number, form in enumerate(forms))
        terminal.write(f"first {around.format(lines)}last\r")
        expected = "".join(f"n{number}\n" for number in range(len(forms)))
        assert await first_message(bo) == f"first {expected}last"


async def test_a_terminal_that_closes_with_no_signal_ends_the_app_and_keeps_the_draft(
    on_a_terminal,
):
    async with on_a_terminal() as terminal:
        terminal.write(f"{START}half a thought{END}")
        await terminal.shows("half a thought")
        # This closes our end, and leaves a descriptor for the clean-up to close.
        asyncio.get_running_loop().remove_reader(terminal._descriptor)
        with Path(os.devnull).open() as nothing:
            os.dup2(nothing.fileno(), terminal._descriptor)
        try:
            assert await exit_code(terminal) == 0
        finally:
            terminal.process.kill()
    async with on_a_terminal() as terminal:
        await terminal.shows("half a thought")


@pytest.mark.parametrize("fault", ["", "InputParser.feed = None"], ids=["handler", "reader"])
async def test_a_crash_never_exits_with_0(fault):
    async with on_terminal(sys.executable, "-c", CRASHING_APP.format(fault=fault)) as terminal:
        await terminal.shows("ready")
        terminal.write("x")
        assert await exit_code(terminal) == 1


async def test_a_paste_through_tmux_keeps_its_lines(tmux, home, relay, bo):  # noqa: F811
    app = (program("buzz-tui"), f"--relay={relay.address}", "--name=Ada")
    await tmux("new-session", "-d", *app, ";", "set", "-s", "extended-keys", "always")
    await tmux.sees("Ada joined")
    await tmux("set-buffer", "one\x1b[106;5utwo\nthree")
    await tmux("paste-buffer", "-p")
    await tmux.keys("C-j", "four", "M-Enter", "five", "C-j", "six", "Enter")
    assert await first_message(bo) == "one\ntwo\nthree\nfour\nfive\nsix"


async def test_a_window_of_a_few_cells_does_not_end_the_app(in_general):
    async with in_general() as ada:
        for size in [*((columns, 24) for columns in range(1, 9)), (1, 1), (80, 1), (80, 24)]:
            await ada.resize(*size)
            await until(lambda size=size: ada.app.screen.size == size and ada.text)
        await ada.sees("Message #general")
