import base64
import hashlib
import json

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

from buzz_core.errors import InvalidInput, InvalidKey
from buzz_core.nostr import Keys, nip44
from tests.support.samples import sample

unhex = bytes.fromhex


@pytest.fixture
def vectors():
    return json.loads(sample("vectors/nip44.vectors.json"))["v2"]


def test_conversation_keys(vectors):
    for case in vectors["valid"]["get_conversation_key"]:
        key = nip44.conversation_key(Keys.parse(case["sec1"]), case["pub2"])
        assert key.hex() == case["conversation_key"]
    for case in vectors["invalid"]["get_conversation_key"]:
        with pytest.raises(InvalidKey):
            nip44.conversation_key(Keys.parse(case["sec1"]), case["pub2"])


def test_message_keys_and_padding(vectors):
    cases = vectors["valid"]["get_message_keys"]
    for case in cases["keys"]:
        keys = nip44.message_keys(unhex(cases["conversation_key"]), unhex(case["nonce"]))
        assert [k.hex() for k in keys] == [
            case["chacha_key"],
            case["chacha_nonce"],
            case["hmac_key"],
        ]
    for length, padded in vectors["valid"]["calc_padded_len"]:
        assert nip44.padded_length(length) == padded


def test_payloads(vectors):
    for case in vectors["valid"]["encrypt_decrypt"]:
        key = unhex(case["conversation_key"])
        assert nip44.encrypt(case["plaintext"], key, unhex(case["nonce"])) == case["payload"]
        assert nip44.decrypt(case["payload"], key) == case["plaintext"]
    for case in vectors["valid"]["encrypt_decrypt_long_msg"]:
        key, text = unhex(case["conversation_key"]), case["pattern"] * case["repeat"]
        payload = nip44.encrypt(text, key, unhex(case["nonce"]))
        assert hashlib.sha256(payload.encode()).hexdigest() == case["payload_sha256"]
        assert nip44.decrypt(payload, key) == text


def test_refusals(vectors):
    for length in vectors["invalid"]["encrypt_msg_lengths"]:
        with pytest.raises(InvalidInput):
            nip44.encrypt("x" * length, bytes(32))
    for case in vectors["invalid"]["decrypt"]:
        with pytest.raises(InvalidInput):
            nip44.decrypt(case["payload"], unhex(case["conversation_key"]))


@pytest.mark.parametrize(
    ("length", "prefix"), [(65535, "ffff"), (65536, "000000010000"), (300_000, "0000000493e0")]
)
def test_a_long_text_has_a_longer_prefix(length, prefix):
    key, nonce, text = bytes(32), bytes(range(32)), "a" * length
    payload = nip44.encrypt(text, key, nonce, allow_long=True)
    cipher_key, cipher_nonce, _ = nip44.message_keys(key, nonce)
    cipher = Cipher(algorithms.ChaCha20(cipher_key, bytes(4) + cipher_nonce), None)
    padded = cipher.decryptor().update(base64.b64decode(payload)[33:-32])
    assert padded == unhex(prefix) + text.encode().ljust(nip44.padded_length(length), b"\0")
    assert nip44.looks_encrypted(payload)
    assert nip44.decrypt(payload, key) == text
