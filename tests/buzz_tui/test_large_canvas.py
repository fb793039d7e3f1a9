"""Any canvas that a relay holds can be saved again."""

import pytest

from buzz_core.client import canvases
from buzz_core.nostr import Template
from buzz_core.protocol.chat import canvas
from buzz_core.protocol.kinds import Kind
from tests.support.waiting import until

LIMIT = 256 * 1024


def text_of(size, line):
    return (line * size)[:size]


async def save_elsewhere(bo, text):
    """As a client with no limit of its own does."""
    await bo.client.publish(Template(Kind.CANVAS, text, (("h", bo.general.id),)))
    await until(lambda: bo.general.canvas)


async def test_it_saves_up_to_the_relays_limit_and_past_it_keeps_the_draft(in_general, bo):
    text = text_of(LIMIT - 1, "plan " * 200 + "\n")
    await save_elsewhere(bo, text)
    async with in_general() as ada:
        await ada.press("ctrl+o")
        await ada.sees("plan plan")
        await ada.press("e", "X", "Y", "ctrl+s")
        await ada.sees("262,145 bytes; the limit is 262,144")
    async with in_general() as ada:
        await ada.press("ctrl+o")
        await ada.sees("resume your draft")
        await ada.press("e", "backspace", "ctrl+s")
        await until(lambda: bo.general.canvas.text == f"{text}X")


@pytest.mark.parametrize("line", ["plan\n", '"\n'], ids=["plain", "twice-as-long-in-json"])
async def test_the_largest_is_published_over_http_too(bo, line):
    await bo.client.http.publish(canvas.save(bo.general.id, text_of(LIMIT, line), None))
    await until(lambda: bo.general.canvas)
    await canvases.save(bo, bo.general, text_of(LIMIT - 1, line), bo.general.canvas.revision)
    assert (await bo.client.queries.canvas(bo.general.id)).text == text_of(LIMIT - 1, line)


async def test_the_history_is_whole_when_it_is_larger_than_one_answer(bo):
    for number in range(20):
        base = bo.general.canvas and bo.general.canvas.revision
        await bo.save_canvas(bo.general, text_of(LIMIT, f"{number}."), base)
    found = await canvases.revisions(bo, bo.general)
    assert [int(each.text.partition(".")[0]) for each in found] == [*range(19, -1, -1)]
