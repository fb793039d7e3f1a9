"""A change's digest, which stays the same when the change is merged with changes elsewhere."""

import hashlib
import re

DIFF_COMMAND = ("diff-tree", "-r", "-M", "--full-index", "--patch", "--binary")
"""With no settings and no attributes. Another kind of diff may have another digest."""

_FILE_START = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_PLACE = re.compile(
    rb"^(?:@@ -\d{1,9}(?:,\d+)? \+\d{1,9}(?:,\d+)? (@@)|(index|similarity index) .*)", re.MULTILINE
)
_BINARY = b"\nGIT binary patch\n"


def digest_of(diff: bytes) -> str:
    """It covers each changed line with the three around it and the name of its function.

    Line numbers and CRs do not count. Each part is hashed with its length, so a diff that would be
    shown otherwise, as with a broken heading, has another digest.
    """
    digest = hashlib.sha256()
    for section in _FILE_START.split(diff):
        # How the bytes were compressed depends on the machine, so the files' ids stand for them.
        head, binary, _ = section.partition(_BINARY)
        parts = [binary, head] if binary else _PLACE.split(head.replace(b"\r\n", b"\n"))
        digest.update(b"%d\n" % len(parts))
        for part in parts:
            digest.update(b"%d %s" % (len(part or b""), part or b""))
    return digest.hexdigest()
