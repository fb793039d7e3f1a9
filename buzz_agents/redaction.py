"""Take secrets out of an error, which may quote another program's log."""

import base64
import json
import re
from collections.abc import Iterable

from buzz_core.nostr import Keys

_MARK = "[removed]"
_SHORTEST = 4
_SHAPES = re.compile(
    r"(?<![a-z0-9])(?:nsec1|sprt_tok_|sk-|gh[pousr]_|github_pat_|xox[abp]-|glpat-)[\w-]{16,}"
    r"|(?<=://)[^\s/@:]*:[^\s/@]+(?=@)",
    re.IGNORECASE,
)
_HEX = re.compile(r"(?i)[0-9a-f]{64,}")


def redacted(text: str, secrets: Iterable[str] = (), keys: Keys | None = None) -> str:
    spellings = {spelling.strip() for secret in secrets for spelling in _spellings(secret)}
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, _MARK) if len(spelling) >= _SHORTEST else text
    text = _HEX.sub(lambda x: _MARK if keys and keys.secret_is_in(x[0].lower()) else x[0], text)
    return _SHAPES.sub(_MARK, text)


def last_lines(text: str, count: int = 4) -> str:
    """Few, since callers cut a long error; whole, since half a secret would not be recognised."""
    return "\n".join([line for line in text.splitlines() if line.strip()][-count:])


def _spellings(secret: str) -> list[str]:
    """As it is, quoted in a trace, line by line, and as a Kubernetes Secret holds it."""
    if len(secret) < _SHORTEST:
        return []
    data = secret.encode(errors="replace")
    encoded = (base64.b64encode(data + end).decode() for end in (b"", b"\n"))
    return [secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], *encoded, *secret.splitlines()]
