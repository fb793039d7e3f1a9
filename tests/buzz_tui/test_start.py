"""What a start does before it shows the newest message."""

import json
import sys

from buzz_core.client.sync.history import HistoryLoader
from buzz_tui import room_screen
from tests.support.programs import program
from tests.support.terminal import on_terminal
from tests.support.waiting import until
from tests.support.window import window

NOT_FOR_THE_FIRST_FRAME = {
    *("buzz_agents.hosting.agents", "buzz_core.client.transport.connection"),
    *("aiohttp", "PIL", "pygments.lexers", "websockets", "yaml"),
}
UP_TO_THE_FIRST_FRAME = """
import json, os, pathlib, sys
from buzz_tui import context
from buzz_tui.drawing.screen_buffer import ScreenBuffer
from buzz_tui.main import main

context._FIRST_FRAME_SECONDS = 600
report, take = pathlib.Path(sys.argv.pop(1)), ScreenBuffer.take

def report_and_end(*arguments):
    if frame := take(*arguments):
        report.write_text(json.dumps([frame, [*sys.modules]]))
        os._exit(0)
    return frame

ScreenBuffer.take = report_and_end
main()
"""


async def test_the_first_frame_has_the_newest_message_and_needs_no_slow_library(
    home, relay, bo, tmp_path
):
    await bo.send(bo.general, "newest-message")
    flag, report = f"--relay={relay.address}", tmp_path / "report.json"
    async with on_terminal(program("buzz-tui"), flag, "--name=Ada") as terminal:
        await terminal.shows("newest-message")
        await terminal.shows("Ada joined")
    async with on_terminal(sys.executable, "-c", UP_TO_THE_FIRST_FRAME, report, flag) as terminal:
        await until(lambda: terminal.process.poll() is not None)
    frame, modules = json.loads(report.read_text())
    assert "newest-message" in frame and "CHANNELS" in frame
    assert "textual.app" in modules
    assert [each for each in modules if each in NOT_FOR_THE_FIRST_FRAME] == []


async def test_with_no_cache_the_channel_on_show_is_fetched_first_and_alone(
    home, relay, bo, monkeypatch
):
    for name in ("alpha", "omega"):
        await bo.send(await bo.client.create_or_join(name), f"said in {name}")
    await bo.send(bo.general, "said in general")
    fetch_older, fetched = HistoryLoader.fetch_older, []

    async def record(loader, *conversations):
        if loader is not bo._history:
            fetched.append({each.channel.name for each in conversations})
        await fetch_older(loader, *conversations)

    monkeypatch.setattr(HistoryLoader, "fetch_older", record)
    monkeypatch.setattr(room_screen, "_ON_SHOW_SECONDS", 600)
    monkeypatch.setenv("BUZZ_PRIVATE_KEY", bo.identity.keys.nsec)
    async with window(home, relay=relay.address.websocket) as again:
        await again.sees("said in general")
        await until(lambda: set().union(*fetched) == {"alpha", "general", "omega"})
    assert fetched[0] == {"general"}
