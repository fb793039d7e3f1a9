"""Blossom uploads and downloads, streamed to and from the disk."""

import asyncio
import hashlib
import logging
import time
from functools import partial
from pathlib import Path

from aiohttp import web
from msgspec.structs import replace

from buzz_core.errors import InvalidInput, StorageError
from buzz_core.nostr import Event, nip98
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.chat import media
from buzz_core.protocol.kinds import Kind
from relay import blob_store, limits, refusal
from relay.audit import AuditAction
from relay.blob_store import BlobStore, UploadRejected
from relay.read import visibility
from relay.server.auth import Authenticator
from relay.server.http import HttpError, json_response, next_chunk
from relay.state import Blob
from relay.write.write_context import WriteContext

log = logging.getLogger(__name__)

_SAFE_HEADERS = {
    "Cache-Control": "private, max-age=3600",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
}


class MediaRoutes:
    def __init__(self, auth: Authenticator, files: BlobStore) -> None:
        self._auth = auth
        self._blob_store = files
        self._uploads = asyncio.Semaphore(limits.UPLOADS)
        self._examining = asyncio.Lock()  # One decoded picture in memory at a time.

    def routes(self) -> list[web.RouteDef]:
        return [
            web.put("/upload", self._upload),
            web.put("/media/upload", self._upload),
            web.get(r"/media/{sha256:[0-9a-f]{64}}{suffix:(\.[a-z0-9.]{1,16})?}", self._download),
        ]

    async def _upload(self, request: web.Request) -> web.Response:
        sha256 = request.headers.get("X-SHA-256", "").lower()
        if not is_hex_id(sha256):
            raise HttpError(401, "authentication failed: X-SHA-256 must hold the file's hash")
        login = self._login(request, "upload", sha256)
        self._auth.check_not_timed_out(login.pubkey)
        if self._uploads.locked():
            raise refusal.rate_limited("too many concurrent uploads; retry in 1s")
        try:
            async with self._uploads:
                blob = await self._receive(request, sha256, login)
        except UploadRejected as problem:
            raise HttpError(problem.status, problem) from None
        except (TimeoutError, ConnectionError):
            raise
        except (OSError, StorageError) as error:
            log.error("Cannot store an upload: %s", error)
            raise HttpError(507, "the relay cannot store the file; its disk may be full") from None
        await self._auth.community.commit(login.pubkey, partial(_record, self._blob_store, blob))
        url = partial(media.url, self._auth.origins.for_links(request), sha256)
        thumb = url(media.THUMBNAIL) if blob.has_thumbnail else None
        details = (sha256, blob.size, blob.type, blob.uploaded, blob.dim, thumb)
        return json_response(
            media.Descriptor(url(blob.extension), *details, blob.blurhash, blob.duration)
        )

    async def _receive(self, request: web.Request, sha256: str, login: Event) -> Blob:
        head, read = b"", partial(next_chunk, request, limits.BODY_SECONDS)
        while len(head) < blob_store.HEAD_BYTES and (chunk := await read()):
            head += chunk
        type_, extension = blob_store.identify(head[: blob_store.HEAD_BYTES])
        if type_ != media.MP4 and time.time() - login.created_at > media.LOGIN_AGE_SECONDS:
            raise HttpError(401, "authentication failed: the login is too old")
        limit = limits.UPLOAD_BYTES_BY_TYPE.get(type_, limits.UPLOAD_BYTES)
        with self._blob_store.incoming() as folder:
            upload = folder / "upload"
            if await _write(request, head, upload, limit) != sha256:
                raise HttpError(401, "authentication failed: the body does not match X-SHA-256")
            async with self._examining:
                return await asyncio.to_thread(
                    self._blob_store.keep, upload, sha256, type_, extension
                )

    async def _download(self, request: web.Request) -> web.StreamResponse:
        sha256, suffix = request.match_info["sha256"], request.match_info["suffix"][1:]
        reader = self._login(request, "get", sha256).pubkey
        blob = await self._auth.community.queries.with_snapshot(
            partial(visibility.fetchable, reader, sha256)
        )
        thumbnail = suffix == media.THUMBNAIL
        path = self._blob_store.path(sha256, thumbnail=thumbnail)
        if blob is None or not (thumbnail or suffix in ("", blob.extension)) or not path.exists():
            raise HttpError(404, "not found")
        headers = _SAFE_HEADERS | {"Content-Type": "image/jpeg" if thumbnail else blob.type}
        if not (blob.dim or blob.type == media.MP4):
            headers["Content-Disposition"] = "attachment"
        return web.FileResponse(path, headers=headers)

    def _login(self, request: web.Request, verb: media.Verb, sha256: str) -> Event:
        try:
            login = nip98.signed_event(request.headers.get("Authorization", ""), Kind.MEDIA_LOGIN)
            servers = media.check_login(login, verb, sha256, time.time())
            if servers and not any(self._auth.origins.named(name, request) for name in servers):
                raise InvalidInput("the login is for another server")
        except InvalidInput as problem:
            raise HttpError(401, f"authentication failed: {problem}") from None
        self._auth.admit(login, request)
        return login


async def _write(request: web.Request, head: bytes, upload: Path, limit: int) -> str:
    """Stream the body into a file, and return its hash."""
    digest = hashlib.sha256()
    size = 0
    chunk = head
    with upload.open("wb") as file:
        while chunk:
            size += len(chunk)
            if max(size, request.content_length or 0) > limit:
                raise HttpError(413, f"a file of this type is at most {limit // limits.MIB} MiB")
            digest.update(chunk)
            await asyncio.to_thread(file.write, chunk)
            chunk = await next_chunk(request, limits.BODY_SECONDS)
    return digest.hexdigest()


def _record(files: BlobStore, blob: Blob, write: WriteContext) -> None:
    if not files.path(blob.sha256).exists():
        raise refusal.rate_limited("an earlier copy of the file was being erased; retry in 1s")
    stored = write.store.blob(blob.sha256) or blob
    if write.actor not in stored.uploaders:
        write.store.put_blob(replace(stored, uploaders=(*stored.uploaders, write.actor)))
        write.audit(AuditAction.MEDIA_UPLOADED, blob.sha256)
