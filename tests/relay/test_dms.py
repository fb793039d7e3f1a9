import json

from buzz_core.protocol.chat import channels, dms, messages
from buzz_core.protocol.chat.channels import ChannelChanges, Visibility
from buzz_core.protocol.people import members
from tests.support.relay import person


async def test_one_private_channel_for_each_set(relay):
    ada, bo, eve = await relay.peer(), await relay.peer(), await relay.peer()
    notices, _ = await bo.subscribe(members.notices_for(bo.key))
    command = ada.identity.sign(dms.open_with([bo.key]))
    opened = await ada.command(command)
    dm = opened["channel_id"]
    assert opened["created"]
    assert await ada.submit(command) == (True, "duplicate: already processed")
    assert await bo.command(dms.open_with([ada.key, bo.key])) == {
        "channel_id": dm,
        "created": False,
    }

    (record,) = await bo.read(channels.records(dm))
    assert {("name", "DM"), ("t", "dm"), ("private",), ("hidden",), ("p", ada.key)} <= set(
        record.tags
    )
    (line,) = await bo.read({"kinds": [40099]})
    assert json.loads(line.content)["participants"] == sorted([ada.key, bo.key])
    assert [notice.value("h") for notice in await bo.live(notices)] == [dm]

    await ada.publish(messages.post(dm, "between us"))
    assert await eve.read({"kinds": [9, 39000, 39002, 40099, 41010]}) == []
    assert await eve.refusal(dms.hide(dm)) == "forbidden: not a member of this DM"
    for widening in (
        members.add(dm, eve.key),
        ChannelChanges(visibility=Visibility.OPEN).command(dm),
    ):
        assert (await ada.refusal(widening)).startswith("invalid:")

    group = (await ada.command(dms.extend(dm, [eve.key])))["channel_id"]
    assert group == await eve.open_dm(ada, bo) != dm
    assert [record.value("name") for record in await eve.read({"kinds": [39000]})] == [
        "Group DM (3)"
    ]
    assert await eve.read({"kinds": [9]}) == []


async def test_hiding_is_personal_and_undone_by_opening(relay):
    ada, bo = await relay.peer(), await relay.peer()
    dm = await ada.open_dm(bo)
    assert await ada.submit(dms.hide(dm)) == (True, "{}")
    (hidden,) = await ada.read({"kinds": [30622], "#p": [ada.key]})
    assert hidden.tags == (("d", ada.key), ("p", ada.key), ("h", dm))
    assert (await bo.read({"kinds": [30622], "ids": [hidden.id]})).startswith("restricted:")
    assert await bo.read({"ids": [hidden.id]}) == []
    await ada.open_dm(bo)
    (hidden,) = await ada.read({"kinds": [30622], "#p": [ada.key]})
    assert dms.hidden_in(hidden) == set()


async def test_a_dm_has_two_to_nine_participants(relay):
    ada, others = await relay.peer(), [person() for _ in range(9)]
    assert "at least 1 other" in await ada.refusal(dms.open_with([ada.key]))
    assert "at most 8 other" in await ada.refusal(dms.open_with(each.key for each in others))
    full = await ada.open_dm(*others[:8])
    assert "at most 9" in await ada.refusal(dms.extend(full, [others[8].key]))
    assert await ada.refusal(dms.hide(await ada.create())) == "invalid: channel is not a DM"
