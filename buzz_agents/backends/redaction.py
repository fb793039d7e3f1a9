"""Take secrets out of an error, which may quote another program's log."""

import json
import re
from collections.abc import Iterable

_MARK = "[removed]"
_SHORTEST = 4
_SHAPES = re.compile(
    r"(?<![a-z0-9])(?:nsec1|sk-|gh[pousr]_|github_pat_|xox[abp]-|glpat-)[\w-]{16,}"
    r"|(?<=://)[^\s/@:]*:[^\s/@]+(?=@)",
    re.IGNORECASE,
)


def redacted(text: str, secrets: Iterable[str]) -> str:
    spellings = {
        spelling
        for secret in secrets
        for spelling in (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], *secret.splitlines())
        if len(spelling.strip()) >= _SHORTEST
    }
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling.strip(), _MARK)
    return _SHAPES.sub(_MARK, text)


def last_lines(text: str, count: int = 4) -> str:
    """Few, since callers cut a long error; whole, since half a secret would not be recognised."""
    return "\n".join([line for line in text.splitlines() if line.strip()][-count:])
