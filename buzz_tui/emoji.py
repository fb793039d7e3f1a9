"""Emoji by name."""

from functools import cache

COMMON = ("thumbsup", "white_check_mark", "eyes", "tada", "heart", "smile", "rocket", "thinking")


@cache
def by_name() -> dict[str, str]:
    """Return each emoji under its shortcode, the common ones first."""
    import emoji  # Late: reading its table would slow every start.

    found = {
        name.strip(":").lower(): glyph
        for glyph, data in emoji.EMOJI_DATA.items()
        # Terminals disagree on the width of joined emoji, which would bend a list's border.
        if data["status"] == emoji.STATUS["fully_qualified"] and (len(glyph) == 1 or glyph == "❤️")
        for name in (*data.get("alias", ()), data["en"])
    }
    return {name: found[name] for name in COMMON} | found


def matching(typed: str) -> list[tuple[str, str]]:
    """Return the names that hold a text, with their emoji. Those that start with it come first."""
    names = [name for name in by_name() if typed.lower() in name]
    names.sort(key=lambda name: not name.startswith(typed.lower()))
    first_names = {by_name()[name]: name for name in reversed(names)}
    return [(name, by_name()[name]) for name in names if first_names[by_name()[name]] == name]
