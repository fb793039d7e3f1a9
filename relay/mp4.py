"""The length of a video, from its movie header (ISO/IEC 14496-12, 8.2.2)."""

import struct
from pathlib import Path
from typing import BinaryIO

_MOST_BOXES = 1000
_TIMES_BY_VERSION = {b"\0": struct.Struct(">11xII"), b"\1": struct.Struct(">19xIQ")}


def duration_of(path: Path) -> float | None:
    """Return seconds, or `None` if the file does not say."""
    with path.open("rb") as file:
        try:
            if _enter(b"moov", file) and _enter(b"mvhd", file):
                times = _TIMES_BY_VERSION[file.read(1)]
                per_second, units = times.unpack(file.read(times.size))
                return float(units / per_second) or None
        except (struct.error, KeyError, ZeroDivisionError):
            pass
    return None


def _enter(wanted: bytes, file: BinaryIO) -> bool:
    """Move to the content of the next box of this type."""
    for _ in range(_MOST_BOXES):
        start = file.tell()
        size, type_ = struct.unpack(">I4s", file.read(8))
        if size == 1:
            (size,) = struct.unpack(">Q", file.read(8))
        if type_ == wanted:
            return True
        if not 8 <= size < 2**40:
            break
        file.seek(start + size)
    return False
