"""The files under a folder or in a zip. No path leads out of it, and nothing large is unpacked."""

import hashlib
import io
import os
import posixpath
import stat
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path

from buzz_core.local.files import replacing, writing
from buzz_core.personas.parsing.problems import FileProblem

MAX_FILES = 5000
MAX_TEXT_BYTES = 2 * 2**20
MAX_TOTAL_BYTES = 100 * 2**20
MAX_FILE_BYTES = 20 * 2**20
_IGNORED_NAMES = (".git", ".DS_Store", "__MACOSX", "__pycache__", "node_modules")
_OUTSIDE_ROOT = (
    "This path leads out of its pack or project. Put the file inside, and name it from there."
)
_DAMAGED = "This zip is damaged or encrypted. Make it again."
_NOT_A_PACK = "This is not a pack. Give a pack's folder, or its zip."
_TOO_MUCH = f"It holds over {MAX_FILES:,} files or 100 MB. Take out what is not needed."


class FileTree(ABC):
    def __init__(self, label: str) -> None:
        """`label` stands for the root in messages."""
        self._root_label = label

    @abstractmethod
    def has(self, path: str) -> bool: ...

    @abstractmethod
    def paths_in(self, folder: str) -> list[str]:
        """Return the paths of all the files below a folder, in order."""

    @abstractmethod
    def _read(self, path: str, limit: int) -> bytes: ...

    def label(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._root_label, path))

    def read(self, path: str, limit: int = MAX_TEXT_BYTES) -> bytes:
        if not is_inside(path):
            raise FileProblem(self.label(path), _OUTSIDE_ROOT)
        return self._read(posixpath.normpath(path), limit)

    def text(self, path: str) -> str:
        return decode(self.read(path), self.label(path))

    def files(self, folder: str) -> dict[str, bytes]:
        found, size = {}, 0
        for path in self.paths_in(folder):
            found[path] = self.read(path, MAX_FILE_BYTES)
            if (size := size + len(found[path])) > MAX_TOTAL_BYTES:
                raise FileProblem(self.label(folder), _TOO_MUCH)
        return found


class FolderTree(FileTree):
    def __init__(self, root: Path, label: str | None = None) -> None:
        super().__init__(str(root) if label is None else label)
        self._root = Path(os.path.realpath(root))

    def has(self, path: str) -> bool:
        return os.path.lexists(self._root / path)

    def paths_in(self, folder: str) -> list[str]:
        found: list[str] = []
        for parent, folders, files in os.walk(self._root / folder):
            folders[:] = [name for name in folders if name not in _IGNORED_NAMES]
            base = Path(parent).relative_to(self._root)
            found += ((base / name).as_posix() for name in files if name not in _IGNORED_NAMES)
            if len(found) > MAX_FILES:
                raise FileProblem(self.label(folder), _TOO_MUCH)
        return sorted(found)

    def _read(self, path: str, limit: int) -> bytes:
        real = Path(os.path.realpath(self._root / path))
        if not real.is_relative_to(self._root):
            raise FileProblem(self.label(path), _OUTSIDE_ROOT)
        return read_bytes(real, limit, self.label(path))


class MemoryTree(FileTree):
    def __init__(self, files: Mapping[str, bytes], label: str = "") -> None:
        super().__init__(label)
        self._files = files

    def has(self, path: str) -> bool:
        return posixpath.normpath(path) in self._files

    def paths_in(self, folder: str) -> list[str]:
        return sorted(path for path in self._files if path.startswith(f"{folder}/"))

    def _read(self, path: str, limit: int) -> bytes:
        if path not in self._files:
            raise FileProblem(self.label(path), "There is no such file. Add it, or fix the path.")
        return check_size(self._files[path], limit, self.label(path))


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES, shown: object = None) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise FileProblem(shown or path, "This is not a plain file. Name one.")
        with path.open("rb") as file:
            return check_size(file.read(limit + 1), limit, shown or path)
    except OSError as error:
        raise FileProblem.unreadable(shown or path, error) from None


def check_size(data: bytes, limit: int, file: object) -> bytes:
    if len(data) > limit:
        raise FileProblem(file, f"It is over the limit of {limit // 1024:,} KiB. Make it smaller.")
    return data


def decode(data: bytes, file: object) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FileProblem(file, "It is not UTF-8 text. Save it as UTF-8.", line) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise FileProblem(file, "It holds a NUL byte, which text does not. Save it as UTF-8.", line)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def unzipped(path: Path, marker: str) -> MemoryTree:
    """`marker` is a file at the top, which may lie within one wrapping folder."""
    data = read_bytes(path, MAX_TOTAL_BYTES)
    if os.path.lexists(checksum := path.with_name(f"{path.name}.sha256")):
        stated = decode(read_bytes(checksum), checksum).lower().split()[:1]
        if stated != [hashlib.sha256(data).hexdigest()]:
            raise FileProblem(path, f"It does not match {checksum.name}. Download both again.")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            files = dict(_members(archive, path))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError):
        reason = _DAMAGED if data.startswith(b"PK") else _NOT_A_PACK
        raise FileProblem(path, reason) from None
    tops = (name.removesuffix(marker) for name in files if f"/{name}".endswith(f"/{marker}"))
    top = min(tops, key=len, default="")
    inner = {name.removeprefix(top): data for name, data in files.items() if name.startswith(top)}
    return MemoryTree(inner, str(path))


def zipped(files: Mapping[str, bytes]) -> bytes:
    result = io.BytesIO()
    with zipfile.ZipFile(result, "w") as archive:
        for path, data in files.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = (0o755 if is_script(data) else 0o644) << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return result.getvalue()


def is_inside(path: str) -> bool:
    parts = path.replace("\\", "/").split("/")
    return bool(parts[0]) and ".." not in parts and not parts[0].endswith(":") and "\0" not in path


def is_script(data: bytes) -> bool:
    return data.startswith(b"#!")


def save(path: Path, data: bytes) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(data)
        if is_script(data):
            path.chmod(path.stat().st_mode | stat.S_IXUSR)


def _members(archive: zipfile.ZipFile, path: Path) -> Iterator[tuple[str, bytes]]:
    members = archive.infolist()
    if len(members) > MAX_FILES or sum(each.file_size for each in members) > MAX_TOTAL_BYTES:
        raise FileProblem(path, _TOO_MUCH)
    for member in members:
        name = member.filename.replace("\\", "/")
        if not is_inside(name) or stat.S_ISLNK(member.external_attr >> 16):
            raise FileProblem(f"{path}/{name}", _OUTSIDE_ROOT)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise FileProblem(
                path, "This zip uses a rare compression. Make it again with plain zip."
            )
        if not name.endswith("/") and set(name.split("/")).isdisjoint(_IGNORED_NAMES):
            with archive.open(member) as file:
                # With a size, it stops there even if the header lies.
                yield posixpath.normpath(name), file.read(member.file_size)
