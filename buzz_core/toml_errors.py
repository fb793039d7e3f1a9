"""Explain a TOML error. The parser does not name the characters that pasting brings in."""

import re

_PASTED = {
    "\xa0": "a no-break space. Type a plain one",
    "“”‘’": "a curly quote. Type a straight one",
    "`": "a ` outside quotes. Take it out",
}


def explained(error: Exception, text: str) -> str:
    if place := re.search(r"at line (\d+), column (\d+)", str(error)):
        line = "".join(text.split("\n")[int(place[1]) - 1 :][:1])
        found = line[int(place[2]) - 1 :][:1]
        for characters, words in _PASTED.items():
            if found and found in characters:
                return f"line {place[1]} has {words}"
    return str(error).rstrip(".")
