import json
from datetime import datetime

from buzz_core.protocol.chat import canvas, channels, messages, presence, reactions
from buzz_core.protocol.chat.canvas import Canvas
from buzz_core.protocol.chat.channels import Channel, ChannelChanges
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from tests.support.relay import running_relay
from tests.support.waiting import until


async def settings_of(peer, channel):
    (record,) = await peer.read(channels.records(channel))
    return record


async def test_an_idle_channel_is_archived_also_after_a_restart(tmp_path):
    async with running_relay(tmp_path) as relay:
        ada = await relay.peer()
        brief, lasting = await ada.create(), await ada.create()
        await ada.publish(ChannelChanges(ttl=3600).command(lasting))
        await ada.publish(ChannelChanges(ttl=1).command(brief))

    async with running_relay(tmp_path) as relay:
        ada = await relay.peer(ada.identity)

        async def archived():
            # While it changes, the live record can come beside the stored one.
            return any(Channel.parse(x).archived for x in await ada.read(channels.records(brief)))

        await until(archived)
        lines = await ada.read({"kinds": [40099], "#h": [brief]})
        assert {"type": "channel_auto_archived"} in [json.loads(line.content) for line in lines]

        record = await settings_of(ada, lasting)
        deadline = datetime.fromisoformat(record.value("ttl_deadline")).timestamp()
        assert (record.value("ttl"), round((deadline - record.created_at) / 60)) == ("3600", 60)
        await ada.publish(ChannelChanges(ttl=0).command(lasting))
        assert (await settings_of(ada, lasting)).value("ttl") is None


async def test_a_message_puts_off_the_deadline(relay):
    ada = await relay.peer()
    room = await ada.create()
    await ada.publish(ChannelChanges(ttl=3600).command(room))
    before = relay.community.directory.channels[room].deadline
    await ada.publish(messages.post(room, "still here"))
    assert relay.community.directory.channels[room].deadline > before


async def test_in_an_announcement_channel_newcomers_only_read(relay):
    ada, bo = await relay.peer(), await relay.peer()
    room = await ada.create()
    await ada.publish(ChannelChanges(join_role=Role.GUEST).command(room))
    news = await ada.publish(messages.post(room, "news"))
    for has_joined in (False, True):
        if has_joined:
            await bo.publish(members.join(room))
        for write in (
            messages.post(room, "me too"),
            reactions.react(news.id, "👍"),
            presence.typing(room, None),
            canvas.save(room, "mine", None),
            members.add(room, bo.key, Role.MEMBER),
        ):
            assert await bo.refusal(write) == "restricted: only members can post in this channel"
    assert await bo.read({"kinds": [9], "#h": [room]}) == [news]
    await ada.publish(members.add(room, bo.key, Role.MEMBER))
    await bo.publish(messages.post(room, "thanks"))


async def test_a_canvas_keeps_every_revision_and_refuses_a_stale_one(relay):
    ada = await relay.peer()
    room = await ada.create()
    first = await ada.publish(canvas.save(room, "one", None))
    second = await ada.publish(canvas.save(room, "two", Canvas.parse(first)))
    stale = json.loads(ada.identity.sign(canvas.save(room, "three", Canvas.parse(first))).to_json())
    assert (await relay.http(ada.identity, "POST", "/events", stale))[0] == 409
    assert await ada.read({"kinds": [40100], "#h": [room]}) == [second, first]


async def test_deleting_a_message_takes_its_edits_too(relay):
    ada = await relay.peer()
    room = await ada.create()
    message = await ada.publish(messages.post(room, "the password is x"))
    edit = await ada.publish(messages.edit(room, message.id, "the password is y"))
    assert "original" in await ada.refusal(messages.edit(room, edit.id, "the password is z"))
    await ada.publish(messages.retract(message.id))
    assert await ada.read({"kinds": [9, 40003], "#h": [room]}) == []
