"""NIP-49: a secret key under a passphrase, written as ncryptsec1…"""

import os
import struct
import unicodedata
from dataclasses import dataclass
from typing import Self

import bech32

from buzz_core.errors import InvalidKey
from buzz_core.nostr.keys import Keys

_PREFIX = "ncryptsec"
_VERSION = 2
_LAYOUT = struct.Struct("BB16s24sc48s")
_LOG_N = 18  # 256 MiB, and about a second
_MAX_LOG_N = 20  # 1 GiB. The file chooses, so it could ask for all the memory that there is.
_WAS_STORED_PLAIN = b"\x00"  # As every key of ours is, in its key file.


@dataclass(frozen=True, repr=False)
class Encrypted:
    log_n: int
    salt: bytes
    nonce: bytes
    handling: bytes
    ciphertext: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        """Check all that can be checked without the passphrase."""
        prefix, words = bech32.bech32_decode("".join(text.lower().split()))  # It may be wrapped.
        data = bytes(bech32.convertbits(words or [], 5, 8, pad=False) or [])
        if prefix != _PREFIX or len(data) != _LAYOUT.size:
            raise InvalidKey("The encrypted key is cut off or mistyped. It has 162 characters.")
        version, log_n, *rest = _LAYOUT.unpack(data)
        if version != _VERSION:
            raise InvalidKey(f"The encrypted key has version {version}, and only 2 can be read.")
        if not 1 <= log_n <= _MAX_LOG_N:
            raise InvalidKey(
                f"The encrypted key asks for a strength (log_n) of {log_n}, and only 1 to "
                f"{_MAX_LOG_N} can be opened. Export it again with one of those."
            )
        return cls(log_n, *rest)

    def decrypt(self, passphrase: str) -> Keys:
        """This is slow by design, so keep it off an event loop."""
        from nacl.exceptions import CryptoError  # Late, here and below: few runs need them.
        from nacl.secret import Aead

        cipher = Aead(_derive_key(passphrase, self.salt, self.log_n))
        try:
            return Keys(cipher.decrypt(self.ciphertext, self.handling, self.nonce))
        except CryptoError:
            raise InvalidKey("That passphrase does not open the key. Type it again.") from None


def is_encrypted(text: str) -> bool:
    return text.strip().lower().startswith(f"{_PREFIX}1")


def parse_any(text: str) -> Keys | Encrypted:
    return Encrypted.parse(text) if is_encrypted(text) else Keys.parse(text)


def encrypt(keys: Keys, passphrase: str, log_n: int = _LOG_N) -> str:
    """This is as slow as decrypting."""
    from nacl.secret import Aead

    salt = os.urandom(16)
    sealed = Aead(_derive_key(passphrase, salt, log_n)).encrypt(keys.secret, _WAS_STORED_PLAIN)
    data = _LAYOUT.pack(_VERSION, log_n, salt, sealed.nonce, _WAS_STORED_PLAIN, sealed.ciphertext)
    return bech32.bech32_encode(_PREFIX, bech32.convertbits(data, 8, 5) or [])


def _derive_key(passphrase: str, salt: bytes, log_n: int) -> bytes:
    # Not hashlib's scrypt, which some builds of Python lack.
    from nacl.bindings import crypto_pwhash_scryptsalsa208sha256_ll as scrypt

    password = unicodedata.normalize("NFKC", passphrase).encode()
    try:
        return scrypt(password, salt, n=2**log_n, r=8, p=1, dklen=32, maxmem=2**31)
    except RuntimeError:
        raise InvalidKey(
            f"The passphrase needs {2**log_n // 1024} MiB of free memory. Close other programs."
        ) from None
