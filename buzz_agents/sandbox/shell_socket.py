"""How `buzz tasks shell` asks a harness for a shell: a Unix socket in the agent's folder.

The caller sends one byte with three descriptors, for the command's standard streams, and then a
`ShellRequest` as a line of JSON. Each reply is such a line. Closing its side ends the command.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

NAME = "shell.sock"
MAX_REQUEST_BYTES = 2**20

_MAX_ADDRESS_BYTES = 100


class ShellRequest(msgspec.Struct, frozen=True):
    checkout: str
    command: tuple[str, ...]
    variables: dict[str, str]
    programs: tuple[str, ...]
    """The whole paths of the caller's shell and editor, which the sandbox must have."""


class Opened(msgspec.Struct, frozen=True, tag=True):
    is_sandboxed: bool


class Notice(msgspec.Struct, frozen=True, tag=True):
    text: str


class Exited(msgspec.Struct, frozen=True, tag=True):
    code: int


class Failed(msgspec.Struct, frozen=True, tag=True):
    """It did not start, or was ended."""

    text: str


Reply = Opened | Notice | Exited | Failed


def line_of(message: ShellRequest | Reply) -> bytes:
    return msgspec.json.encode(message) + b"\n"


@contextmanager
def address_in(folder: Path, name: str = NAME) -> Iterator[str]:
    """A socket's address holds about 100 bytes, so a longer one goes by way of a link."""
    if len(os.fsencode(folder / name)) <= _MAX_ADDRESS_BYTES:
        yield str(folder / name)
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        (link := Path(short, "agent")).symlink_to(folder)
        yield str(link / name)
