"""Take a call's secrets out of its answer, before anything stores or posts it."""

import base64
import html
import json
import re
from collections.abc import Collection, Iterator
from urllib.parse import quote, quote_plus, unquote

MASK = b"[secret]"
_PIECE_BYTES = 12
"""Any piece this long is masked, since a server may echo only a part, or wrap it in lines."""
_SHORTEST_PART = 8
_ORIGIN = re.compile(r"\Ahttps?://[^/?]*")


def redacted(answer: bytes, secrets: Collection[str]) -> bytes:
    forms = {form.lower() for secret in secrets for form in _forms(secret) if form.strip()}
    text, hidden = answer.lower(), bytearray(len(answer))
    pieces = {x[n : n + _PIECE_BYTES] for x in forms for n in range(len(x) - _PIECE_BYTES + 1)}
    for start in range(len(text) if pieces else 0):
        if text[start : start + _PIECE_BYTES] in pieces:
            hidden[start : start + _PIECE_BYTES] = b"\1" * _PIECE_BYTES
    for form in (x for x in forms if len(x) < _PIECE_BYTES):
        for found in re.finditer(re.escape(form), text):
            hidden[found.start() : found.end()] = b"\1" * len(form)
    runs = re.finditer(rb"(\x01+)|\x00+", hidden)
    return b"".join(MASK if x[1] else answer[x.start() : x.end()] for x in runs)


def _forms(secret: str) -> Iterator[bytes]:
    """The ways in which a server commonly writes back what it was sent."""
    secret = _ORIGIN.sub("", secret).strip("/") or secret  # Links to the same host stay whole.
    escaped = json.dumps(secret)[1:-1]
    parts = (x for x in re.split(r"[\s/?&=:]+", secret) if len(x) >= _SHORTEST_PART)
    for text in (
        *(secret, quote(secret, safe=""), quote(secret), quote_plus(secret), unquote(secret)),
        *(escaped, escaped.replace("/", "\\/"), json.dumps(escaped)[1:-1], html.escape(secret)),
        *(re.sub(r"[\t\r\n]", " ", secret).strip(), *parts),
    ):
        yield text.encode()
    data = secret.encode()
    if len(data) >= _SHORTEST_PART:
        yield data.hex().encode()
        for skipped in range(3):  # Base64 differs with where in a longer text the value begins.
            whole = data[skipped:][: (len(data) - skipped) // 3 * 3]
            yield from (base64.b64encode(whole), base64.urlsafe_b64encode(whole))
