"""secp256k1 keys, BIP-340 signatures and their NIP-19 text forms."""

import re
from functools import lru_cache
from typing import Self

import bech32
from coincurve import PrivateKey, PublicKey, PublicKeyXOnly

from buzz_core.errors import InvalidKey

_HEX_KEY = re.compile(r"[0-9a-f]{64}")


class Keys:
    """A secret key and its public key. Printing it never shows the secret."""

    def __init__(self, secret: bytes) -> None:
        try:
            self._private = PrivateKey(secret)
        except ValueError:
            raise InvalidKey("That secret key is outside the range of valid keys.") from None
        self.public: str = self._private.public_key_xonly.format().hex()

    @classmethod
    def generate(cls) -> Self:
        return cls(PrivateKey().secret)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a secret key written as 64 hex digits or as an nsec."""
        secret = _decode(text, "nsec")
        if secret is None:
            raise InvalidKey("A secret key is 64 hex digits, or 63 characters starting nsec1.")
        return cls(secret)

    @property
    def secret(self) -> bytes:
        return self._private.secret

    @property
    def nsec(self) -> str:
        return _encode("nsec", self.secret)

    def secret_is_in(self, text: str) -> bool:
        text = text.lower()
        return self._private.secret.hex() in text or ("nsec1" in text and self.nsec in text)

    @property
    def npub(self) -> str:
        return to_npub(self.public)

    def sign(self, digest: bytes) -> str:
        """Return the hex BIP-340 signature of a 32-byte digest."""
        return self._private.sign_schnorr(digest).hex()

    def shared_secret(self, public_key: str) -> bytes:
        """Return the unhashed x coordinate of the ECDH point, as NIP-44 wants it."""
        try:
            point = PublicKey(b"\x02" + bytes.fromhex(public_key))
        except ValueError:
            raise InvalidKey(f"{public_key} is not a valid public key.") from None
        return point.multiply(self._private.secret).format()[1:]

    def __repr__(self) -> str:
        return f"Keys({self.npub})"


def verify_signature(public_key: str, message: bytes, signature: str) -> bool:
    try:
        return _point(public_key).verify(bytes.fromhex(signature), message)
    except ValueError:
        return False


@lru_cache(maxsize=16_384)
def _point(public_key: str) -> PublicKeyXOnly:
    """Finding a key's point is a fifth of the cost of a check, and authors repeat."""
    return PublicKeyXOnly(bytes.fromhex(public_key))


def is_hex_id(text: str) -> bool:
    """Whether text has the wire form of a public key or an event id."""
    return _HEX_KEY.fullmatch(text) is not None


def parse_public_key(text: str) -> str:
    """Return the hex form of a public key written as hex or as an npub."""
    key = _decode(text, "npub")
    if key is None:
        # The text is not echoed: a secret key is the likeliest thing to be pasted by mistake.
        raise InvalidKey("A public key is 64 hex digits, or 63 characters starting npub1.")
    return key.hex()


def to_npub(public_key: str) -> str:
    return _encode("npub", bytes.fromhex(public_key))


def _encode(prefix: str, key: bytes) -> str:
    return bech32.bech32_encode(prefix, bech32.convertbits(key, 8, 5) or [])


def _decode(text: str, prefix: str) -> bytes | None:
    text = text.strip().lower()
    if is_hex_id(text):
        return bytes.fromhex(text)
    found_prefix, words = bech32.bech32_decode(text)
    if found_prefix != prefix or words is None:
        return None
    key = bech32.convertbits(words, 5, 8, pad=False)
    return bytes(key) if key and len(key) == 32 else None
