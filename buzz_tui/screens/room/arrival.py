"""The part of opening a workspace that needs the relay. The cache is already on show."""

import asyncio

from buzz_core.errors import BuzzError
from buzz_tui.screens.room.view import RoomView
from buzz_tui.settings import key_of


async def arrive(room: RoomView) -> None:
    workspace, context = room.workspace, room.context
    await workspace.count_unread()
    await workspace.client.settled()
    if workspace.state.offline_reason:
        _finish(room)
        await workspace.state.online()
    if context.needs_name:  # The relay at this address is a new one.
        await context.set_name(context.memory.name)
    await room.report(_land(room))
    _finish(room)
    starts = map(context.agents.start, context.agents.to_resume())
    results = await asyncio.gather(*starts, return_exceptions=True)
    if failures := [str(result) for result in results if result is not None]:
        raise BuzzError("\n".join(failures))


async def _land(room: RoomView) -> str | None:
    wanted, own = room.context.wanted_channel, room.context.own
    if room.conversation is None or (
        wanted and not room.workspace.state.is_member(room.conversation)
    ):
        room.open(await room.context.landing())
    if wanted and not room.workspace.state.named(wanted):
        return f"There is no #{wanted} here. {key_of('channel')} creates it."
    if own and own.sharing.has_lost_its_address:
        return f"This machine is no longer {own.sharing.where}, so guests are cut off. See /share."
    return None


def _finish(room: RoomView) -> None:
    room.has_arrived = True
    room.redraw_soon()
