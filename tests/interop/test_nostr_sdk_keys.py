import subprocess

import pytest

from buzz_core.nostr import Keys, nip49
from tests.support.peers import installed

pytestmark = pytest.mark.interop

OPEN_AND_SEAL_AGAIN = """
import nostr_sdk
ours, passphrase = input(), input()
key = nostr_sdk.EncryptedSecretKey.from_bech32(ours).decrypt(passphrase)
print(key.to_hex(), key.encrypt(passphrase).to_bech32())
"""


def test_rust_nostr_opens_our_backup_and_we_open_its_own():
    keys, passphrase = Keys.generate(), "\u212b\u2126\u1e9b\u0323"
    command = (installed("python/bin/python"), "-X", "utf8", "-c", OPEN_AND_SEAL_AGAIN)
    given = f"{nip49.encrypt(keys, passphrase)}\n{passphrase}\n"
    secret, theirs = subprocess.check_output(command, input=given, encoding="utf-8").split()
    assert secret == keys.secret.hex()
    assert nip49.Encrypted.parse(theirs).decrypt(passphrase).public == keys.public
