"""Take out of a picture what is not needed to show it, such as where it was taken."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from buzz_core.errors import InvalidInput
from buzz_core.text import one_line

if TYPE_CHECKING:
    from PIL import Image

_METADATA = ("exif", "xmp", "XML:com.adobe.xmp", "comment")


def has_metadata(path: Path) -> bool:
    with _opened(path) as picture:
        return any(picture.info.get(name) for name in _METADATA)


def encoded_anew(path: Path, *, keeps_profile: bool) -> BinaryIO:
    """Without its colour profile, a still picture is converted so that it looks the same."""
    from PIL import ImageOps

    with _opened(path) as picture:
        format_ = "JPEG" if picture.format == "MPO" else picture.format
        is_animated = format_ != "JPEG" and getattr(picture, "is_animated", False)
        upright = picture if is_animated else ImageOps.exif_transpose(picture)
        profile = picture.info.get("icc_profile")
        if profile and not (keeps_profile or is_animated):
            upright = _in_srgb(upright, profile)
        for name in _METADATA:
            upright.info.pop(name, None)
        clean, kept = io.BytesIO(), profile if keeps_profile else None
        upright.save(
            clean, format_, quality=95, save_all=is_animated, icc_profile=kept, comment=b""
        )
        return clean


def _in_srgb(picture: Image.Image, profile: bytes) -> Image.Image:
    from PIL import ImageCms

    if picture.mode in ("RGB", "RGBA"):
        with suppress(ImageCms.PyCMSError):  # Viewers too pass over a profile that is damaged.
            srgb = ImageCms.createProfile("sRGB")
            ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, inPlace=True)
    return picture


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    from PIL import Image  # Late: most runs send no picture.

    try:
        with Image.open(path) as picture:
            picture.load()  # A PNG may keep its metadata after its pixels.
            yield picture
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise InvalidInput(
            f"The picture {one_line(path.name)} is damaged or too large. Put it in an archive."
        ) from None
