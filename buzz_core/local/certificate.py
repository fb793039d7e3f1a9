"""A relay's self-signed TLS certificate, and the pin by which clients know it."""

import base64
import hashlib
import os
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from buzz_core.errors import StorageError
from buzz_core.local.files import write_private

FILE = "tls.pem"
"""In a relay's folder. It holds the secret key, and then the certificate."""

_NOT_BEFORE = datetime(2000, 1, 1, tzinfo=UTC)
_NO_EXPIRY = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)  # RFC 5280, 4.1.2.5


def ensure_certificate(path: Path) -> str:
    """Return the pin of the certificate at `path`, first making one if there is no file."""
    if not os.path.lexists(path):
        write_private(path, _new(), overwrite=False)
    try:
        return _pin(x509.load_pem_x509_certificate(path.read_bytes()))
    except (OSError, ValueError):
        raise unusable(path) from None


def pin_of(der: bytes) -> str:
    return _pin(x509.load_der_x509_certificate(der))


def unusable(path: Path) -> StorageError:
    return StorageError(
        f"{path} holds no usable TLS key and certificate. Restore it from a backup. "
        "Or move it away to get a new one, and send every member a new invite link."
    )


def _pin(certificate: x509.Certificate) -> str:
    """The SHA-256 of the public key, which is what git and curl can pin too."""
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    digest = hashlib.sha256(certificate.public_key().public_bytes(Encoding.DER, form)).digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def _new() -> bytes:
    """It names no host, so it holds at whatever address the machine has."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Buzz relay")])
    serial = x509.random_serial_number()
    builder = x509.CertificateBuilder(name, name, key.public_key(), serial, _NOT_BEFORE, _NO_EXPIRY)
    form, unencrypted = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)
    return key.private_bytes(Encoding.PEM, form, unencrypted) + certificate
