import hashlib
import io
import json
import struct
import time

import blurhash
import pytest
from PIL import Image

from buzz_core.nostr import Template
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat import media, messages
from buzz_core.protocol.chat.media import Descriptor
from buzz_core.protocol.people import members
from relay import limits
from tests.support.relay import agent_of, person, running_relay


def picture(format_, **options):
    file = io.BytesIO()
    Image.new("RGB", (640, 480), "gold").save(file, format_, **options)
    return file.getvalue()


def exif():
    metadata = Image.Exif()
    metadata[0x010F] = "Camera"
    return metadata


async def uploaded(relay, who, data):
    status, answer = await relay.upload(who, data)
    assert status == 200, answer
    return Descriptor(**answer).named("file")


async def test_a_picture_goes_up_and_comes_back(relay):
    ada, data = person(), picture("PNG")
    file = await uploaded(relay, ada, data)
    assert file.url == f"{relay.address.http}/media/{hashlib.sha256(data).hexdigest()}.png"
    assert (file.size, file.type, file.dim) == (len(data), "image/png", "640x480")
    status, body, headers = await relay.download(ada, file.url)
    assert (status, body, headers["Content-Type"]) == (200, data, "image/png")
    assert (await relay.download(ada, file.url, Range="bytes=1-3"))[:2] == (206, b"PNG")
    assert Image.open(io.BytesIO((await relay.download(ada, file.thumb))[1])).size == (320, 240)


async def test_a_file_is_seen_only_through_an_event_that_links_to_it(relay):
    ada, bo, eve = await relay.peer(), await relay.peer(), await relay.peer()
    secret, eves = await ada.create(private=True), await eve.create(private=True)
    await ada.publish(members.add(secret, bo.key))
    file = await uploaded(relay, ada.identity, b"plans " * 100_000)

    async def statuses():
        return [
            (await relay.download(who, file.url))[0] for who in (None, bo.identity, eve.identity)
        ]

    assert await statuses() == [401, 404, 404]
    message = await ada.publish(messages.post(secret, file.url).with_tags(file.imeta()))
    assert "nonexistent blob" in await eve.refusal(messages.post(eves, "x").with_tags(file.imeta()))
    await eve.publish(messages.post(eves, f"I know its hash: {file.url}"))
    assert await statuses() == [401, 200, 404]
    assert (await relay.download(bo.identity, file.url))[2]["Content-Disposition"] == "attachment"
    await ada.publish(messages.retract(message.id))
    assert await statuses() == [401, 404, 404]
    file = await uploaded(relay, ada.identity, b"plans " * 100_000)  # The deletion erased it.
    avatar = await ada.publish(Template(0, json.dumps({"picture": file.url})))
    assert await statuses() == [401, 200, 200]
    await ada.publish(Template(0, "{}").replacing(avatar.created_at))
    assert await statuses() == [401, 404, 404]


async def test_a_closed_relay_serves_only_members_and_their_agents(tmp_path):
    ada = person()
    async with running_relay(tmp_path, owner=ada.key) as relay:
        file = await uploaded(relay, agent_of(ada), b"report")
        assert (await relay.upload(person(), b"spam"))[0] == 403
        assert (await relay.download(person(), file.url))[0] == 403


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\xef\xbb\xbf <!DOCTYPE HTML><p>", 415),
        (b'<?xml version="1.0"?>\n<!-- Drawn by hand -->\n<svg/>', 415),
        (picture("JPEG", exif=exif()), 422),
        (picture("PNG", exif=exif()), 422),
        (picture("PNG")[:-400], 400),
        (b"x" * 300_001, 413),
    ],
    ids=["html", "svg", "jpeg-exif", "png-exif", "cut-short", "too-big"],
)
async def test_a_refused_upload_leaves_nothing(relay, tmp_path, monkeypatch, data, status):
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 300_000)
    assert (await relay.upload(person(), data))[0] == status
    assert not [path for path in (tmp_path / "relay" / "media").rglob("*") if path.is_file()]


async def test_a_login_is_for_one_verb_file_server_and_minute(relay):
    ada, sha256 = person(), hashlib.sha256(b"data").hexdigest()
    expired = (("t", "upload"), ("x", sha256), ("expiration", str(int(time.time()) - 1)))
    for login in (
        media.login("get", sha256, relay.address),
        media.login("upload", "0" * 64, relay.address),
        media.login("upload", sha256, RelayAddress("elsewhere.example", 80)),
        Template(24242, "upload", expired),
    ):
        assert (await relay.upload(ada, b"data", login=login))[0] == 401
    assert (await relay.upload(ada, b"other data", sha256))[0] == 401


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("size 4", "size 5"),
        ("127.0.0.1", "elsewhere.example"),
        ("m application", "m image"),
        ("x ", "y "),
    ],
)
async def test_an_attachment_must_match_its_file(relay, old, new):
    ada = await relay.peer()
    room, tag = await ada.create(), (await uploaded(relay, ada.identity, b"data")).imeta()
    wrong = tuple(item.replace(old, new) for item in tag)
    assert (await ada.refusal(messages.post(room, "x").with_tags(wrong))).startswith(
        "invalid: imeta"
    )


def box(type_, content):
    return struct.pack(">I4s", 8 + len(content), type_) + content


def video(header):
    start = box(b"ftyp", b"isom\0\0\2\0isommp41") + box(b"free", bytes(9))
    return start + box(b"moov", box(b"iods", b"") + box(b"mvhd", header))


async def test_a_picture_gets_a_blurhash(relay):
    _, answer = await relay.upload(person(), picture("PNG"))
    assert blurhash.components(answer["blurhash"]) == (4, 3)
    assert blurhash.decode(answer["blurhash"], 4, 4)[2][2] == pytest.approx([255, 215, 0], abs=30)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        (struct.pack(">B11xII", 0, 600, 1500), 2.5),
        (struct.pack(">B19xIQ", 1, 1000, 90_000), 90),
        (struct.pack(">B11xII", 0, 0, 1), None),
        (b"\7", None),
        (b"\0", None),
    ],
)
async def test_a_video_gets_its_duration_if_it_has_one(relay, header, seconds):
    _, answer = await relay.upload(person(), video(header))
    assert (answer["type"], answer.get("duration")) == ("video/mp4", seconds)


async def test_a_videos_poster_is_a_stored_picture(relay):
    ada = await relay.peer()
    room = await ada.create()
    film, still = [await uploaded(relay, ada.identity, x) for x in (video(b""), picture("PNG"))]

    def post(poster):
        return messages.post(room, "Look").with_tags((*film.imeta(), f"image {poster}"))

    await ada.publish(post(still.url))
    assert "local /media/" in await ada.refusal(post(f"https://example.org{still.path}"))
    for poster in (film.url, "https://example.org/still.png", f"/media/{'0' * 64}.png"):
        assert "imeta image" in await ada.refusal(post(poster))


async def test_an_empty_file_is_a_plain_file(relay):
    status, answer = await relay.upload(person(), b"")
    assert (status, answer["size"], answer["type"]) == (200, 0, "application/octet-stream")
