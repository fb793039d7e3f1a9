"""Record a task in the running demo, from a mention to a landed change, as one animated SVG."""

import asyncio
import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from buzz_tui.context import Options
from buzz_tui.startup.demo import open_demo
from tests.support.window import Window, window_on

FILE = Path(__file__).parents[1] / "screenshots" / "task.svg"
_SIZE = (128, 27)


class Frame(NamedTuple):
    svg: str
    seconds: float


async def record(me: Window) -> list[Frame]:
    frames = []

    async def show(title: str, seconds: float) -> None:
        me.app.title = title
        frames.append(Frame(await me.picture(), seconds))

    await me.sees("not a model", "● Scripted")
    await me.paste("@Scripted add discount codes")
    await show("1. Mention an agent", 2.5)
    await me.press("enter")
    await me.sees("cart.py")
    await show("2. The thread gets its own checkout and sandbox", 2)
    await me.press("ctrl+t")
    await me.sees("1 failed")
    await show("3. ctrl+t shows each step", 2.5)
    await me.sees("Codes now apply before tax.", "✓ checks", "✓ Ready")
    await show("3. ctrl+t shows each step", 3)
    await me.say("/diff")
    await me.sees("discounts.rate")
    await show("4. /diff reviews the change", 4)
    await me.press("L")
    await me.sees("On main")
    await show("5. L lands it", 3)
    await me.press("enter")
    await me.sees("Landed on main")
    await show("6. Your branch has the commit", 4)
    return frames


def animated(frames: list[Frame]) -> str:
    """A viewer that plays no animation shows the last frame, which lies on top."""
    total, start = sum(frame.seconds for frame in frames), 0.0
    rules, groups = [], []
    for number, frame in enumerate(frames):
        shown, hidden = (f"{100 * x / total:.2f}%" for x in (start, start + frame.seconds))
        rules.append(
            f"@keyframes f{number} {{ 0% {{ opacity: 0 }} {shown} {{ opacity: 1 }} "
            f"{hidden}, 100% {{ opacity: 0 }} }}\n"
            f"#f{number} {{ animation: f{number} {total}s step-end infinite }}\n"
        )
        groups.append(f'<g id="f{number}">{frame.svg}</g>\n')
        start += frame.seconds
    (box,) = re.findall(r'viewBox="[^"]*"', frames[0].svg)
    # Some viewers drop the spaces that begin a run of text unless they are told not to.
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" xml:space="preserve" {box}>'
    return f"{opening}\n<style>\n{''.join(rules)}</style>\n{''.join(groups)}</svg>\n"


async def main() -> None:
    async with window_on(open_demo(Options(home=Path()), requests=()), size=_SIZE) as me:
        FILE.write_text(animated(await record(me)), "utf-8")


with tempfile.TemporaryDirectory() as home:
    # So that each path on screen begins with ~.
    os.environ["HOME"] = tempfile.tempdir = home
    os.chdir(home)
    asyncio.run(main())
