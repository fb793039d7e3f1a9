"""Files to and from a relay, streamed and checked against their hashes."""

import asyncio
import hashlib
import io
import itertools
import os
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import BinaryIO

from buzz_core.client.transport.failures import HasMetadata
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import InvalidInput, NotFound, Refused
from buzz_core.local import pictures
from buzz_core.local.files import private_file
from buzz_core.protocol.chat import media
from buzz_core.protocol.chat.media import File
from buzz_core.text import one_line

MAX_BYTES = 500 * 2**20
MAX_PREVIEW_BYTES = 4 * 2**20

_CHUNK_BYTES = 2**18

Progress = Callable[[float], object]
"""Called with the part that is done, from 0 to 1."""


async def upload(http: HttpClient, path: Path, progress: Progress = lambda _: None) -> File:
    return (await store(http, path, progress)).named(path.name)


async def store(
    http: HttpClient, path: Path, progress: Progress = lambda _: None
) -> media.Descriptor:
    """Store a file on the relay. A picture goes without its metadata, such as its location."""
    try:
        return await _store(http, path, progress, is_strict=False)
    except HasMetadata:  # To Buzz's relay, so is a screenshot's colour profile or resolution.
        if not _is_picture(path):
            raise
        return await _store(http, path, progress, is_strict=True)


async def _store(
    http: HttpClient, path: Path, progress: Progress, *, is_strict: bool
) -> media.Descriptor:
    try:
        with await asyncio.to_thread(_open_clean, path, is_strict) as file:
            sha256 = await asyncio.to_thread(_hash, file)
            size = file.seek(0, os.SEEK_END)

            async def chunks() -> AsyncIterator[bytes]:
                file.seek(0)
                while chunk := file.read(_CHUNK_BYTES):
                    yield chunk
                    progress(file.tell() / size)

            return await http.upload(sha256, size, chunks)
    except OSError as error:
        raise NotFound(
            f"Cannot read {one_line(str(path))}: {error.strerror}. Check the path."
        ) from None


async def save(http: HttpClient, file: File, folder: Path, progress: Progress) -> Path:
    """Download a file into a folder, under a name that is not taken, and return its path."""
    wanted = folder / file.name
    others = (wanted.with_stem(f"{wanted.stem} ({number})") for number in itertools.count(2))
    path = next(each for each in itertools.chain([wanted], others) if not os.path.lexists(each))
    with private_file(path, overwrite=False) as target:
        await _download(http, file, target, progress)
    return path


async def preview(http: HttpClient, file: File) -> bytes:
    """Return a picture or, if that is large, its thumbnail."""
    target = io.BytesIO()
    if file.size <= MAX_PREVIEW_BYTES:
        await _download(http, file, target, lambda _: None)
    else:
        path = f"/media/{file.sha256}.{media.THUMBNAIL}"
        await http.download(path, file.sha256, MAX_PREVIEW_BYTES, target.write)
    return target.getvalue()


async def fetch(http: HttpClient, name: str, target: BinaryIO, max_bytes: int = MAX_BYTES) -> None:
    """Download by `hash` or `hash.ext`, and only ever from our own relay."""
    sha256 = name.partition(".")[0]
    await http.download(f"/media/{name}", sha256, max_bytes, target.write)
    if not name.endswith(media.THUMBNAIL) and _hash(target) != sha256:
        raise Refused("What the relay sent does not match its hash. Ask its sender for the file.")


async def _download(http: HttpClient, file: File, target: BinaryIO, progress: Progress) -> None:
    digest = hashlib.sha256()

    def on_chunk(chunk: bytes) -> None:
        digest.update(chunk)
        target.write(chunk)
        progress(target.tell() / file.size)

    await http.download(file.path, file.sha256, min(file.size, MAX_BYTES), on_chunk)
    if digest.hexdigest() != file.sha256:
        raise Refused(f"What the relay sent is not {file.name}. Ask its sender to attach it again.")


def _hash(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    file.seek(0)
    while chunk := file.read(_CHUNK_BYTES):
        digest.update(chunk)
    return digest.hexdigest()


def _open_clean(path: Path, is_strict: bool) -> BinaryIO:
    size, name = path.stat().st_size, one_line(path.name)
    if not path.is_file():
        raise InvalidInput(f"{name} is not a file. To send a folder, put it in an archive.")
    if not 0 < size <= MAX_BYTES:
        problem = f"larger than {MAX_BYTES // 2**20} MiB" if size else "empty"
        raise InvalidInput(f"{name} is {problem}. Choose another file.")
    if _is_picture(path) and (is_strict or pictures.has_metadata(path)):
        return pictures.encoded_anew(path, keeps_profile=not is_strict)
    return path.open("rb")


def _is_picture(path: Path) -> bool:
    import filetype  # Late: most messages have no file.

    return filetype.guess_mime(path) in (*media.PICTURES, "image/apng")
