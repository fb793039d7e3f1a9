from buzz_core.protocol.chat import messages
from buzz_tui.widgets.room import sidebar
from tests.support.many import channels_with


async def test_a_long_list_of_channels_and_its_totals_catch_up(relay, in_general, monkeypatch):
    monkeypatch.setattr(sidebar, "_FEW_CHANNELS", 10)
    monkeypatch.setattr(sidebar, "_LISTED_PER_SECOND", 100)
    bo = await relay.peer()
    async with in_general() as ada:
        me = ada.workspace.me
        rooms = await channels_with(bo, [me], 50)
        await ada.sees("room-00000")
        for count, room in enumerate(rooms[-2:], 1):
            await bo.publish(messages.post(room, "look", mentions=[me]))
            await ada.sees_row("↓ more", f"@{count}")
            await ada.sees_row("Needs you", str(count))
