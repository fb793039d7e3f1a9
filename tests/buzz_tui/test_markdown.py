import random

import pytest

from buzz_tui.screens.room.search import excerpt, strip_markdown
from buzz_tui.theme import palette
from buzz_tui.widgets.text.markdown import Markdown, rule


def drawn(source, width=30):
    return [line.plain.rstrip() for line in Markdown(source).lines(width)]


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("one\ntwo\n\n**three**", ["one", "two", "", "three"]),
        ("# Title\n3. a\n   - b\n4. c", ["Title", "3. a", "   • b", "4. c"]),
        ("> " + "word " * 7, ["▎ word word word word word", "▎ word word"]),
        ("```py\nif x:\n\ty = 1\n```", [" if x:", "     y = 1"]),
        ("[here](https://a.example)", ["here (https://a.example)"]),
        ("<b>[/] [@click=app.quit]x", ["<b>[/] [@click=app.quit]x"]),
        ("\x1b[2J &#x202e; `\x9b`", ["\ufffd[2J &#x202e; \ufffd"]),
        ("\x1b[31m__init__.py\x1b[0m 2*3*4 *so*", ["__init__.py 2*3*4 so"]),
        ("``` \nhi\n```", [" hi"]),
        ("[a]: https://a.example", ["[a]: https://a.example"]),
    ],
)
def test_what_is_drawn(source, lines):
    assert drawn(source) == lines


@pytest.mark.parametrize(
    "source",
    [
        ">" * 5000 + "end",
        "*" * 3000 + "end" + "*" * 3000,
        "- " * 2000 + "end",
        "界" * 20_000 + "end",
        "![a " + "*" * 1000 + "end" + "*" * 1000 + "](u)",
        "![" * 500 + "end" + "](u)" * 500,
    ],
    ids=["quotes", "emphasis", "lists", "wide", "image-emphasis", "images"],
)
def test_extreme_text_keeps_its_words_and_its_width(source):
    lines = Markdown(source).lines(40)
    assert "end" in "".join(line.plain for line in lines)
    assert max(line.cell_len for line in lines) <= 40


@pytest.mark.parametrize(
    "source",
    ["*a* " * 4000, "*a* " * 700, "# a\n" * 4000, "|a" * 250 + "\n" + "|-" * 250 + "\n*a*" * 250],
    ids=["marks", "spans", "lines", "cells"],
)
def test_what_would_take_long_to_lay_out_is_shown_as_typed(source):
    assert "".join(drawn(source)).replace(" ", "") == "".join(source.split())


@pytest.mark.parametrize("seed", range(10))
def test_any_jumble_of_marks_can_be_drawn(seed):
    chance = random.Random(seed)
    parts = [*"*_`[]()!<>#|-~&;:@\\\t\xa0界", "```", "\n", "\n\n", " ", "    ", "1.", "py", "a"]
    for _ in range(150):
        markdown = Markdown("".join(chance.choices(parts, k=chance.randrange(40))))
        assert all(line.cell_len <= 30 for line in markdown.lines(30)), markdown.source
        assert markdown.links() == []


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        (r"**Add \[v2\] \*now\* \`x\`**", "Add [v2] *now* `x`"),
        ("`a\\.b**2` C:\\dir ```sh\nls \\*\n``` now", r"a\.b**2 C:\dir ls \* now"),
        ("whole words " * 6 + "go now", "…words whole words go now"),
    ],
)
def test_a_search_excerpt_has_whole_words_and_no_marks(source, shown):
    assert excerpt(strip_markdown(source), ["now"]).plain == shown


def test_a_rule_is_not_accented_by_the_words_in_its_label():
    assert rule("# news", 30).style == palette().line
    assert rule("Today", 30, is_accented=True).style == palette().accent
