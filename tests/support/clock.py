"""A clock that a test can step. A program loads a copy of this file as its `sitecustomize`."""

import mmap
import struct
import time
from pathlib import Path

SECONDS = struct.Struct("q")


class Clock:
    """That of a program that has its `variables`, and of the Python programs in its sandboxes."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        (folder / "sitecustomize.py").write_text(Path(__file__).read_text())
        (folder / "ahead").write_bytes(SECONDS.pack(0))
        self.variables = {
            "PYTHONPATH": str(folder),
            "BUZZ_ACP_ALLOW_VARIABLE": "PYTHONPATH",
            "BUZZ_ACP_ALLOW_READ": str(folder),
        }

    def set_ahead(self, seconds):
        with (self.folder / "ahead").open("r+b") as file:
            file.write(SECONDS.pack(seconds))


if __name__ == "sitecustomize":
    with Path(__file__).with_name("ahead").open("rb") as _file:
        _ahead = mmap.mmap(_file.fileno(), 0, access=mmap.ACCESS_READ)
    _true_ns = time.time_ns
    time.time_ns = lambda: _true_ns() + SECONDS.unpack(_ahead)[0] * 10**9
    time.time = lambda: time.time_ns() / 10**9
