"""An answer arrives whole and readable, however a runtime splits, labels, orders or times it."""

import base64
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image

from buzz_agents.harness.acp.transcript import Transcript
from buzz_core.client.api import transfers
from buzz_core.protocol.agents.observer import SessionUpdate, convert_payload
from buzz_core.protocol.chat import long_text
from tests.support.acp_steps import END, calls, says, update
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

TODO = calls("t", kind="other", rawInput={"todos": []})
SHELL = calls("s", kind="execute", rawInput={"command": "ls"})
LONG = "The context is 2% full. " * 5


def answer_of(*steps):
    transcript = Transcript()
    for step in steps:
        transcript.take(convert_payload(step["update"], SessionUpdate))
    return transcript.answer.text


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([says("It is 7."), TODO], "It is 7."),
        ([says("It is 7."), TODO, says("All done.")], "It is 7.\n\nAll done."),
        ([says("It is 7."), calls("u", name="TodoWrite"), says("Done.")], "It is 7.\n\nDone."),
        ([says("It is 7."), SHELL, says(" \n")], "It is 7."),
        ([says("Let me look."), SHELL, says("It is 7.")], "It is 7."),
        ([says("a\0b")], "a\ufffdb"),
        ([says("<thi"), says("nk>6? No.</th"), says("ink>\n\nIt is 7.")], "It is 7."),
        ([says("6? No.</think>It is 7.")], "It is 7."),
        ([says("It is 7."), SHELL, says("<think>Nothing to add.</think>")], "It is 7."),
        ([says("It is\n<thinking>Or is it?</thinking>7.")], "It is\n7."),
        ([says("<think>\nCut off in the midd")], ""),
        *(
            ([says(text)], text)
            for text in (
                "It fails since Qwen emits </think> with no opener.",
                'It looks for "</think>" too early.',
                "Two notes:\n<think> tags are optional.\nThe rest works.",
                "<think> tags are optional.",
                "~~~\n<think>a</think>\n~~~",
            )
        ),
        ([says(x, messageId=x) for x in ("Use ", "http.", "Client", "!")], "Use http.Client!"),
        ([says("Use `<think>` and `</think>`.")], "Use `<think>` and `</think>`."),
        ([says("```\n<think>a</think>\n```")], "```\n<think>a</think>\n```"),
        (
            [says("It "), update("agent_thought_chunk", content={"text": "hm"}), says("is.")],
            "It is.",
        ),
        ([says("\ud83d"), says("\ude00")], "😀"),
        ([says("It i", messageId="1"), says("s 7.", messageId="2")], "It is 7."),
        ([says("First.", messageId="1"), says("Second.", messageId="2")], "First.\n\nSecond."),
        (
            [says("One ", messageId="1"), says("Two.", messageId="2"), says("a.", messageId="1")],
            "One a.\n\nTwo.",
        ),
        ([says(LONG, messageId="1"), says(LONG, messageId="2")], LONG.strip()),
        ([update("agent_message_chunk", content=[{"text": "a"}, {"text": "b"}])], "ab"),
        ([update("agent_message_chunk", content={"resource": {"text": "a"}})], "a"),
    ],
)
def test_chunks_make_one_answer(steps, expected):
    assert answer_of(*steps) == expected


def test_an_answer_past_the_limit_says_that_it_was_cut():
    text = answer_of(says("Let me look."), SHELL, *[says("x" * 400_000)] * 4)
    assert text.startswith("x" * 1_000_000 + "\n\n(Cut short")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["", "```py", "````", "~~~"]),
            st.sampled_from(["word é😀 ", "x = 1\n", "line\n\n"]),
            st.integers(1, 900),
        ),
        min_size=1,
        max_size=6,
    )
)
def test_a_long_text_is_split_between_words_with_its_code_still_code(blocks):
    text = "".join(
        f"{fence}\n{piece * count}\n{fence.rstrip('py')}\n\n" for fence, piece, count in blocks
    )
    parts = long_text.split(text, 4000)

    def words(markdown):
        tokens = MarkdownIt().parse(markdown)
        return [(x.type, x.info, word) for x in tokens for word in x.content.split()]

    assert all(len(part.encode()) <= 4000 for part in parts)
    assert [word for part in parts for word in words(part)] == words(text)


async def test_a_large_code_block_and_a_nul_reach_the_thread(scout):
    code = "".join(f"value_{n} = compute({n})\n" for n in range(3000))
    question = await scout.play(says(f"A\0B\n```python\n{code}```"), TODO, END)
    first, second = await scout.answer_to(question)
    assert first.startswith("A\ufffdB\n```python\n") and first.endswith(")\n```")
    assert first.partition("python\n")[2][:-3] + second.partition("python\n")[2][:-3] == code


@pytest.mark.parametrize("early", ["", "It is"])
async def test_chunks_that_come_after_the_end_of_the_turn_count(scout, early):
    question = await scout.play(says(early), END, says("It is 7.".removeprefix(early)))
    assert await scout.answer_to(question) == ["It is 7."]


async def test_no_chunk_is_lost_while_the_turn_is_being_closed(scout):
    question = await scout.play(END, {"repeat": 3000, "steps": [says("# ")]})
    assert " ".join(await scout.answer_to(question)).split() == [*map(str, range(3000))]


async def test_an_answer_that_is_only_a_picture_is_attached(scout):
    png = io.BytesIO()
    Image.new("RGB", (8, 8), "red").save(png, "PNG")
    data = base64.b64encode(png.getvalue()).decode()
    picture = {"type": "image", "mimeType": "image/png", "data": data}
    question = await scout.play(update("agent_message_chunk", content=picture), END)
    await scout.answer_to(question)
    ((file,),) = [each.files for each in scout.said(question)]
    assert await transfers.preview(scout.owner.client.http, file) == png.getvalue()


async def test_a_late_closing_text_does_not_follow_an_answer_that_was_posted(scout):
    question = await scout.play({"wait": "posted"}, END, says("I have posted it."), {"wait": "go"})
    await until(lambda: scout.prompts)
    await scout.post_as_agent("It is 7.", question)
    (scout.folder / "posted").touch()
    await scout.wait_until_idle()
    (scout.folder / "go").touch()
    await scout.answer_to(await scout.ask("another thread waits for that work to end"))
    assert [each.text for each in scout.said(question)] == ["It is 7."]
