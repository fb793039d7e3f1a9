import bech32
import pytest

from buzz_core.errors import InvalidKey
from buzz_core.local import keyfile
from buzz_core.nostr import Keys, nip49

# The NIP's own test data.
VECTOR = (
    "ncryptsec1qgg9947rlpvqu76pj5ecreduf9jxhselq2nae2kghhvd5g7dgjtcxfqtd67p9m0w57lspw8gsq6yphnm8623"
    "nsl8xn9j4jdzz84zm3frztj3z7s35vpzmqf6ksu8r89qk5z2zxfmu5gv8th8wclt0h4p"
)
SECRET = "3501454135014541350145413501453fefb02227e449e57cf4d3a3ce05378683"


def with_byte(position, value):
    data = bech32.convertbits(bech32.bech32_decode(VECTOR)[1], 5, 8, pad=False)
    data[position] = value
    return bech32.bech32_encode("ncryptsec", bech32.convertbits(data, 8, 5))


def test_the_nips_vector_opens_with_its_passphrase_alone():
    assert nip49.Encrypted.parse(VECTOR).decrypt("nostr").secret.hex() == SECRET
    for text, passphrase in ((VECTOR, "Nostr"), (VECTOR, ""), (with_byte(42, 1), "nostr")):
        with pytest.raises(InvalidKey, match="passphrase does not open"):
            nip49.Encrypted.parse(text).decrypt(passphrase)


def test_a_passphrase_is_normalized_and_each_backup_differs():
    keys = Keys.generate()
    one, two = (
        nip49.Encrypted.parse(nip49.encrypt(keys, "\u212b\u2126\u1e9b\u0323", log_n=4))
        for _ in range(2)
    )
    assert one.decrypt("\u00c5\u03a9\u1e69").public == keys.public
    assert one.salt != two.salt and one.nonce != two.nonce


@pytest.mark.parametrize(
    ("text", "words"),
    [
        *((with_byte(1, log_n), f"strength .* of {log_n},") for log_n in (0, 21, 255)),
        (with_byte(0, 1), "version 1"),
        (VECTOR[:-1], "cut off"),
        (VECTOR.replace("9947", "9974"), "mistyped"),
        (bech32.bech32_encode("ncryptsec", [0] * 8), "cut off"),
    ],
)
def test_a_bad_one_is_refused_before_any_passphrase(text, words):
    with pytest.raises(InvalidKey, match=words):
        nip49.Encrypted.parse(text)


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{VECTOR}\r\n",
        VECTOR.upper(),
        f"\n\n {VECTOR} \n\n",
        f"{VECTOR[:80]}\r\n{VECTOR[80:]}",
    ],
    ids=["from Windows", "upper case", "blank lines", "wrapped"],
)
def test_an_untidy_file_reads_like_a_clean_one(text, tmp_path):
    (path := tmp_path / "key").write_bytes(text.encode())
    assert keyfile.read_plain_or_encrypted(path) == nip49.Encrypted.parse(VECTOR)


def test_what_needs_a_plain_key_says_how_to_get_one(tmp_path):
    (path := tmp_path / "key").write_text(VECTOR)
    for given in ((VECTOR, None), (None, str(path))):
        with pytest.raises(InvalidKey, match=r"is encrypted with a passphrase.*--import-key"):
            keyfile.given_keys(*given)
