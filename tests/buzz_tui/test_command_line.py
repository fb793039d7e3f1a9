from pathlib import Path

from rich.console import Console
from rich.text import Text

from buzz_tui import actions
from tests.support.programs import program, run, unused_port
from tests.support.relay import person, running_relay
from tests.support.terminal import on_terminal


async def test_each_bad_start_gives_one_line_with_a_remedy(home, tmp_path):
    async def complaint(*arguments):
        return (await run("buzz-tui", *arguments)).complaint

    assert "Write it like ws://" in await complaint("--relay", "example")
    down = await complaint("--relay", f"ws://127.0.0.1:{unused_port()}")
    assert "connection refused. Check the URL" in down
    async with running_relay(tmp_path / "closed", owner=person().key) as relay:
        assert "Ask its owner for an invite" in await complaint("--relay", relay.address.websocket)
        assert "use ws://" in await complaint("--relay", f"wss://{relay.address.authority}")
    (home / "identity.key").write_text("oops")
    assert "identity.key holds no usable key" in await complaint()
    assert (home / "identity.key").read_text() == "oops"


def test_the_manual_lists_every_action():
    manual = (Path(__file__).parents[2] / "docs" / "keys.md").read_text("utf-8")
    for action in (*actions.ACTIONS, *actions.ON_MESSAGE):
        key = f"`{action.key}`" if action.key else ""
        name = action.usage if action in actions.ACTIONS else action.name
        assert f"| {key} | `{name}` | {action.summary} |" in manual


async def test_plain_text_has_its_colour_from_the_first_frame(relay, home):
    command = (program("buzz-tui"), "--relay", relay.address.websocket, "--name", "Ada")
    async with on_terminal(*command) as terminal:
        await terminal.shows("Needs you")
        before = Text.from_ansi(terminal.output.partition(b"Needs you")[0].decode() + "N")
        style = before.get_style_at_offset(Console(), -1)
        assert (style.color.triplet, style.bgcolor.triplet) == ((220, 217, 210), (28, 30, 36))
