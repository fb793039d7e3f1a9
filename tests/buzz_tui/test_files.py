import io

import pytest
from PIL import Image

from buzz_core.client.api import transfers
from buzz_core.protocol.chat import messages
from tests.support.waiting import until


@pytest.fixture
def downloads(home, tmp_path):
    home.mkdir(mode=0o700)
    (home / "settings.toml").write_text(f"downloads = '{tmp_path / 'saved'}'")
    return tmp_path / "saved"


def photo(path):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "a camera's make"  # 6: to be turned a quarter.
    Image.new("RGB", (80, 40), "red").save(path, exif=exif)
    return path


async def test_a_file_stays_in_the_draft_goes_with_words_and_survives_an_edit(
    in_general, bo, tmp_path, downloads, monkeypatch
):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "build [1].log").write_bytes(b"x" * 700_000)
    monkeypatch.chdir(tmp_path)
    async with in_general() as ada:
        await ada.say("/attach")
        await ada.pick("Attach a file", "lo")
        await ada.pick("build [1].log")
        await ada.sees("│ [attached: build [1].log]")
    async with in_general() as ada:
        await ada.say("here it is")
        (message,) = await until(bo.general.unread)
        (file,) = message.files
        assert message.text == f"[build \\[1\\].log]({file.url}) here it is"
        await ada.sees("[file] build [1].log  700 kB")
        await until(lambda: not ada.workspace.state.outbox_entries)
        await ada.press("up", "e")
        await ada.pick("Edit message", " again")
        await ada.sees("here it is again (edited)", "[file] build")
        for name in ("build [1].log", "build [1] (2).log"):
            await ada.press("s")
            await until((downloads / name).exists)
            assert (downloads / name).read_bytes() == b"x" * 700_000


async def test_a_photo_loses_its_metadata_and_shows_inline(in_general, bo, tmp_path):
    async with in_general() as ada:
        await ada.say(f"/attach {photo(tmp_path / 'me.jpg')}")
        await ada.pick("[attached: me.jpg]")
        await ada.sees("[image] me.jpg", "▀▀▀▀▀▀▀▀")
        (message,) = await until(bo.general.unread)
    data = await transfers.preview(bo.client.http, message.files[0])
    assert b"camera" not in data and Image.open(io.BytesIO(data)).size == (40, 80)


async def test_without_colour_a_picture_is_a_labelled_link(in_general, bo, tmp_path, monkeypatch):
    file = await transfers.upload(bo.client.http, photo(tmp_path / "me.jpg"), lambda _: None)
    await bo.client.publish(messages.post(bo.general.id, f"look\n{file.markdown}", files=[file]))
    monkeypatch.setenv("NO_COLOR", "1")
    async with in_general() as ada:
        await ada.sees("[image] me.jpg")
        assert ada.where("[image]")[1] == ada.where("look")[1] + 1


async def test_a_bad_attachment_says_why_and_keeps_the_command(in_general, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "page").write_text("<html>")
    async with in_general() as ada:
        for name, why in (
            ("no", "No such"),
            ("empty", "is empty"),
            (".", "not a file"),
            ("page", "HTML"),
        ):
            await ada.say(f"/attach {tmp_path}/{name}")
            await ada.sees("│ /attach")
            await until(lambda why=why: any(why in n.message for n in ada.app._notifications))
            await ada.clear()


async def test_a_second_file_joins_the_first(in_general, bo, tmp_path):
    async with in_general() as ada:
        for name in ("one", "two"):
            (tmp_path / name).write_text(name)
            await ada.say(f"/attach {tmp_path / name}")
            await ada.sees(f"[attached: {name}]")
        await ada.press("enter")
        (message,) = await until(bo.general.unread)
        assert [file.name for file in message.files] == ["one", "two"]
        assert "/attach" not in message.text
