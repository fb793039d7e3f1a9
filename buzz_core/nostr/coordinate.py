"""The address of an addressable event, as NIP-01's `kind:author:name` and NIP-19's naddr."""

import re
from dataclasses import dataclass
from typing import Self

import bech32

from buzz_core.errors import InvalidInput

_PLAIN = re.compile(r"(\d{1,5}):([0-9a-f]{64}):(.*)")
_PREFIX = "naddr"
_NAME, _AUTHOR, _KIND = 0, 2, 3
_CHECKSUM_WORDS = 6


@dataclass(frozen=True, slots=True)
class Coordinate:
    kind: int
    author: str
    name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        text = text.strip().removeprefix("nostr:")
        if plain := _PLAIN.fullmatch(text):
            return cls(int(plain[1]), plain[2], plain[3])
        try:
            fields = _fields(text.lower())
            if len(fields[_AUTHOR]) == 32:
                kind = int.from_bytes(fields[_KIND])
                return cls(kind, fields[_AUTHOR].hex(), fields[_NAME].decode())
        except (LookupError, ValueError):
            pass
        raise InvalidInput("That is no address. Copy a whole naddr1…, or write KIND:KEY:NAME.")

    @property
    def naddr(self) -> str | None:
        """`None` if the name is too long for the form."""
        if len(name := self.name.encode()) > 255:
            return None
        fields = {_NAME: name, _AUTHOR: bytes.fromhex(self.author), _KIND: self.kind.to_bytes(4)}
        data = b"".join(bytes([type_, len(value)]) + value for type_, value in fields.items())
        return bech32.bech32_encode(_PREFIX, bech32.convertbits(data, 8, 5) or [])

    def __str__(self) -> str:
        return f"{self.kind}:{self.author}:{self.name}"


def _fields(text: str) -> dict[int, bytes]:
    # The library's own decoder stops at Bitcoin's 90 characters.
    prefix, _, digits = text.partition("1")
    words = [bech32.CHARSET.index(digit) for digit in digits]
    if prefix != _PREFIX or not bech32.bech32_verify_checksum(prefix, words):
        raise ValueError
    data = bytes(bech32.convertbits(words[:-_CHECKSUM_WORDS], 5, 8, pad=False) or ())
    fields: dict[int, bytes] = {}
    while data:
        fields.setdefault(data[0], data[2 : 2 + data[1]])
        data = data[2 + data[1] :]
    return fields
