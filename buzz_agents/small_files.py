"""Read a file that a flag or a variable names, such as a prompt or a key."""

from pathlib import Path

from buzz_core.errors import InvalidInput

_MAX_BYTES = 2**20


def text_of(path: Path, called: str) -> str:
    """Errors say `called`, since a variable that should hold a path may hold a key by mistake."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {called}: {error.strerror}. Check the path.") from None
    if len(data) > _MAX_BYTES:
        raise InvalidInput(f"Cannot read {called}: it is over 1 MiB. Shorten it.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise InvalidInput(
            f"Cannot read {called}: it is not UTF-8 text. Save it as UTF-8."
        ) from None
