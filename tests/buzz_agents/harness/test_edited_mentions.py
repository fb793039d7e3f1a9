"""Buzz's desktop tags, in an edit, whom that edit has added. The text may spell them any way."""

import sqlite3
from contextlib import closing

import pytest

from buzz_core.local.files import agent_folder, home
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.people.members import Role
from tests.support.relay import agent_of
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


def tagging(scout, message, text):
    return messages.edit(scout.channel.id, message.id, text).with_tags(("p", scout.key))


async def test_a_tag_alone_wakes_it_once(enrolled):
    ada, lab = enrolled.owner, enrolled.channel
    async with enrolled.running():
        message = await ada.send(lab, "hello")
        await ada.client.publish(tagging(enrolled, message, "@Pathfinder hello"))
        assert await enrolled.answer_to(message) == ["You said: hello"]
        await ada.client.publish(tagging(enrolled, message, "@Pathfinder again"))
        await enrolled.answer_to(await enrolled.ask("next"))
    async with enrolled.running():
        await enrolled.answer_to(await enrolled.ask("last"))
    assert len(enrolled.prompts) == 3


async def test_a_later_edit_does_not_repeat_a_request_that_was_forgotten(scout):
    message = await scout.owner.send(scout.channel, "deploy")
    await scout.owner.edit(scout.channel, message, "@Scout deplyo")
    await scout.answer_to(message)
    path = agent_folder(scout.key, home()) / "ledger.db"
    with closing(sqlite3.connect(path)) as ledger, ledger:  # As two days later.
        ledger.execute("DELETE FROM events WHERE id = ?", [message.id])
    await scout.owner.edit(scout.channel, message, "@Scout deploy")
    await scout.owner.client.publish(tagging(scout, message, "deploy now"))
    for text in ("next", "last"):
        await scout.answer_to(await scout.ask(text))
    assert len(scout.prompts) == 3 and len(scout.said(message)) == 1


async def test_after_a_restart_it_reads_the_newest_text(enrolled):
    ada, lab = enrolled.owner, enrolled.channel
    await enrolled.ask_ahead("hello")
    message = await ada.send(lab, "deploy")
    await ada.client.publish(tagging(enrolled, message, "deploy prod"))
    await ada.client.publish(messages.edit(lab.id, message.id, "deploy staging"))
    async with enrolled.running():
        assert await enrolled.answer_to(message) == ["You said: deploy staging"]


async def test_the_gate_holds_and_no_command_is_obeyed(scout, bo):
    mine = await scout.owner.send(scout.channel, "hello")
    await scout.owner.client.publish(tagging(scout, mine, "!shutdown"))
    his = await bo.send(bo.lab, "hello")
    await bo.client.publish(tagging(scout, his, "hello there"))
    assert await scout.answer_to(his) == ["I answer only my owner, Ada."]
    await scout.answer_to(await scout.ask("next"))
    assert len(scout.prompts) == 1 and not scout.said(mine)


async def test_an_owner_cannot_ask_in_the_name_of_their_agent(relay, enrolled, bo):
    his_agent = await relay.peer(agent_of(bo.identity))
    await bo.client.add_member(bo.lab, his_agent.key, Role.BOT)
    async with enrolled.running(
        "--respond-to=allowlist", f"--respond-to-allowlist={his_agent.key}"
    ):
        message = Message.parse(await his_agent.publish(messages.post(bo.lab.id, "hello")))
        await his_agent.publish(messages.edit(bo.lab.id, message.id, "hello all"))
        await bo.client.publish(tagging(enrolled, message, "@Scout borrowed"))
        await enrolled.answer_to(await enrolled.ask("next"))
        assert not enrolled.said(message)
        await his_agent.publish(tagging(enrolled, message, "its own"))
        await until(lambda: "Content: its own" in enrolled.prompts[-1])
    assert not any("Content: @Scout borrowed" in each for each in enrolled.prompts)
