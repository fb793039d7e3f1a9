"""A provider holds secrets while it deploys, and may repeat them in whatever it prints."""

import base64
import json
import re
from collections.abc import Iterable

from buzz_core.nostr import Keys

_MARK = "[removed]"
_SHORTEST = 4
_TOKEN = re.compile(r"(?i)nsec1[0-9a-z]+|sprt_tok_[\w-]+")
_HEX = re.compile(r"(?i)[0-9a-f]{64,}")


def redacted(text: str, keys: Keys | None = None, values: Iterable[str] = ()) -> str:
    secrets = [x for x in (*values, keys.nsec if keys else "") if len(x) >= _SHORTEST]
    spellings = {spelling for secret in secrets for spelling in _spellings(secret)}
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, _MARK)
    text = _HEX.sub(lambda x: _MARK if keys and keys.secret_is_in(x[0].lower()) else x[0], text)
    return _TOKEN.sub(_MARK, text)


def _spellings(secret: str) -> list[str]:
    """As it is, quoted in a trace, line by line, and as a Kubernetes Secret holds it."""
    encoded = (base64.b64encode(f"{secret}{end}".encode()).decode() for end in ("", "\n"))
    lines = (line for line in secret.splitlines() if len(line) >= _SHORTEST)
    return [secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], *encoded, *lines]
