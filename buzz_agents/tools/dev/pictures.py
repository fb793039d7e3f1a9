"""Fetch a picture, and make it small enough for a model."""

import asyncio
import base64
import io
import os
from contextlib import suppress

import aiohttp
from PIL import Image, ImageOps

from buzz_agents.tools.dev import files
from buzz_agents.tools.identity import http_client_from_environment
from buzz_core.client.api import transfers
from buzz_core.client.identity import has_signer
from buzz_core.errors import InvalidInput, Unreachable
from buzz_core.protocol.chat import media
from buzz_core.text import one_line

MAX_SOURCE_BYTES = 20 * 2**20
MAX_RESULT_BYTES = 3 * 2**20
DEFAULT_SIDE = 1568
MIN_SIDE = 64
MAX_SIDE = 2048
_MAX_PIXELS = 64_000_000
_FETCH_SECONDS = 30
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_TOO_LARGE = "The picture is over 20 MB. Make a smaller copy first."


async def load(source: str, workdir: str | None) -> bytes:
    if source.startswith("data:"):
        return _decode_data_url(source)
    if not source.startswith(("http://", "https://")):
        path = files.resolve(source, workdir)
        return await asyncio.to_thread(files.read_bytes, path, MAX_SOURCE_BYTES)
    if (name := media.name_in(source)) and os.environ.get("BUZZ_RELAY_URL"):
        target = io.BytesIO()
        async with http_client_from_environment() as http:  # Only members get an attachment.
            await transfers.fetch(http, name, target, MAX_SOURCE_BYTES)
        return target.getvalue()
    return await _download(source)


def shrink(data: bytes, max_side: int | None) -> tuple[bytes, str]:
    """Return the picture upright, with no metadata, and its format."""
    side = min(max(max_side or DEFAULT_SIDE, MIN_SIDE), MAX_SIDE)
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as opened:
            is_photo = opened.format in ("JPEG", "MPO")
            if not is_photo and getattr(opened, "is_animated", False):
                raise InvalidInput("That is an animation. Save one frame of it, and view that.")
            if opened.width * opened.height > _MAX_PIXELS:
                raise Image.DecompressionBombError
            upright = ImageOps.exif_transpose(opened)
            picture = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    except Image.DecompressionBombError:
        raise InvalidInput("The picture has over 64 megapixels. Make a smaller copy.") from None
    except (OSError, ValueError, SyntaxError):
        raise InvalidInput(
            "That is not a whole PNG, JPEG, GIF or WebP picture. Convert it."
        ) from None
    picture.info.clear()
    while True:
        picture.thumbnail((side, side))
        for format_ in ("jpeg",) if is_photo else ("png", "jpeg"):
            result = io.BytesIO()
            converted = picture if format_ == "png" else picture.convert("RGB")
            converted.save(result, format_, quality=85)
            if result.tell() <= MAX_RESULT_BYTES:
                return result.getvalue(), format_
        side = side * 3 // 4


def _decode_data_url(url: str) -> bytes:
    header, _, payload = url.partition(",")
    if len(payload) > MAX_SOURCE_BYTES * 4 // 3 + 4:
        raise InvalidInput(_TOO_LARGE)
    if header.endswith(";base64"):
        with suppress(ValueError):
            return base64.b64decode(payload)
    raise InvalidInput("A data URL must look like data:image/png;base64,… and be whole.")


async def _download(url: str) -> bytes:
    data = bytearray()
    timeout = aiohttp.ClientTimeout(total=_FETCH_SECONDS)
    uses_proxy = has_signer()  # A sandbox has no other way out.
    try:
        async with (
            aiohttp.ClientSession(
                timeout=timeout, raise_for_status=True, trust_env=uses_proxy
            ) as http,
            http.get(url) as response,
        ):
            async for chunk in response.content.iter_any():
                data += chunk
                if len(data) > MAX_SOURCE_BYTES:
                    raise InvalidInput(_TOO_LARGE)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        cause = one_line(str(error)) or "it took too long"
        raise Unreachable(f"The picture could not be fetched: {cause}. Check the URL.") from None
    return bytes(data)
