"""Git's push protocol: the ref updates that open a push, and the report that refuses them."""

import asyncio
import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from aiohttp import StreamReader

from buzz_core.errors import InvalidInput
from buzz_core.protocol.git.repos import RepoName
from buzz_core.text import one_line

_FLUSH = b"0000"
_UPDATE = re.compile(
    rb"([0-9a-f]{40}|[0-9a-f]{64}) ([0-9a-f]{40}|[0-9a-f]{64}) ([^\0-\x20\x7f]{1,1024})"
    rb"(?:\0([^\0\n]*))?\n?"
)
_SHALLOW = re.compile(rb"shallow [0-9a-f]{40,64}\n?")
_LENGTH = re.compile(rb"[0-9a-f]{4}")
_MAX_HEAD_BYTES = 2 * 2**20
_BAND_BYTES = 995
_REASON_CHARACTERS = 900
_MALFORMED = "This is not a plain push. Use `git push`, without --signed."


class RefUpdate(NamedTuple):
    ref: str
    """In full. It comes from the sandbox, so make it safe before showing it."""
    old: str
    new: str

    @property
    def creates(self) -> bool:
        return not self.old.strip("0")

    @property
    def deletes(self) -> bool:
        return not self.new.strip("0")


@dataclass(frozen=True)
class Push:
    repo: RepoName
    updates: tuple[RefUpdate, ...]


@dataclass(frozen=True)
class PushHead:
    """All that comes before a push's objects."""

    data: bytes
    updates: tuple[RefUpdate, ...]
    has_sideband: bool

    @classmethod
    async def read(cls, body: StreamReader) -> Self:
        data = bytearray()
        updates = []
        capabilities: set[bytes] = set()
        try:
            while (length := await body.readexactly(4)) != _FLUSH:
                if not _LENGTH.fullmatch(length) or int(length, 16) <= 4:
                    raise InvalidInput(_MALFORMED)
                line = await body.readexactly(int(length, 16) - 4)
                data += length + line
                if len(data) > _MAX_HEAD_BYTES:
                    raise InvalidInput("That is too many refs for one push. Push fewer at a time.")
                if match := _UPDATE.fullmatch(line):
                    old, new, ref, offered = match.groups()
                    updates.append(RefUpdate(ref.decode(), old.decode(), new.decode()))
                    capabilities.update((offered or b"").split())
                elif not _SHALLOW.fullmatch(line):
                    raise InvalidInput(_MALFORMED)
        except (asyncio.IncompleteReadError, UnicodeDecodeError):
            raise InvalidInput(_MALFORMED) from None
        has_sideband = bool(capabilities & {b"side-band", b"side-band-64k"})
        return cls(bytes(data + _FLUSH), tuple(updates), has_sideband)

    def refusal(self, reason: str) -> bytes:
        """Git prints the reason beside each ref. It would not show the text of an HTTP error."""
        reason = one_line(reason, _REASON_CHARACTERS)
        lines = ["unpack ok", *(f"ng {each.ref} {reason}" for each in self.updates)]
        report = b"".join(_packet(f"{x}\n".encode(errors="replace")) for x in lines) + _FLUSH
        if not self.has_sideband:
            return report
        starts = range(0, len(report), _BAND_BYTES)
        return b"".join(_packet(b"\1" + report[x : x + _BAND_BYTES]) for x in starts) + _FLUSH


def _packet(data: bytes) -> bytes:
    return b"%04x%b" % (len(data) + 4, data)


WAITING = _packet(b"\2Waiting for the agent's owner to allow this push.\n")
KEEPALIVE = _packet(b"\1")
