"""Drawing takes away Markdown's own marks, and nothing else that was typed."""

import random
import re
from collections import Counter

import pytest

from buzz_tui.widgets.text.markdown import Markdown

AS_TYPED = [
    *(r"D:\app\.cache\_tmp", r"D:\_tmp", r"D:\My Files\_tmp", r"\\server\share", r"\\server"),
    *(r"..\_build", r"src\_tmp", r"\d+\.\d+", r"\(x\)", r"\$5", "¯\\_(ツ)_/¯", "make \\\nall"),
    *("&amp; &lt;b&gt; &#65; &copy;", "<b>x</b> <!-- y -->", '[a]: https://a.example "b"'),
    *("<std::vector>", "Ada <ada@a.example>", "handlers[name](event)", "[a]()", "[^1] [x] [a][b]"),
    *("__init__.py", "a.__b.c__", "_a_.py", "2*3*4", "(a)*(b)*(c)", "src/*/lib/*.py", "*.py,*.js"),
    *("**/lib/**", "a~~b~~c", "https://a.example/__b__/*c*/_d_?e&amp;f"),
    *("1. a\n1. b\n7. c", "3) a\n4) b", "007. a", "#", "-", ">= 5"),
]
WORD = re.compile(r"[^\W_]")


def drawn(source, width=60):
    return "\n".join(line.plain.rstrip() for line in Markdown(source).lines(width))


@pytest.mark.parametrize("source", AS_TYPED)
def test_what_only_looks_like_markdown_is_drawn_as_typed(source):
    assert drawn(source) == source


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ('[a](https://b.example "c")', 'a (https://b.example "c")'),
        ("![a](b.png 'c')", "a (b.png 'c')"),
        (r"[a](D:\app\.cache)", r"a (D:\app\.cache)"),
        ("[a](https://\u0430.example)", "a (https://\u0430.example → https://xn--80a.example)"),
        ("<https://a.example/%41>", "https://a.example/%41"),
        ("```ls -la\nb\n```", "ls -la\n b"),
        ("```hello\n```", "hello\n"),
        ("```raw\nab\n```", "raw\n ab"),
        ("x*`y`*z", "x*y*z"),
        ("+ new\n- old", "+ new\n\n- old"),
        (r"\*a\* \_b\_ \[c\] C:\\d `\e`", r"*a* _b_ [c] C:\d \e"),
        ("\\# a\n1\\. b", "# a\n1. b"),
        ("**a**/**b** (*c*), _d_. **/e** **F**s ~~g~~", "a/b (c), d. /e Fs g"),
    ],
)
def test_only_the_marks_go(source, shown):
    assert drawn(source) == shown


@pytest.mark.parametrize(
    ("header", "row", "cells"),
    [
        ("a | b", "`int | None` | last", ["int | None", "last"]),
        ("a | b", r"`int \| None` | c \| d", ["int | None", "c | d"]),
        ("`a | b` | c", "``d | `e` f`` | last", ["d | `e` f", "last"]),
        ("a | b", "one | two | three | four", ["one", "two | three | four"]),
    ],
)
def test_a_table_keeps_every_cell(header, row, cells):
    *_, rule, last = drawn(f"| {header} |\n|---|---|\n| {row} |").split("\n")
    assert "─" in rule and re.split(r"\s{2,}", last) == cells


@pytest.mark.parametrize("seed", range(5))
def test_every_letter_and_digit_is_drawn_within_the_width(seed):
    chance = random.Random(seed)
    starts = [
        "",
        "",
        "# ",
        "> ",
        "> - > 1. ",
        "- ",
        "  ",
        "    ",
        "2. ",
        "9) ",
        "```",
        "| ",
        "[@]: ",
    ]
    marks = [*"*_`[]()!<>|~\\\"' ", "**", " | ", "](", '[@](@ "@")', "&#55;", "&amp;", "<@:@>"]
    tables = ["", "", "|@|@|\n|-|-|\n", "|@" * 9 + "\n" + "|-" * 9 + "\n"]
    words = ["@", "@", "界", "https://@/%41"]
    for _ in range(120):
        lines = (
            chance.choice(starts)
            + "".join(chance.choices(marks + words * 4, k=chance.randrange(9)))
            for _ in range(chance.randrange(1, 6))
        )
        shape = chance.choice(tables) + "\n".join(lines)
        source = re.sub("@", lambda _: f"q{chance.randrange(99)}", shape)
        width = chance.choice([8, 12, 30, 80])
        rows = Markdown(source).lines(width)
        shown = Counter(WORD.findall("".join(row.plain for row in rows)))
        assert not Counter(WORD.findall(source)) - shown, (source, width)
        assert all(row.cell_len <= width for row in rows), (source, width)


@pytest.mark.parametrize("seed", range(3))
def test_technical_text_comes_through_any_block_whole(seed):
    chance = random.Random(seed)
    pieces = [x for x in AS_TYPED[:-6] if "\n" not in x and "`" not in x]
    places = ["see {} now", "# see {}", "> see {}", "- see {}", "|a|b|\n|-|-|\n| `c|d` | e | {} |"]
    for _ in range(60):
        chosen = chance.choices(pieces, k=3)
        source = "\n\n".join(chance.choice(places).format(each) for each in chosen)
        assert all(each in drawn(source, 100) for each in chosen), source


@pytest.mark.parametrize(
    ("around", "url"),
    [
        ("see {}.", "https://a.example/b?c=d#e"),
        ("({})", "https://a.example/b_(c)"),
        ("**{}**, then", "HTTP://a.example"),
        ("_see {}_", "https://a.example/b"),
        ("~~{}~~", "https://a.example/~b"),
        ("- {}", "https://a.example/__init__.py/*b*/c_"),
        ("|a|\n|-|\n|{}|", "https://a.example"),
        ("见{}。好", "https://a.example"),
    ],
)
def test_a_bare_address_looks_like_a_link_and_is_offered(around, url):
    def underlined(markdown):
        lines = markdown.lines(80)
        return [x.plain[y.start : y.end] for x in lines for y in x.spans if y.style.underline]

    markdown = Markdown(around.format(url))
    assert underlined(markdown) == underlined(Markdown(f"<{url}>")) == markdown.links() == [url]


async def test_o_offers_a_bare_address(in_general, bo):
    await bo.send(bo.general, "see https://a.example/_b_/c.")
    async with in_general() as ada:
        await ada.sees("see https://a.example/_b_/c.")
        await ada.click("see https")
        await ada.press("o")
        await ada.sees("Copy https://a.example/_b_/c")
