"""Git's push protocol: parse the ref commands, and write the report that answers them."""

import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field

from buzz_core.errors import InvalidInput
from relay import limits
from relay.git.permissions import RepoPermissions
from relay.git.updates import NOTHING, RefMove, why_invalid_name

FLUSH = b"0000"

_COMMAND = re.compile(rb"([0-9a-f]{40}) ([0-9a-f]{40}) ([^\0\n]+)(?:\0([^\0\n]*))?\n?")
_SHALLOW = re.compile(rb"shallow [0-9a-f]{40}\n?")
_LENGTH = re.compile(rb"[0-9a-f]{4}")
_BAND_BYTES = 995
_MALFORMED = "this is not a push that git would send"


@dataclass
class Push:
    moves: list[RefMove] = field(default_factory=list)
    capabilities: list[bytes] = field(default_factory=list)
    is_shallow: bool = False
    pack_start: bytes = b""
    """What was read past the list of refs."""

    @classmethod
    async def read(cls, body: AsyncIterator[bytes]) -> "Push":
        push = cls()
        start = bytearray()
        position = 0

        async def take(count: int) -> bytes:
            nonlocal position
            while len(start) < position + count:
                if not (chunk := await anext(body, b"")) or position > limits.GIT_REQUEST_BYTES:
                    raise InvalidInput(_MALFORMED)
                start.extend(chunk)
            position += count
            return bytes(start[position - count : position])

        while (length := await take(4)) != FLUSH:
            if not _LENGTH.fullmatch(length) or int(length, 16) <= 4:
                raise InvalidInput(_MALFORMED)
            push._add(await take(int(length, 16) - 4))
        push.pack_start = bytes(start[position:])
        return push

    @property
    def has_pack(self) -> bool:
        return any(move.new != NOTHING for move in self.moves)

    def early_refusals(self, permissions: RepoPermissions) -> dict[str, str]:
        """Return a reason for each ref that can be refused before the objects have arrived."""
        whole = permissions.why_not_push()
        if len(self.moves) > limits.PUSH_REFS:
            whole = f"one push changes at most {limits.PUSH_REFS:,} refs"
        return {x.ref: why for x in self.moves if (why := whole or _why_refused(x, permissions))}

    def refusal(self, reasons: Mapping[str, str] | str) -> bytes:
        """One refused ref refuses them all, so that nothing is half done."""
        refs = [move.ref for move in self.moves]
        if isinstance(reasons, str):
            return self.report(dict.fromkeys(refs, reasons))
        others = dict.fromkeys(refs, "another ref in this push was refused")
        return self.report({**others, **reasons})

    def report(self, failures: Mapping[str, str]) -> bytes:
        lines = ["unpack ok"]
        for ref, _, _ in self.moves:
            lines.append(f"ng {ref[:9999]} {failures[ref]}" if ref in failures else f"ok {ref}")
        packets = (packet(f"{line}\n".encode(errors="surrogateescape")) for line in lines)
        report = b"".join(packets) + FLUSH
        if not {b"side-band", b"side-band-64k"} & {*self.capabilities}:
            return report
        starts = range(0, len(report), _BAND_BYTES)
        return b"".join(packet(b"\1" + report[x : x + _BAND_BYTES]) for x in starts) + FLUSH

    def _add(self, line: bytes) -> None:
        if match := _COMMAND.fullmatch(line):
            old, new, ref, capabilities = match.groups()
            self.capabilities += (capabilities or b"").split()
            self.moves.append(
                RefMove(ref.decode(errors="surrogateescape"), old.decode(), new.decode())
            )
        elif _SHALLOW.fullmatch(line):
            self.is_shallow = True
        else:
            raise InvalidInput(_MALFORMED)


def packet(data: bytes) -> bytes:
    return b"%04x%b" % (len(data) + 4, data)


def _why_refused(move: RefMove, permissions: RepoPermissions) -> str | None:
    update, ref = move.mildest_update, move.ref
    return why_invalid_name(ref) or permissions.why_not(update, ref, default_branch=None)
