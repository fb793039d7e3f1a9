"""A secret key in a file of its own, as one nsec or hex line."""

import os
from pathlib import Path

from buzz_core.errors import InvalidKey
from buzz_core.local.files import write_private
from buzz_core.nostr import Keys

_MAX_BYTES = 4096
_REMEDY = "Fix it or restore it from a backup; it has not been changed."


def read_keys(path: Path) -> Keys:
    try:
        with path.open("rb") as file:
            return Keys.parse(file.read(_MAX_BYTES).decode("utf-8-sig"))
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
    if private_key:
        try:
            return Keys.parse(private_key)
        except InvalidKey as error:
            raise InvalidKey(f"BUZZ_PRIVATE_KEY or --private-key is not usable. {error}") from None
    return read_keys(Path(key_file).expanduser()) if key_file else None
