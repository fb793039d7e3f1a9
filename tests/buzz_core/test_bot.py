import asyncio
import importlib
import re
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from buzz_core.bot import Bot
from buzz_core.errors import NotFound
from buzz_core.local.keyfile import ensure_keys
from buzz_core.protocol.chat import messages
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members, roster
from tests.support.proxy import relay_behind_proxy
from tests.support.relay import dated, person, running_relay
from tests.support.waiting import until

PAGE = (Path(__file__).parents[2] / "docs" / "bots.md").read_text()


@asynccontextmanager
async def example(folder, url):
    code = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    assert len(code.splitlines()) == 10
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", code, url, cwd=folder)
    try:
        yield
    finally:
        process.kill()
        await process.wait()


async def test_the_manuals_example_joins_by_invite_and_answers_again_after_a_restart(tmp_path):
    owner = person()
    async with running_relay(tmp_path / "relay", owner.key) as relay:
        ada = await relay.workspace("Ada", owner)
        general = await ada.client.create_or_join("general")
        await ada.load(general)
        link = await ada.client.http.invite(roster.InviteTerms(max_uses=1))

        async def is_answered(text):
            question = await ada.send(general, text)
            (key,) = question.mentions
            (answer,) = await until(lambda: general.messages_after(question, key))
            return answer.text

        async with example(tmp_path, link):
            await until(lambda: "Echo" in [each.name for each in ada.state.members_of(general)])
            assert await is_answered("@Echo hi") == "You wrote 8 characters."
        await until(lambda: relay.community.presence.sockets == 1)
        async with Bot.connect(link, tmp_path / "echo.key", name="Echo") as bot:
            assert bot.key in general.members
            with pytest.raises(NotFound):
                await bot.join("nowhere")


async def test_a_mention_and_a_reply_made_while_the_link_is_down_arrive_once(tmp_path):
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        ada = await relay.workspace("Ada")
        general = await ada.client.create_or_join("general")
        async with Bot.connect(proxy.address.websocket, tmp_path / "key", name="Echo") as bot:
            await bot.join("general")
            await bot.send("general", "@Ada I am here, says @Echo")
            await until(lambda: "Echo" in [each.name for each in ada.state.members_of(general)])
            mentions = bot.mentions()
            await ada.send(general, "@Echo one")
            first = await anext(mentions)
            proxy.drop(stay_down=True)
            await ada.send(general, "@Echo two")
            tries, reply = len(proxy.writers), asyncio.create_task(bot.reply(first, "late"))
            await until(lambda: len(proxy.writers) > tries + 4)
            proxy.is_down = False
            second = await anext(mentions)
            assert (await ada.client.queries.event(await reply)).content == "late"
    assert (first.text, second.text, second.author_name) == ("@Echo one", "@Echo two", "Ada")


async def test_a_direct_message_is_delivered_with_or_without_a_mention(relay, tmp_path):
    ada = await relay.workspace("Ada")
    async with Bot.connect(relay.address.websocket, tmp_path / "key", name="Echo") as bot:
        direct, mentions = await ada.client.open_dm([bot.key]), bot.mentions()
        await ada.client.publish(messages.post(direct.id, "untagged"))
        await ada.send(direct, "tagged")
        async with asyncio.timeout(10):
            assert [(await anext(mentions)).text for _ in range(2)] == ["untagged", "tagged"]


async def test_what_is_new_does_not_depend_on_the_senders_clock(tmp_path):
    key = ensure_keys(tmp_path / "key").public
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        ada = await relay.peer()
        await ada.publish(members.add(room := await ada.create(), key))

        async def mention(text, seconds_off):
            post = messages.post(room, text, mentions=[key])
            await ada.publish(dated(post, int(time.time()) + seconds_off))

        for seconds_off in (-60, 0, 60):
            await mention("from before", seconds_off)
        async with (
            Bot.connect(proxy.address.websocket, tmp_path / "key", name="Echo") as bot,
            asyncio.timeout(10),
        ):
            mentions = bot.mentions()
            await mention("slow", -60)
            assert (await anext(mentions)).text == "slow"
            proxy.drop(stay_down=True)
            await mention("slow, while the link is down", -60)
            proxy.is_down = False
            assert (await anext(mentions)).text == "slow, while the link is down"
            await mention("last", 0)
            assert (await anext(mentions)).text == "last"


async def test_a_private_channel_that_it_is_added_to_brings_no_old_mention(relay, tmp_path):
    ada, key = await relay.peer(), ensure_keys(tmp_path / "key").public
    room = await ada.create(private=True)
    await ada.publish(dated(messages.post(room, "old", mentions=[key]), int(time.time()) - 60))
    async with Bot.connect(relay.address.websocket, tmp_path / "key", name="Echo") as bot:
        await ada.publish(members.add(room, key))
        mentions = bot.mentions()
        for text in ("new", "newer"):
            await ada.publish(messages.post(room, text, mentions=[key]))
            assert (await anext(mentions)).text == text


async def test_in_a_forum_it_makes_a_post(relay, tmp_path):
    ada = await relay.workspace("Ada")
    await ada.client.create_channel("ideas", private=False, forum=True)
    async with Bot.connect(relay.address.websocket, tmp_path / "key", name="Echo") as bot:
        await bot.join("ideas")
        posted = await bot.send("ideas", "An idea")
    assert (await ada.client.queries.event(posted)).kind == Kind.FORUM_POST


@pytest.mark.parametrize("name", ["buzz_core.bot", "buzz_core.nostr", "buzz_core.errors"])
def test_what_is_exported_is_what_the_manual_promises(name):
    row = re.search(rf"^\| `{name}` \|(.*)", PAGE, re.MULTILINE)[1]
    assert set(re.findall(r"`(\w+)`", row)) == set(importlib.import_module(name).__all__)


async def test_a_mention_that_is_edited_in_arrives_once(relay, tmp_path):
    ada = await relay.workspace("Ada")
    general = await ada.client.create_or_join("general")
    await ada.load(general)
    old = await ada.send(general, "old")
    async with Bot.connect(relay.address.websocket, tmp_path / "key", name="Echo") as bot:
        await bot.join("general")
        await until(lambda: "Echo" in [each.name for each in ada.state.members_of(general)])
        mentions = bot.mentions()
        await ada.edit(general, old, "@Echo old")
        first = await anext(mentions)
        assert (first.id, first.author, first.text) == (old.id, ada.me, "@Echo old")
        asked = await ada.send(general, "@Echo asked")
        for message in (old, asked):
            again = messages.edit(general.id, message.id, "again").with_tags(("p", bot.key))
            await ada.client.publish(again)
        last = await ada.send(general, "@Echo last")
        assert [(await anext(mentions)).id for _ in range(2)] == [asked.id, last.id]
