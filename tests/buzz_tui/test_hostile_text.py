"""Other people's text, on every screen that shows it."""

import pytest
from rich.cells import cell_len

from buzz_core.client.api import transfers
from buzz_core.nostr import Template
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.people import members, profiles
from buzz_core.text import printable
from buzz_tui import fuzzy
from tests.support.waiting import until

MARKUP = "[/] [@click=app.quit]x"
NASTY = f"{MARKUP} \x1b[2J\x1b]52;c;AA\x07\x9b1m\u202e 界👩‍👩‍👧"


@pytest.mark.parametrize("size", [(80, 24), (120, 36)])
async def test_it_stays_inert_and_in_its_columns_everywhere(relay, ada_on, tmp_path, size):
    eve = await relay.workspace("Eve")
    await eve.client.publish(
        Template(
            0,
            profiles.describe("x", NASTY).content.replace('"x"', '"[/]\\u001b"'),
            created_at=eve.state.people.records[eve.me].created_at + 1,
        )
    )
    await eve.client.set_status(NASTY)
    room = await eve.client.create_channel(NASTY, NASTY, private=False)
    await eve.client.update_channel(room, ChannelChanges(topic=NASTY, purpose=NASTY))
    await eve.save_canvas(room, f"# {NASTY}", None)
    (tmp_path / "file").write_text("x")
    file = await transfers.upload(eve.client.queries.http, tmp_path / "file", lambda _: None)
    named = (*file.imeta()[:-1], f"filename {MARKUP.replace('/', '')}\x9b\u202e")
    async with ada_on(size=size) as ada:
        await eve.client.publish(members.add(room.id, ada.workspace.me))
        text = f"{NASTY} https://a.example/\x1b[2J"
        post = messages.post(room.id, text, mentions=[ada.workspace.me]).with_tags(named)
        await eve.client.publish(reactions.react((await eve.client.publish(post)).id, NASTY))
        await ada.sees("[file] [] [@click", "… 1")
        await until(lambda: ada.panes.is_ready)
        room_screen = ada.app.screen

        async def check(*phrases):
            await ada.sees(*phrases)
            assert printable(ada.text) == ada.text
            assert {cell_len(line) for line in ada.text.split("\n")} == {size[0]}
            while ada.app.screen is not room_screen:
                await ada.press("escape")

        for key, phrase in (
            ("o", "Save []"),
            ("a", "their public key"),
            ("t", "reacted"),
            ("v", "sig"),
            ("enter", "Thread"),
        ):
            await ada.press("escape", "escape", "up", key)
            await check(phrase)
        await ada.press("escape")
        await ada.press("ctrl+y", "right")
        await check("mentioned you", "[/]")
        await ada.press("up", "m")
        await ada.press("ctrl+y")
        await check("mentioned you", "[/]")
        await ada.press("i")
        for command, phrase in (
            ("/browse", "1 channel"),
            ("/members", "2 members of"),
            ("/people", "Everyone"),
            ("/search click", "1 message"),
            ("/configure", "Settings of"),
            ("/jump", "Jump to"),
            ("/agent", "New agent in"),
            ("/canvas", "h history"),
            ("/dm", "Write to whom"),
            ("/mute", "Muted"),
        ):
            await ada.say(command)
            await check(phrase, "[/]")
        await ada.press("ctrl+o", "h")
        await check("+# [/]")
        for start in ("@", " #"):
            await ada.type(start)
            await check(f"{start.strip()}[/]")


def test_ranking_prefers_starts_and_survives_a_name_made_to_stall_it():
    names = ["# unreleased", "# red-lease", "# pre-release", "# release", "# random"]
    assert fuzzy.best_first("Release", names, str) == [names[n] for n in (3, 2, 0, 1)]
    assert fuzzy.best_first("a" * 30 + "c", ["a" * 500 + "bc"], str)
