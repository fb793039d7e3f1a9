"""Turn a picture into a workspace's icon."""

import base64
import io
from pathlib import Path

from PIL import Image, ImageOps

from buzz_core.errors import InvalidInput
from buzz_core.text import one_line

_PIXELS = 128
"""Even noise of this size fits in what a relay takes."""


def data_url(path: Path) -> str:
    """Return the middle square of a picture, scaled down and without its metadata."""
    name, png = one_line(path.name), io.BytesIO()
    try:
        if not path.is_file():
            raise InvalidInput(f"There is no file {name}. Give a picture's path, or its URL.")
        with Image.open(path, formats=("GIF", "JPEG", "PNG", "WEBP")) as picture:
            upright = ImageOps.exif_transpose(picture).convert("RGBA")
        square = ImageOps.fit(upright, (_PIXELS, _PIXELS))
        square.info.clear()
        square.save(png, "PNG")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise InvalidInput(f"Cannot read {name}. Choose a PNG, JPEG, GIF or WebP.") from None
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
