"""Uploaded files on disk, each named by its hash."""

import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filetype

from buzz_core.local.files import private_folder, sync
from buzz_core.protocol.chat.media import MP4, PICTURES, THUMBNAIL
from relay import limits, mp4
from relay.state import Blob

HEAD_BYTES = 8192

_UNKNOWN = ("application/octet-stream", "bin")
# What a browser would run as a page if a header were ever ignored.
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*(?=<).*?<(!doctype html|html|svg|script)\b", re.I | re.S)
_THUMBNAIL_SIZE = (320, 320)
_BLUR_PIXELS = 24


class UploadRejected(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def identify(head: bytes) -> tuple[str, str]:
    """Return a file's type and extension from its first bytes. What a client says is not used."""
    if _MARKUP.match(head):
        raise UploadRejected(415, "HTML and SVG are not accepted; put the file in an archive")
    found = filetype.guess(head) if head else None
    if found and found.mime == "image/apng":
        return ("image/png", "png")
    return (found.mime, found.extension.lower()) if found else _UNKNOWN


@dataclass(frozen=True)
class BlobStore:
    folder: Path

    def path(self, sha256: str, *, thumbnail: bool = False) -> Path:
        return self.folder / sha256[:2] / (f"{sha256}.{THUMBNAIL}" if thumbnail else sha256)

    def remove(self, sha256: str) -> None:
        for is_thumbnail in (False, True):
            self.path(sha256, thumbnail=is_thumbnail).unlink(missing_ok=True)

    def sweep(self, *, is_shared: bool) -> None:
        """Remove the uploads that a crash cut short. In a shared folder, others may be live."""
        for upload in self.folder.glob("incoming/*"):
            with suppress(OSError):
                if not is_shared or upload.stat().st_mtime < time.time() - 86_400:
                    shutil.rmtree(upload)

    @contextmanager
    def incoming(self) -> Iterator[Path]:
        """Yield a folder for one upload. Whatever is not kept goes with it."""
        folder = private_folder(self.folder / "incoming" / uuid.uuid4().hex)
        try:
            yield folder
        finally:
            shutil.rmtree(folder)

    def keep(self, upload: Path, sha256: str, type_: str, extension: str) -> Blob:
        """Check a finished upload, and move it into place durably."""
        thumbnail, size = upload.with_name(THUMBNAIL), upload.stat().st_size
        dim, blurhash = _examine_picture(upload, thumbnail) if type_ in PICTURES else (None, None)
        duration = mp4.duration_of(upload) if type_ == MP4 else None
        has_thumbnail = thumbnail.exists()
        folder = private_folder(self.path(sha256).parent)
        for source in [upload, thumbnail] if has_thumbnail else [upload]:
            source.chmod(0o600)
            sync(source)
            source.replace(self.path(sha256, thumbnail=source is thumbnail))
        sync(folder)
        sync(self.folder)
        details = (sha256, size, type_, extension, int(time.time()), dim, has_thumbnail)
        return Blob(*details, blurhash=blurhash, duration=duration)


def _examine_picture(upload: Path, thumbnail: Path) -> tuple[str, str | None]:
    """Write its thumbnail, and return its size and its blurhash."""
    # Late: a relay that gets no pictures need not hold these in memory.
    import blurhash
    from PIL import Image

    try:
        with Image.open(upload, formats=("GIF", "JPEG", "PNG", "WEBP")) as picture:
            dim = f"{picture.width}x{picture.height}"
            picture.draft("RGB", _THUMBNAIL_SIZE)
            small = None
            if picture.width * picture.height <= limits.THUMBNAIL_SOURCE_PIXELS:
                picture.load()  # A PNG may keep its metadata after its pixels.
                small = picture.convert("RGB")
                small.thumbnail(_THUMBNAIL_SIZE)
            if picture.info.get("exif") or picture.info.get("xmp"):
                raise UploadRejected(422, "the picture carries metadata (EXIF); strip it first")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise UploadRejected(400, "the picture is damaged or has too many pixels") from None
    if not small:
        return dim, None
    small.save(thumbnail, "JPEG")
    tiny, side = small.resize((_BLUR_PIXELS, _BLUR_PIXELS)), range(_BLUR_PIXELS)
    return dim, blurhash.encode([[tiny.getpixel((x, y)) for x in side] for y in side], 4, 3)
