"""The start of a push, which names its refs, and the report that refuses them.

The relay reads these itself and uses no hook: git skips a hook that it cannot run, and would then
take any push.
"""

import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from buzz_core.errors import InvalidInput
from buzz_core.protocol.repos import Refs
from relay import limits
from relay.git.rights import Rights, Update

FLUSH = b"0000"

_COMMAND = re.compile(rb"([0-9a-f]{40}) ([0-9a-f]{40}) ([^\0\n]+)(?:\0([^\0\n]*))?\n?")
_SHALLOW = re.compile(rb"shallow [0-9a-f]{40}\n?")
_LENGTH = re.compile(rb"[0-9a-f]{4}")
_NOTHING = b"0" * 40
_BAND_BYTES = 995
_MALFORMED = "this is not a push that git would send"


class Command(NamedTuple):
    ref: bytes
    commit: bytes
    update: Update
    """Only git can tell an advance from a rewrite, once it has the commits."""


@dataclass
class Push:
    commands: list[Command] = field(default_factory=list)
    capabilities: list[bytes] = field(default_factory=list)
    start: bytearray = field(default_factory=bytearray)
    """All that was read to learn this."""
    _first_command: slice = field(default_factory=lambda: slice(0))

    @classmethod
    async def read(cls, body: AsyncIterator[bytes]) -> "Push":
        push, position = cls(), 0

        async def take(count: int) -> bytes:
            nonlocal position
            while len(push.start) < position + count:
                if not (chunk := await anext(body, b"")) or position > limits.GIT_REQUEST_BYTES:
                    raise InvalidInput(_MALFORMED)
                push.start += chunk
            position += count
            return bytes(push.start[position - count : position])

        while (length := await take(4)) != FLUSH:
            if not _LENGTH.fullmatch(length) or int(length, 16) <= 4:
                raise InvalidInput(_MALFORMED)
            if not push.commands:
                push._first_command = slice(position - 4, position - 4 + int(length, 16))
            push._add(await take(int(length, 16) - 4))
        return push

    @property
    def atomic_start(self) -> bytes:
        """As if `--atomic` were given, so that a rewrite which git refuses stops the other refs."""
        where = self._first_command
        line = bytes(self.start[where][4:]).removesuffix(b"\n")
        line += b" atomic" if b"\0" in line else b"\0atomic"
        return b"".join((self.start[: where.start], packet(line), self.start[where.stop :]))

    def landed_in(self, refs: Refs) -> list[str]:
        """The refs that stand where this push put them. Others may have pushed meanwhile."""
        wanted = {x.ref.decode(): x.commit.decode() for x in self.commands}
        return [x for x in wanted if refs.commits.get(x, _NOTHING.decode()) == wanted[x]]

    def objections(self, rights: Rights) -> dict[bytes, str]:
        """One refused ref refuses them all, so that nothing is half done."""
        whole = rights.why_not_push()
        if len(self.commands) > limits.PUSH_REFS:
            whole = f"one push changes at most {limits.PUSH_REFS:,} refs"
        found = {x.ref: why for x in self.commands if (why := whole or _objection(x, rights))}
        return self.all_refused("another ref in this push was refused") | found if found else {}

    def all_refused(self, why: str) -> dict[bytes, str]:
        return {command.ref: why for command in self.commands}

    def may_rewrite(self, rights: Rights) -> bool:
        moved = (x.ref.decode() for x in self.commands if x.update is Update.ADVANCE)
        return not any(rights.why_not(Update.REWRITE, ref) for ref in moved)

    def report(self, objections: Mapping[bytes, str]) -> bytes:
        lines = [
            b"unpack ok",
            *(b"ng %b %b" % (ref[:9999], x.encode()) for ref, x in objections.items()),
        ]
        report = b"".join(packet(line + b"\n") for line in lines) + FLUSH
        if not {b"side-band", b"side-band-64k"} & {*self.capabilities}:
            return report
        starts = range(0, len(report), _BAND_BYTES)
        return b"".join(packet(b"\1" + report[x : x + _BAND_BYTES]) for x in starts) + FLUSH

    def _add(self, line: bytes) -> None:
        if match := _COMMAND.fullmatch(line):
            old, new, ref, capabilities = match.groups()
            self.capabilities += (capabilities or b"").split()
            if new == _NOTHING:
                update = Update.DELETE
            elif old == _NOTHING:
                update = Update.CREATE
            else:
                update = Update.ADVANCE if ref.startswith(b"refs/heads/") else Update.REWRITE
            self.commands.append(Command(ref, new, update))
        elif not _SHALLOW.fullmatch(line):
            raise InvalidInput(_MALFORMED)


def packet(data: bytes) -> bytes:
    return b"%04x%b" % (len(data) + 4, data)


def _objection(command: Command, rights: Rights) -> str | None:
    """Git checks the rest of a name's form."""
    ref = command.ref.decode(errors="replace")
    if not (ref.startswith("refs/") and ref.isprintable()) or "\ufffd" in ref or "/-" in ref:
        return "a ref's name is printable UTF-8 under refs/, and no part of it starts with a dash"
    if len(command.ref) > limits.REF_BYTES:
        return f"a ref's name is at most {limits.REF_BYTES} bytes"
    return rights.why_not(command.update, ref)
