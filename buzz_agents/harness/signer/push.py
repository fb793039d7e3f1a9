"""Git's push protocol: the ref updates that open a push, and the report that refuses them."""

import asyncio
import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from aiohttp import StreamReader

from buzz_core.errors import InvalidInput
from buzz_core.protocol.git.packets import FLUSH, data_length, packet, push_report
from buzz_core.protocol.git.repos import RepoName
from buzz_core.text import one_line

_UPDATE = re.compile(
    rb"([0-9a-f]{40}|[0-9a-f]{64}) ([0-9a-f]{40}|[0-9a-f]{64}) ([^\0-\x20\x7f]{1,1024})"
    rb"(?:\0([^\0\n]*))?\n?"
)
_SHALLOW = re.compile(rb"shallow [0-9a-f]{40,64}\n?")
_MAX_HEAD_BYTES = 2 * 2**20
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
            while (length := await body.readexactly(4)) != FLUSH:
                if not (size := data_length(length)):
                    raise InvalidInput(_MALFORMED)
                line = await body.readexactly(size)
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
        return cls(bytes(data + FLUSH), tuple(updates), has_sideband)

    def refusal(self, reason: str) -> bytes:
        """Git prints the reason beside each ref. It would not show the text of an HTTP error."""
        reason = one_line(reason, _REASON_CHARACTERS)
        lines = [f"ng {each.ref} {reason}".encode(errors="replace") for each in self.updates]
        return push_report(lines, has_sideband=self.has_sideband)


WAITING = packet(b"\2Waiting for the agent's owner to allow this push.\n")
KEEPALIVE = packet(b"\1")
