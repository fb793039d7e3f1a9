"""Files on a relay (Blossom): logins for them, and the `imeta` tags that attach them."""

import re
import time
from collections.abc import Iterable
from typing import Literal, Self

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Template
from buzz_core.nostr.address import RelayAddress
from buzz_core.nostr.event import Tag
from buzz_core.protocol.kinds import Kind
from buzz_core.text import one_line

Verb = Literal["upload", "get"]

MP4 = "video/mp4"
PICTURES = ("image/gif", "image/jpeg", "image/png", "image/webp")
MAX_FILES = 20
THUMBNAIL = "thumb.jpg"

LOGIN_AGE_SECONDS, VIDEO_LOGIN_AGE_SECONDS = 600, 3600

_LOGIN_SECONDS = 60
_MAX_SECONDS_AHEAD = 60  # As for every other login. Buzz allows 5.
_LINK = re.compile(r"/media/([0-9a-f]{64})")
_URL = re.compile(
    r"(?P<origin>https?://[^/]+)?/media/(?P<hash>[0-9a-f]{64})\.(?P<ext>[a-z0-9]{1,8})"
)
_NAME = re.compile(r"(?:(?:https?://[^/]+)?/media/)?([0-9a-f]{64}(?:\.thumb)?(?:\.[a-z0-9]{1,8})?)")
_REQUIRED = {"url", "m", "x", "size"}
_OPTIONAL = {"dim", "blurhash", "alt", "thumb", "fallback", "filename"}
_VIDEO_ONLY = {"duration", "bitrate", "image"}
_FILENAME = re.compile(r"[^/\\\x00-\x1f\x7f]{1,255}")


class File(msgspec.Struct, frozen=True):
    """A file on a message."""

    name: str
    """Safe to print, and to use as one part of a path."""
    url: str
    sha256: str
    type: str
    size: int
    dim: str = ""
    thumb: str = ""
    blurhash: str = ""
    duration: str = ""
    """Buzz's apps draw these two before the file has loaded."""

    @classmethod
    def all_of(cls, event: Event) -> tuple[Self, ...]:
        """Return an event's files, skipping any that are malformed."""
        described = map(_fields_of, event.tags_named("imeta")[:MAX_FILES])
        return tuple(
            cls(
                name=safe_name(fields.get("filename") or f"{url['hash'][:8]}.{url['ext']}"),
                url=url[0],
                sha256=url["hash"],
                type=one_line(fields.get("m", ""), 100),
                size=int(fields["size"]),
                dim=fields.get("dim", ""),
                thumb=fields.get("thumb", ""),
                blurhash=fields.get("blurhash", ""),
                duration=fields.get("duration", ""),
            )
            for fields in described
            if (url := _URL.fullmatch(fields.get("url", ""))) and _is_number(fields.get("size", ""))
        )

    @property
    def path(self) -> str:
        """Its route. The host in `url` is the sender's choice, so it is never fetched from."""
        return self.url[self.url.rindex("/media/") :]

    @property
    def pixels(self) -> tuple[int, int] | None:
        width, _, height = self.dim.partition("x")
        is_sized = self.type in PICTURES and _is_number(width) and _is_number(height)
        return (max(int(width), 1), max(int(height), 1)) if is_sized else None

    @property
    def markdown(self) -> str:
        """The line that Buzz's desktop app needs in the text before it shows the file."""
        if self.type in PICTURES or self.type == MP4:
            return f"![{self.type.partition('/')[0]}]({self.url})"
        label = re.sub(r"[][\\`*<]", r"\\\g<0>", self.name)
        return f"[{label}]({self.url})"

    def imeta(self) -> Tag:
        fields = {"url": self.url, "m": self.type, "x": self.sha256, "size": self.size}
        fields |= {"dim": self.dim, "blurhash": self.blurhash, "thumb": self.thumb}
        fields |= {"duration": self.duration if self.type == MP4 else "", "filename": self.name}
        return ("imeta", *(f"{name} {value}" for name, value in fields.items() if value))


class Descriptor(msgspec.Struct, omit_defaults=True):
    """The relay's answer to an upload."""

    url: str
    sha256: str
    size: int
    type: str
    uploaded: int
    dim: str | None = None
    thumb: str | None = None
    blurhash: str | None = None
    duration: float | None = None

    def named(self, name: str) -> File:
        details = (self.sha256, self.type, self.size, self.dim or "", self.thumb or "")
        return File(
            safe_name(name), self.url, *details, self.blurhash or "", str(self.duration or "")
        )


