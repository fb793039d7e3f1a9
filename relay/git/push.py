"""Git's push protocol: parse the ref commands, and write the report that answers them."""

import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field

from buzz_core.errors import InvalidInput
from buzz_core.protocol.git.packets import FLUSH, data_length, push_report
from relay import limits
from relay.git.permissions import RepoPermissions
from relay.git.updates import NOTHING, RefMove, why_invalid_name

_COMMAND = re.compile(rb"([0-9a-f]{40}) ([0-9a-f]{40}) ([^\0\n]+)(?:\0([^\0\n]*))?\n?")
_SHALLOW = re.compile(rb"shallow [0-9a-f]{40}\n?")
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
            if not (size := data_length(length)):
                raise InvalidInput(_MALFORMED)
            push._add(await take(size))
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
        lines = []
        for ref, _, _ in self.moves:
            line = f"ng {ref[:9999]} {failures[ref]}" if ref in failures else f"ok {ref}"
            lines.append(line.encode(errors="surrogateescape"))
        has_sideband = bool({b"side-band", b"side-band-64k"} & {*self.capabilities})
        return push_report(lines, has_sideband=has_sideband)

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


def _why_refused(move: RefMove, permissions: RepoPermissions) -> str | None:
    update, ref = move.mildest_update, move.ref
    return why_invalid_name(ref) or permissions.why_not(update, ref, default_branch=None)
