import pytest

from buzz_tui.widgets.markdown import Markdown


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
        ("\x1b[2J &#x202e; `\x9b`", ["\ufffd[2J \ufffd \ufffd"]),
        ("\x1b[31m__init__.py\x1b[0m 2*3*4 *so*", ["__init__.py 2*3*4 so"]),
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
    ],
    ids=["quotes", "emphasis", "lists", "wide"],
)
def test_extreme_text_keeps_its_words_and_its_width(source):
    lines = Markdown(source).lines(40)
    assert "end" in "".join(line.plain for line in lines)
    assert max(line.cell_len for line in lines) <= 40
