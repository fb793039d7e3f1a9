"""Pictures in the timeline: by kitty's graphics protocol, or as coloured half blocks."""

import asyncio
import base64
import io
import itertools
import os
from collections.abc import Callable

from rich.color import Color, ColorSystem
from rich.style import Style
from rich.text import Text
from textual.cache import LRUCache
from textual.widget import Widget

from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError
from buzz_core.protocol.chat.media import File
from buzz_tui import settings, terminal

_MAX_COLUMNS, _MAX_ROWS = 60, 12
_CELL_PIXELS = (10, 20)
_MAX_SOURCE_PIXELS = 25_000_000
_KEPT = 200
"""More than a screen can hold, or those in view would evict each other. Each is a small PNG."""
_PLACEHOLDER = "\U0010eeee"
# The protocol numbers a picture's rows with these combining marks. Columns count on from 0.
_NUMBERS = "\u0305\u030d\u030e\u0310\u0312\u033d\u033e\u033f\u0346\u034a\u034b\u034c"
_CHUNK_CHARACTERS = 4096


class PictureRenderer:
    def __init__(self, owner: Widget, workspace: Workspace, on_change: Callable[[], None]) -> None:
        self._owner = owner
        self._workspace = workspace
        self._on_change = on_change
        self._loaded: LRUCache[str, bytes | None] = LRUCache(_KEPT)
        self._loading: set[str] = set()
        self._sent: LRUCache[tuple[str, int, int], Color] = LRUCache(_KEPT)
        self._colors = itertools.cycle(range(17, 231))
        self._decoding = asyncio.Lock()  # One picture at full size in memory at a time.

    def reset(self) -> None:
        """Try again those that failed, and send all to the terminal afresh."""
        self._sent.clear()
        for sha256 in [key for key in self._loaded.keys() if self._loaded[key] is None]:  # noqa: SIM118
            self._loaded.discard(sha256)

    def lines(self, file: File, width: int) -> list[Text]:
        """Return none if it cannot be shown. While it loads they are blank, so nothing jumps."""
        method = self._method()
        if method == "off" or file.pixels is None:
            return []
        columns, rows = _fit(*file.pixels, min(width, _MAX_COLUMNS))
        if file.sha256 not in self._loaded:
            if file.sha256 not in self._loading:
                self._loading.add(file.sha256)
                self._owner.run_worker(self._load(file))
            return [Text() for _ in range(rows)]
        if (picture := self._loaded[file.sha256]) is None:
            return []
        if method == "blocks":
            return _half_blocks(picture, columns, rows)
        key = (file.sha256, columns, rows)
        if key not in self._sent:
            self._sent[key] = self._transmit(picture, columns, rows)
        rest = _PLACEHOLDER * (columns - 1)
        style = Style(color=self._sent[key])
        return [Text(f"{_PLACEHOLDER}{row}{_NUMBERS[0]}{rest}", style) for row in _NUMBERS[:rows]]

    def _method(self) -> str:
        app = self._owner.app
        chosen = settings.current().images
        if app.no_color or app.console.color_system not in ("256", "truecolor"):
            return "off"
        is_kitty = os.environ.get("TERM") in ("xterm-kitty", "xterm-ghostty")
        if chosen != "auto":
            return chosen
        return "kitty" if is_kitty else "blocks"

    async def _load(self, file: File) -> None:
        from buzz_core.client.api import transfers  # Late: most starts show no picture.

        try:
            await self._workspace.client.wait_for_first_sync()
            async with self._decoding:
                data = await transfers.preview(self._workspace.client.http, file)
                self._loaded[file.sha256] = await asyncio.to_thread(_shrink, data)
        except BuzzError:
            self._loaded[file.sha256] = None
        self._loading.discard(file.sha256)
        self._on_change()

    def _transmit(self, png: bytes, columns: int, rows: int) -> Color:
        """Send a picture, and return the text colour that names it."""
        color = Color.from_triplet(Color.from_ansi(next(self._colors)).get_truecolor())
        number = int(color.get_truecolor().hex[1:], 16)
        if self._owner.app.console.color_system == "256":
            number = color.downgrade(ColorSystem.EIGHT_BIT).number or 0
        data = base64.b64encode(png).decode()
        keys = f"a=T,U=1,f=100,i={number},c={columns},r={rows},"
        for start in range(0, len(data), _CHUNK_CHARACTERS):
            end = start + _CHUNK_CHARACTERS
            control = f"{'' if start else keys}q=2,m={int(end < len(data))}"
            terminal.send(self._owner.app, f"\x1b_G{control};{data[start:end]}\x1b\\")
        return color


def _fit(width: int, height: int, max_columns: int) -> tuple[int, int]:
    columns = width / _CELL_PIXELS[0]
    rows = height / _CELL_PIXELS[1]
    scale = min(max_columns / columns, _MAX_ROWS / rows, 4)
    return max(round(columns * scale), 1), max(round(rows * scale), 1)


def _shrink(data: bytes) -> bytes | None:
    from PIL import Image

    largest = (_MAX_COLUMNS * _CELL_PIXELS[0], _MAX_ROWS * _CELL_PIXELS[1])
    try:
        with Image.open(io.BytesIO(data), formats=("GIF", "JPEG", "PNG", "WEBP")) as picture:
            if picture.width * picture.height > _MAX_SOURCE_PIXELS:
                return None
            picture.thumbnail(largest)
            white = Image.new("RGBA", picture.size, "white")
            png = io.BytesIO()
            Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB").save(png, "PNG")
            return png.getvalue()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None


def _half_blocks(png: bytes, columns: int, rows: int) -> list[Text]:
    from PIL import Image

    pixels = Image.open(io.BytesIO(png)).resize((columns, 2 * rows)).tobytes()
    colors = [Color.from_rgb(*pixels[start : start + 3]) for start in range(0, len(pixels), 3)]
    return [
        Text.assemble(
            *(
                ("▀", Style.from_color(colors[n], colors[n + columns]))
                for n in range(top, top + columns)
            )
        )
        for top in range(0, len(colors), 2 * columns)
    ]
