"""Backing up or importing my secret key."""

import asyncio

from buzz_core.nostr import Keys
from buzz_tui import key_backup
from buzz_tui.commands import Room
from buzz_tui.context import Options
from buzz_tui.screens.people.key_forms import BackupForm, RestoreForm


def backup(room: Room, _: str) -> None:
    form = BackupForm(room.workspace.identity.keys)
    room.app.push_screen(form, lambda text: room.notifier.show(text) if text else None)


def restore(room: Room, _: str) -> None:
    async def take(keys: Keys) -> None:
        await asyncio.to_thread(key_backup.restore, room.context.home, keys)
        relay = None if room.context.own else room.workspace.relay.websocket
        room.leave(Options(home=room.context.home, relay=relay))

    room.refuse_in_demo()
    room.app.push_screen(RestoreForm(take))
