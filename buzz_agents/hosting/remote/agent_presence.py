"""All that joins us to a deployed agent: its presence, and a message."""

import asyncio
import time
from contextlib import suppress

from buzz_core.client.live_client import LiveClient
from buzz_core.errors import Busy, Unreachable
from buzz_core.protocol import messages, presence
from buzz_core.protocol.agents import CommandVerb, OwnerCommand
from buzz_core.protocol.channels import FORUM
from buzz_core.protocol.presence import PresenceStatus

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2


async def is_present(workspace: LiveClient, key: str) -> bool:
    """Ask afresh, since what a window has heard may be half a minute old."""
    entries = await workspace.http.query(presence.snapshot_of([key]))
    status = presence.status_of(entries[0]) if entries else PresenceStatus.OFFLINE
    workspace.state.set_statuses(workspace.state.people.statuses | {key: status})
    return status is not PresenceStatus.OFFLINE


async def becomes(workspace: LiveClient, key: str, seconds: float, *, present: bool) -> bool:
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
    while True:
        with suppress(Unreachable, Busy):
            if await is_present(workspace, key) == present:
                return True
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(pause := min(pause * 1.2, _LONGEST_PAUSE))


async def say_shutdown(workspace: LiveClient, key: str) -> None:
    shared = [x for x in workspace.state.joined() if key in x.members and x.channel.type != FORUM]
    place = shared[0] if shared else await workspace.open_dm([key])
    command = str(OwnerCommand(CommandVerb.SHUTDOWN))
    await workspace.publish(messages.post(place.id, command, mentions=[key]))
