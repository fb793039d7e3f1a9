import pytest

from buzz_core.protocol.chat.emoji_spelling import as_glyph, key_of

SPELLINGS = [
    ("✅", "✅\ufe0f", "white_check_mark", ":White_Check_Mark:", "check_mark_button", " ✅ "),
    ("👍", "👍🏽", "+1", ":+1:", ":+1::skin-tone-2:", "thumbsup", "thumbs-up"),
    ("👎", "-1", ":thumbsdown:"),
    ("❤️", "❤", "heart", ":red_heart:"),
    (":party_parrot:", "party_parrot", ":Party_Parrot:"),
    ("+",),
    ("-",),
    ("🏽",),
]


@pytest.mark.parametrize("spellings", SPELLINGS)
def test_every_spelling_is_one_emoji(spellings):
    assert {*map(key_of, spellings)} == {key_of(spellings[0])} != {""}


def test_different_emoji_stay_apart():
    assert len({key_of(each[0]) for each in SPELLINGS}) == len(SPELLINGS)


def test_only_a_standard_name_becomes_a_glyph():
    written = ("heart", "👍🏽", ":party_parrot:", "lgtm", "x", ":x:", "looks good")
    assert [*map(as_glyph, written)] == [
        "❤️",
        "👍🏽",
        ":party_parrot:",
        "lgtm",
        "❌",
        "❌",
        "looks good",
    ]
