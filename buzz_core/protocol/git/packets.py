"""Git's pkt-line framing, as the relay and the signer use it for a push."""

import re

from buzz_core.batches import batched

FLUSH = b"0000"

_LENGTH = re.compile(rb"[0-9a-f]{4}")
_BAND_BYTES = 995


def packet(data: bytes) -> bytes:
    return b"%04x%b" % (len(data) + 4, data)


def data_length(prefix: bytes) -> int:
    """Return how many bytes follow a packet's first four, or 0 if those are not valid."""
    return max(int(prefix, 16) - 4, 0) if _LENGTH.fullmatch(prefix) else 0


def push_report(lines: list[bytes], *, has_sideband: bool) -> bytes:
    """`lines` has the outcome for each ref."""
    report = b"".join(packet(line + b"\n") for line in (b"unpack ok", *lines)) + FLUSH
    if not has_sideband:
        return report
    return b"".join(packet(b"\1" + part) for part in batched(report, _BAND_BYTES)) + FLUSH
