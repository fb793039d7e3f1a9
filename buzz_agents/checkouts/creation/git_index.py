"""Write git's index for files that were just copied, so that git need not read them again.

See gitformat-index(5).
"""

import hashlib
import os
import stat
import struct
from binascii import unhexlify
from collections.abc import Iterable
from typing import NamedTuple

_STATUS = struct.Struct(">10I")
_EXTENDED, _SKIP_WORKTREE, _LONGEST_NAME = 0x4000, b"\x40\0", 0xFFF
_WORD = 0xFFFFFFFF


class IndexEntry(NamedTuple):
    name: bytes
    mode: int
    object_id: bytes
    status: os.stat_result | None
    """Git takes a file with this status for unchanged. With none, it compares the contents."""
    is_skipped: bool = False
    """Outside a sparse checkout."""


def mode_of(status: os.stat_result) -> int:
    return 0o100755 if status.st_mode & stat.S_IXUSR else 0o100644


def encoded(entries: Iterable[IndexEntry], object_format: str) -> bytes:
    parts = [_encoded(entry) for entry in sorted(entries)]
    data = b"".join([b"DIRC", struct.pack(">II", 3, len(parts)), *parts])
    return data + hashlib.new(object_format, data).digest()


def _encoded(entry: IndexEntry) -> bytes:
    name, mode, object_id, status, is_skipped = entry
    if status:
        changed, changed_ns = divmod(status.st_ctime_ns, 10**9)
        modified, modified_ns = divmod(status.st_mtime_ns, 10**9)
        head = _STATUS.pack(
            *(changed & _WORD, changed_ns, modified & _WORD, modified_ns),
            *(status.st_dev & _WORD, status.st_ino & _WORD, mode),
            *(status.st_uid, status.st_gid, status.st_size & _WORD),
        )
    else:
        head = _STATUS.pack(0, 0, 0, 0, 0, 0, mode, 0, 0, 0)
    flags = (min(len(name), _LONGEST_NAME) | _EXTENDED * is_skipped).to_bytes(2)
    data = head + unhexlify(object_id) + flags + _SKIP_WORKTREE * is_skipped + name
    return data + bytes(8 - len(data) % 8)
