"""NIP-44 version 2: text that only two keys can read."""

import base64
import hmac
import os
from typing import TypeVar

from buzz_core import json_text
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.nostr.event import Event
from buzz_core.nostr.keys import Keys

T = TypeVar("T")

MAX_PLAINTEXT_BYTES = 65535
"""The most that Buzz's programs read. A longer text has a longer prefix, which they do not know."""
_VERSION = b"\x02"
_LONGEST_TEXT = 4 * 1024 * 1024  # NIP-44 leaves this to us. No relay takes an event so long.
_PAYLOAD_CHARACTERS = range(132, (_LONGEST_TEXT + 71 + 2) // 3 * 4 + 1)


def conversation_key(keys: Keys, peer: str) -> bytes:
    return hmac.digest(b"nip44-v2", keys.shared_secret(peer), "sha256")


def encrypt(
    plaintext: str, key: bytes, nonce: bytes | None = None, *, allow_long: bool = False
) -> str:
    data, most = plaintext.encode(), _LONGEST_TEXT if allow_long else MAX_PLAINTEXT_BYTES
    if not 0 < len(data) <= most:
        raise InvalidInput(f"Encrypted text must be 1 to {most} bytes long.")
    nonce = nonce or os.urandom(32)
    cipher_key, cipher_nonce, mac_key = message_keys(key, nonce)
    padded = _prefix(len(data)) + data.ljust(padded_length(len(data)), b"\0")
    signed = nonce + _chacha20(cipher_key, cipher_nonce, padded)
    return base64.b64encode(_VERSION + signed + hmac.digest(mac_key, signed, "sha256")).decode()


def decrypt(payload: str, key: bytes) -> str:
    try:
        return _decrypt(payload, key)
    except ValueError as error:
        raise InvalidInput(f"The text cannot be decrypted: {error}.") from None


def encrypt_json(value: object, author: Keys, reader: str) -> str:
    return encrypt(json_text.encode(value), conversation_key(author, reader))


def decrypt_json(
    event: Event, reader: Keys, shape: type[T], recipient: str | None = None
) -> T | None:
    """Return what an event's author encrypted, or `None` if it cannot be read.

    With `recipient`, the author can read it too.
    """
    peer = recipient if recipient and event.pubkey == reader.public else event.pubkey
    try:
        text = decrypt(event.content, conversation_key(reader, peer))
    except BuzzError:
        return None
    return json_text.decode_or_none(text, shape)


def looks_encrypted(payload: str) -> bool:
    """All that someone without the key can check."""
    try:
        return len(payload) in _PAYLOAD_CHARACTERS and _decoded(payload)[:1] == _VERSION
    except ValueError:
        return False


def message_keys(key: bytes, nonce: bytes) -> tuple[bytes, bytes, bytes]:
    # Late, here and below: most starts draw their first screen before they decrypt anything.
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

    material = HKDFExpand(SHA256(), 76, nonce).derive(key)
    return material[:32], material[32:44], material[44:]


def padded_length(length: int) -> int:
    next_power = 1 << (length - 1).bit_length()
    step = max(32, next_power // 8)
    return -(-length // step) * step


def _decrypt(payload: str, key: bytes) -> str:
    if len(payload) not in _PAYLOAD_CHARACTERS:
        raise ValueError("wrong length")
    data = _decoded(payload)
    if data[:1] != _VERSION:
        raise ValueError("unknown version")
    signed, mac = data[1:-32], data[-32:]
    cipher_key, cipher_nonce, mac_key = message_keys(key, signed[:32])
    if not hmac.compare_digest(mac, hmac.digest(mac_key, signed, "sha256")):
        raise ValueError("wrong key, or altered")
    padded = _chacha20(cipher_key, cipher_nonce, signed[32:])
    length = int.from_bytes(padded[:2]) or int.from_bytes(padded[2:6])
    text = padded.removeprefix(_prefix(length))
    if length == 0 or len(text) == len(padded) or len(text) != padded_length(length):
        raise ValueError("wrong padding")
    return text[:length].decode()


def _prefix(length: int) -> bytes:
    return length.to_bytes(2) if length <= MAX_PLAINTEXT_BYTES else bytes(2) + length.to_bytes(4)


def _decoded(payload: str) -> bytes:
    return base64.b64decode(payload, validate=True)


def _chacha20(key: bytes, nonce: bytes, data: bytes) -> bytes:
    # The library takes the 32-bit block counter and the nonce as one value.
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

    return Cipher(algorithms.ChaCha20(key, bytes(4) + nonce), mode=None).encryptor().update(data)
