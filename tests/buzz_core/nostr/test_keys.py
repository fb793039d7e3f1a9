import csv

import pytest

from buzz_core.errors import InvalidKey
from buzz_core.nostr import Keys, parse_public_key, to_npub
from buzz_core.nostr.keys import verify_signature
from tests.support.samples import sample

# The examples in NIP-19.
NSEC = "nsec1vl029mgpspedva04g90vltkh6fvh240zqtv9k0t9af8935ke9laqsnlfe5"
SECRET = "67dea2ed018072d675f5415ecfaed7d2597555e202d85b3d65ea4e58d2d92ffa"
NPUB = "npub10elfcs4fr0l0r8af98jlmgdh9c8tcxjvz9qkw038js35mp4dma8qzvjptg"
PUBLIC = "7e7e9c42a91bfef19fa929e5fda1b72e0ebc1a4c1141673e2794234d86addf4e"


def test_bip340_vectors():
    rows = list(csv.DictReader(sample("vectors/bip340-test-vectors.csv").splitlines()))
    assert len(rows) >= 15
    for row in rows:
        public, message = row["public key"].lower(), bytes.fromhex(row["message"])
        valid = row["verification result"] == "TRUE"
        assert verify_signature(public, message, row["signature"]) == valid, row["index"]
        if row["secret key"] and len(message) == 32:
            keys = Keys.parse(row["secret key"])
            assert verify_signature(public, message, keys.sign(message))


@pytest.mark.parametrize("text", [NSEC, NSEC.upper(), SECRET, f" {SECRET.upper()}\r\n"])
def test_a_secret_key_in_any_spelling(text):
    keys = Keys.parse(text)
    assert (keys.public, keys.nsec, keys.npub) == (PUBLIC, NSEC, NPUB)
    assert NSEC not in repr(keys)


def test_a_public_key_in_any_spelling():
    assert parse_public_key(NPUB) == parse_public_key(PUBLIC.upper()) == PUBLIC
    assert to_npub(PUBLIC) == NPUB


@pytest.mark.parametrize("text", ["", NPUB, NSEC[:-1] + "q", SECRET[1:], "0" * 64, "f" * 64, "ü"])
def test_a_bad_secret_key_is_refused(text):
    with pytest.raises(InvalidKey):
        Keys.parse(text)


def test_a_secret_pasted_as_a_public_key_is_not_echoed():
    with pytest.raises(InvalidKey) as refusal:
        parse_public_key(NSEC)
    assert NSEC not in str(refusal.value)
