"""The installed command on a real terminal, and in real tmux."""

import asyncio
import base64
import io
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from PIL import Image

from buzz_core.client.api import transfers
from buzz_core.protocol.chat import messages
from buzz_core.protocol.people.members import Role
from tests.support.programs import program
from tests.support.terminal import on_terminal
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

EDITOR = """
import pathlib, sys
print("the editor has the screen", flush=True)
path, words = pathlib.Path(sys.argv[-1]), input()
path.write_text(path.read_text() + f"\\r\\n{words}\\r\\n")
"""


class Tmux:
    def __init__(self, socket):
        self._socket = socket

    async def __call__(self, *arguments):
        command = ("tmux", "-u", "-f", "/dev/null", "-S", self._socket, *arguments)
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        return (await process.communicate())[0].decode()

    async def keys(self, *keys):
        await self("send-keys", *keys)

    async def sees(self, *phrases):
        screens = []

        async def shown():
            screens.append(await self("capture-pane", "-p"))
            return all(phrase in screens[-1] for phrase in phrases)

        await until(shown, lambda: f"{phrases} not on screen:\n{screens[-1]}")


@pytest.fixture
async def tmux(monkeypatch):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        server = Tmux(str(Path(folder, "tmux")))
        yield server
        await server("kill-server")


async def test_a_visit_in_tmux(tmux, home, relay, tmp_path, monkeypatch):
    (tmp_path / "editor.py").write_text(EDITOR)
    monkeypatch.setenv("EDITOR", shlex.join([sys.executable, str(tmp_path / "editor.py"), "-w"]))
    bo = await relay.workspace("Bo")
    general = await bo.client.create_or_join("general")
    await bo.send(general, "on the shared relay")
    app = f"unset COLUMNS LINES; {shlex.quote(program('buzz-tui'))}; echo ended with $?; read _"
    await tmux("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", app)
    await tmux.sees("Welcome")
    await tmux.keys("Ada", "Enter")
    await tmux.sees("No messages yet")

    await tmux("set-buffer", "pasted 界\rsecond line")
    await tmux("paste-buffer", "-p")
    await tmux.sees("│ second line")
    await tmux.keys("C-x")
    await tmux.sees("the editor has the screen")
    await tmux.keys("third line", "Enter")
    await tmux.sees("│ third line", "My workspace")
    await tmux.keys("Enter")
    await tmux.sees("│ Message #general")
    await tmux.keys("Up")
    await tmux.sees("▌  third line")
    await tmux.keys("c")
    await tmux.sees("Copied")
    assert await tmux("show-buffer") == "pasted 界\nsecond line\nthird line"

    await tmux("resize-window", "-x", "160", "-y", "45")
    await tmux.keys("i")
    await tmux.sees("^x editor")
    await tmux.keys(f"/relays {relay.address}", "Enter")
    await tmux.sees("on the shared relay", "Ada joined")
    await tmux.keys("C-q")
    await tmux.sees("ended with 0")


@pytest.mark.parametrize(
    ("method", "tmux_variable", "sequence"),
    [
        ("osc9", "", "\x1b]9;Buzz: Bo in # news: @Ada up; \ufffd]0;x\ufffd\x07"),
        ("osc777", "", "\x1b]777;notify;Bo in # news;@Ada up; \ufffd]0;x\ufffd\x07"),
        ("osc9", "set", "\x1bPtmux;\x1b\x1b]9;Buzz: Bo in # news"),
    ],
)
async def test_a_mention_elsewhere_notifies(home, relay, method, tmux_variable, sequence):
    home.mkdir(mode=0o700)
    (home / "settings.toml").write_text(f"alerts = '{method}'")
    bo = await relay.workspace("Bo")
    general, news = (
        await bo.client.create_or_join("general"),
        await bo.client.create_or_join("news"),
    )
    command = (program("buzz-tui"), f"--relay={relay.address}", "--name=Ada")
    async with on_terminal(*command, TMUX=tmux_variable) as terminal:
        await terminal.shows("Ada joined")
        await until(lambda: len(general.members) == len(bo.state.people.records) == 2)
        await bo.client.add_member(news, bo.state.people.find("Ada"), Role.MEMBER)

        async def notified():
            await bo.send(news, "@Ada up; \x1b]0;x\x07")  # Until she follows the channel.
            return sequence.encode() in terminal.output

        await until(notified)


async def test_a_guest_comes_back_to_the_relay_that_they_joined(home, relay):
    bo = await relay.workspace("Bo")
    await bo.send(await bo.client.create_or_join("general"), "welcome aboard")
    for flags in ((f"--relay={relay.address}", "--name=Ada"), ()):
        async with on_terminal(program("buzz-tui"), *flags) as terminal:
            await terminal.shows("welcome aboard")
    assert not (home / "workspace").exists()


async def test_kitty_gets_the_picture_and_cells_that_name_it(home, relay, tmp_path):
    Image.effect_noise((200, 100), 64).save(tmp_path / "noise.png")
    bo = await relay.workspace("Bo")
    general = await bo.client.create_or_join("general")
    file = await transfers.upload(bo.client.http, tmp_path / "noise.png", lambda _: None)
    await bo.client.publish(messages.post(general.id, file.markdown, files=[file]))
    command = (program("buzz-tui"), f"--relay={relay.address}", "--name=Ada")
    async with on_terminal(*command, TERM="xterm-kitty") as terminal:
        await terminal.shows("\U0010eeee\u0305\u0305")
        output = terminal.output.decode(errors="replace")
    chunks = re.findall(r"\x1b_G([^;]*);([^\x1b]*)\x1b\\", output)
    picture = Image.open(io.BytesIO(base64.b64decode("".join(data for _, data in chunks))))
    red, green, blue = int(re.search(r"i=(\d+)", chunks[0][0])[1]).to_bytes(3)
    assert picture.size == (200, 100) and max(len(data) for _, data in chunks) == 4096
    assert re.search(rf"38;2;{red};{green};{blue}[;\d]*m\U0010eeee", output)
