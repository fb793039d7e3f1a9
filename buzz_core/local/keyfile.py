"""A secret key in a file of its own, as one nsec, hex or ncryptsec line."""

import os
from pathlib import Path

from buzz_core.errors import InvalidKey
from buzz_core.local.files import write_private
from buzz_core.nostr import Keys, nip49

_MAX_BYTES = 4096
_REMEDY = "Fix it or restore it from a backup; it has not been changed."
_TO_DECRYPT = (
    "Make it your key with `buzz-tui --import-key FILE`, which asks for the passphrase. "
    "For a plain file, then use /backup with no passphrase."
)


def read_keys(path: Path) -> Keys:
    if isinstance(found := read_plain_or_encrypted(path), nip49.Encrypted):
        raise InvalidKey(f"The key file {path} is encrypted with a passphrase. {_TO_DECRYPT}")
    return found


def read_plain_or_encrypted(path: Path) -> Keys | nip49.Encrypted:
    try:
        with path.open("rb") as file:
            return nip49.parse_any(file.read(_MAX_BYTES).decode("utf-8-sig"))
    except FileNotFoundError:
        raise InvalidKey(f"There is no key file at {path}. Check the path.") from None
    except OSError as error:
        raise InvalidKey(f"Cannot read the key file {path}: {error.strerror}. {_REMEDY}") from None
    except UnicodeDecodeError:
        raise InvalidKey(f"The key file {path} is not UTF-8 text. {_REMEDY}") from None
    except InvalidKey as error:
        raise InvalidKey(f"The key file {path} holds no usable key. {error} {_REMEDY}") from None


def ensure_keys(path: Path, new: Keys | None = None) -> Keys:
    """Return the key at `path`, first storing `new` or a fresh one if there is no file."""
    if not os.path.lexists(path):
        write_private(path, f"{(new or Keys.generate()).nsec}\n".encode(), overwrite=False)
    return read_keys(path)


def given_keys(private_key: str | None, key_file: str | None) -> Keys | None:
    """Return the key that a command's flags or variables name, if any."""
    if private_key and nip49.is_encrypted(private_key):
        raise InvalidKey(
            f"BUZZ_PRIVATE_KEY or --private-key is encrypted with a passphrase. {_TO_DECRYPT}"
        )
    if private_key:
        try:
            return Keys.parse(private_key)
        except InvalidKey as error:
            raise InvalidKey(f"BUZZ_PRIVATE_KEY or --private-key is not usable. {error}") from None
    return read_keys(Path(key_file).expanduser()) if key_file else None
