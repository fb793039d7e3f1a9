"""Pictures and files: from a request into a prompt, and from an answer onto the relay."""

import asyncio
import base64
import io
import logging
import mimetypes
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from buzz_agents.harness.acp.answer import AnswerChunks
from buzz_agents.harness.acp.runtime import Block, Runtime, text_blocks
from buzz_agents.harness.guests import Guests
from buzz_agents.harness.output.publisher import ClosingAnswer
from buzz_agents.harness.scheduling.request import AgentRequest, conversation_of
from buzz_agents.harness.turn.prompt import indented
from buzz_core.client.api import transfers
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import BuzzError
from buzz_core.local.files import write_private
from buzz_core.protocol.chat import media
from buzz_core.protocol.chat.media import File
from buzz_core.protocol.chat.messages import Message
from buzz_core.text import one_line, size_label

log = logging.getLogger(__name__)

_MAX_FILES = 20
_MAX_FILE_BYTES = 50 * 2**20
_MAX_TEXT_BYTES = 200_000
"""In one prompt. The rest the model reads from the files."""
_MAX_PICTURE_BYTES = 3_500_000
"""As base64 it is then under Anthropic's 5 MB."""
_MAX_PIXELS = 2000


@dataclass(frozen=True)
class Attachments:
    http: HttpClient
    folder_for: Callable[[Guests], Path]
    """Each turn has a folder in one, which goes with the turn, since its request may be deleted."""

    async def blocks(
        self, turn_id: str, requests: Sequence[AgentRequest], runtime: Runtime
    ) -> list[Block]:
        files = {x.sha256: x for each in requests for x in _files_of(each)}
        blocks: list[Block] = []
        room = _MAX_TEXT_BYTES
        folder = self.folder_for(conversation_of(requests[0]).guests if requests else Guests())
        for file in list(files.values())[:_MAX_FILES]:
            heading = f"[Attachment] {file.name} ({file.type}, {size_label(file.size)})"
            try:
                if file.size > _MAX_FILE_BYTES:
                    raise BuzzError("It is too large to bring to you.")
                path = await transfers.save(self.http, file, folder / turn_id, lambda _: None)
            except BuzzError as error:
                blocks += text_blocks([f"{heading}\n{error} Get it: buzz media get {file.sha256}"])
                continue
            blocks += text_blocks([f"{heading}\nUntil your turn ends it is at {path}"])
            takes_pictures = runtime.declares("promptCapabilities", "image")
            if file.type in media.PICTURES and takes_pictures:
                blocks += await asyncio.to_thread(_picture_blocks, path, file)
            elif file.size <= room and (text := _text_in(path)):
                room -= file.size
                blocks += text_blocks([f"Its text:\n    {indented(text)}"])
        return blocks

    async def answer_of(self, turn_id: str, chunks: AnswerChunks) -> ClosingAnswer:
        """Store the answer's pictures on the relay, or say in it why one is missing."""
        texts, files = [chunks.text], []
        for number, picture in enumerate(chunks.pictures, 1):
            extension = mimetypes.guess_extension(picture.type) or ""
            path = self.folder_for(Guests()) / turn_id / f"answer-{number}{extension}"
            try:
                write_private(path, base64.b64decode(picture.base64))
                files.append(await transfers.upload(self.http, path))
            except (BuzzError, ValueError) as error:
                log.warning("Could not store a picture: %s", error)
                texts.append("(I could not post a picture; my log says why.)")
        text = "\n\n".join(filter(None, dict.fromkeys(texts)))
        return ClosingAnswer(text, tuple(files), is_narration=chunks.is_narration)

    def remove(self, turn_id: str = "") -> None:
        for folder in self.folder_for(Guests()).parent.glob(f"*/{turn_id}" if turn_id else "*"):
            shutil.rmtree(folder, ignore_errors=True)


def _files_of(request: AgentRequest) -> list[File]:
    """An edit may have taken a file's link out."""
    files = Message.parse(request.event).files
    return [x for x in files if request.text == request.event.content or x.url in request.text]


def _picture_blocks(path: Path, file: File) -> list[Block]:
    data, type_ = path.read_bytes(), file.type
    if len(data) > _MAX_PICTURE_BYTES or max(file.pixels or (0, 0)) > _MAX_PIXELS:
        from PIL import Image  # Late: it is slow to load, and few pictures are this large.

        try:
            with Image.open(path) as picture:
                picture.thumbnail((_MAX_PIXELS, _MAX_PIXELS))
                smaller = io.BytesIO()
                picture.convert("RGB").save(smaller, "JPEG", quality=88)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            log.warning("Could not scale a picture down: %s", one_line(str(error)))
            return []
        data, type_ = smaller.getvalue(), "image/jpeg"
    return [{"type": "image", "mimeType": type_, "data": base64.b64encode(data).decode()}]


def _text_in(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        return ""
    return "" if "\0" in text else text