class Attachment(msgspec.Struct, frozen=True):
    """What an `imeta` tag claims."""

    origins: tuple[RelayAddress, ...]
    sha256: str
    extension: str
    type: str
    size: int
    poster: str | None = None
    """The hash of the picture that stands for a video."""

    @classmethod
    def parse(cls, tag: Tag) -> Self:
        fields = _fields_of(tag)
        if not fields.keys() >= _REQUIRED:
            raise InvalidInput("imeta tag must include url, m, x, and size")
        allowed = _REQUIRED | _OPTIONAL | (_VIDEO_ONLY if fields["m"] == MP4 else set())
        if not fields.keys() <= allowed:
            raise InvalidInput("imeta tag has a key that is not allowed for its type")
        url = _URL.fullmatch(fields["url"])
        if url is None:
            raise InvalidInput("imeta url must be a local /media/ path")
        if url["hash"] != fields["x"]:
            raise InvalidInput("imeta url hash does not match x")
        thumbnail = fields["url"].removesuffix(url["ext"]) + THUMBNAIL
        if fields.get("thumb", thumbnail) != thumbnail:
            raise InvalidInput("imeta thumb must be a local .thumb.jpg path")
        if not _FILENAME.fullmatch(fields.get("filename", "any")):
            raise InvalidInput("imeta filename must be 1-255 chars, with no path separators")
        if not _is_number(fields["size"]):
            raise InvalidInput("imeta size must be a positive integer")
        poster = _URL.fullmatch(fields["image"]) if "image" in fields else None
        if "image" in fields and not poster:
            raise InvalidInput("imeta image must be a local /media/ path")
        origins = tuple(RelayAddress.parse(x["origin"]) for x in (url, poster) if x and x["origin"])
        details = (url["hash"], url["ext"], fields["m"], int(fields["size"]))
        return cls(origins, *details, poster["hash"] if poster else None)


def with_links(text: str, files: Iterable[File]) -> str:
    """Buzz's desktop app shows only the files whose URLs are in the text."""
    missing = [file.markdown for file in files if file.url not in text]
    return "\n".join(filter(None, (text.rstrip("\n"), *missing))) if missing else text


def safe_name(name: str) -> str:
    """Make a name that cannot leave its folder, hide, pass for a flag or be too long."""
    line = re.sub(r"[/\\]", "_", one_line(name, 1000))
    return line.encode()[-200:].decode(errors="ignore").lstrip(". -") or "file"


def _fields_of(tag: Tag) -> dict[str, str]:
    return {name: value for name, _, value in (item.partition(" ") for item in tag[1:])}


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) <= 12


def attachments_of(event: Event) -> list[Attachment]:
    return [Attachment.parse(tag) for tag in event.tags_named("imeta")]


def files_linked_by(event: Event) -> set[str]:
    """Return the hash in every media URL: of an attachment, an avatar, an emoji or a link."""
    text = event.to_json().decode()
    return set(_LINK.findall(text)) if "/media/" in text else set()


def name_in(text: str) -> str | None:
    """Return `hash` or `hash.ext` from a media URL, or from just that."""
    found = _NAME.fullmatch(text.strip())
    return found[1] if found else None


def url(relay: RelayAddress, sha256: str, extension: str) -> str:
    return f"{relay.http}/media/{sha256}.{extension}"


def login(verb: Verb, sha256: str, relay: RelayAddress, now: int | None = None) -> Template:
    now = now or int(time.time())
    expiry = str(now + _LOGIN_SECONDS)
    fields = (("t", verb), ("x", sha256), ("expiration", expiry), ("server", relay.authority))
    return Template(Kind.MEDIA_LOGIN, f"{verb} a file", fields, now)


def check_login(event: Event, verb: Verb, sha256: str, now: float) -> list[str]:
    """Check a signed login, and return the servers to which it is limited, if any."""
    expiry, servers = event.value("expiration") or "", event.values("server")
    if event.value("t") != verb or not event.content.strip():
        raise InvalidInput(f"the login must have content and the tag t={verb}")
    if not _is_number(expiry) or int(expiry) <= now:
        raise InvalidInput("the login has expired")
    if not -_MAX_SECONDS_AHEAD <= now - event.created_at <= VIDEO_LOGIN_AGE_SECONDS:
        raise InvalidInput("the login's date is too far from the relay's clock")
    covers_server = verb == "get" and servers and not event.values("x")
    if sha256 not in event.values("x") and not covers_server:
        raise InvalidInput("the login is for another file")
    return servers
