import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from buzz_core.errors import InvalidInput
from buzz_core.personas import consent
from buzz_core.personas.model import Bundle, Persona
from buzz_core.visible import folded, visible

NAMED = {"TAB": "\t", "LF": "\n", "CR": "\r", "ESC": "\x1b"}


@pytest.mark.parametrize(
    "code",
    [
        *(0x0, 0x7F, 0x85, 0x9D, 0x2028, 0x200B, 0xAD, 0x202E, 0xFEFF, 0xE0041, 0xD800, 0xE000),
        *(0xA0, 0x3000, 0xFE0F, 0xE0100, 0x3164, 0x115F, 0x2800, 0x34F, 0x338),
        *(0x201C, 0x2019, 0x2BC, 0x2013, 0x37E, 0xFF03, 0x1C0, 0x2215, 0x430, 0x27E6, 0x2423),
    ],
    ids=hex,
)
def test_what_the_eye_would_misread_gets_a_mark(code):
    assert visible(f"echo a{chr(code)}# b") == f"echo a⟦U+{code:04X}⟧# b"


def test_ordinary_text_in_any_script_is_left_alone():
    for text in ("git commit -m 'a | b'", "привет мир", "你好。", "café 👍", "हिन्दी", "שלום עולם"):
        assert visible(text) == text
    assert visible("it’s — fine\u200b", is_prose=True) == "it’s — fine⟦U+200B⟧"
    assert visible("echo \u05d0;\u05d1") == "echo ⟦U+05D0⟧;⟦U+05D1⟧"
    assert visible("ls \\ ") == "ls \\␣"


@given(st.text() | st.text("a ⟦⟧CR\r\t␣界\\"), st.integers(10, 30))
def test_what_is_shown_stands_for_one_text_at_any_width(text, width):
    rows = folded(visible(text), width)
    assert all(cell_len(row) <= width and not row.endswith(" ") for row in rows)
    spaced = "".join(rows).replace("␣", " ")
    assert re.sub("⟦(.*?)⟧", lambda x: NAMED.get(x[1]) or chr(int(x[1][2:], 16)), spaced) == text


def listing(script, **files):
    persona = Persona(id="a", name="A", hooks={"on_start": "start.sh"})
    return consent.ConsentListing(
        [persona], Bundle(personas=[persona], files={"start.sh": script, **files})
    )


def test_a_hook_is_listed_whole_and_marked_or_else_refused():
    picture = b"\x89PNG\r\n\x1a\n" + bytes(5000)
    rows = list(
        listing(b"echo a\r# x\xff\n" + b"true\n" * 9000 + b"a" * 80 + b"; last", icon=picture)
    )
    assert "  | echo a⟦CR⟧# x⟦U+DCFF⟧" in rows and "./icon is not text, and has 5 kB" in rows
    assert rows[-1] == "  ↪ aaaaaa; last"
    too_large = listing(b"true\n" * 2_000_000)
    assert too_large  # An agreement that was given earlier is checked without showing it.
    with pytest.raises(InvalidInput, match=r"at most 1\.0 MB can be shown"):
        list(too_large)
