"""Read and write the text that a PNG holds in `tEXt` chunks."""

import io
from collections.abc import Iterator

MAGIC = b"\x89PNG\r\n\x1a\n"
_PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_MAX_SIDE = 1024
_MAX_PIXELS = 8192 * 4096


def texts_in(png: bytes) -> dict[str, bytes]:
    pairs = (chunk[8:-4].partition(b"\0") for chunk in _chunks(png) if chunk[4:8] == b"tEXt")
    return {name.decode("latin-1"): text for name, _, text in pairs}


def picture_in(png: bytes) -> bytes | None:
    """Return the picture without its texts, or `None` if it is a placeholder of one pixel."""
    kept = [chunk for chunk in _chunks(png) if chunk[4:8] in _PICTURE_CHUNKS]
    is_placeholder = not kept or kept[0][8:16] == (1).to_bytes(4) * 2
    return None if is_placeholder else MAGIC + b"".join(kept)


def with_text(name: str, text: bytes, picture: bytes | None) -> bytes:
    """Pillow writes the text ahead of the pixels, which is where Buzz looks for it."""
    from PIL import Image, PngImagePlugin  # Late: most runs write no picture.

    try:
        with Image.open(
            io.BytesIO(picture or b""), formats=("PNG", "JPEG", "GIF", "WEBP")
        ) as opened:
            if opened.width * opened.height > _MAX_PIXELS:
                raise ValueError("A small file can unpack to gigabytes.")
            opened.thumbnail((_MAX_SIDE, _MAX_SIDE))
            image = opened.convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        image = Image.new("RGBA", (1, 1))
    image.info.clear()
    info = PngImagePlugin.PngInfo()
    info.add_text(name, text.decode("ascii"))
    result = io.BytesIO()
    image.save(result, "PNG", pnginfo=info)
    return result.getvalue()


def _chunks(png: bytes) -> Iterator[bytes]:
    start = len(MAGIC)
    while (end := start + 12 + int.from_bytes(png[start : start + 4])) <= len(png):
        yield png[start:end]
        start = end
