"""Ada, on any of her machines, in a room where Bo writes."""

import secrets
import time
from contextlib import asynccontextmanager

from buzz_core.client.state.entries import Post
from buzz_core.client.workspace import Workspace
from buzz_core.nostr import Template, nip44
from buzz_core.protocol.chat import messages, read_state
from buzz_core.protocol.people import members
from tests.support.relay import dated, person
from tests.support.waiting import until

true_time = time.time


def texts(entries):
    return [entry.message.text for entry in entries if isinstance(entry, Post)]


class Readers:
    @classmethod
    async def on(cls, relay, folder):
        self = cls()
        self.relay, self.folder, self.identity = relay, folder, person()
        self.bo, self.desktop = await relay.peer(), await relay.peer(self.identity)
        self.room = await self.bo.create()
        await self.bo.publish(members.add(self.room, self.identity.key))
        return self

    @asynccontextmanager
    async def ada(self, machine="laptop", *, opens_room=True):
        opening = Workspace.open(self.relay.address, self.identity, folder=self.folder / machine)
        async with opening as ada:
            await ada.wait_for_first_sync()
            ada.room = ada.state.conversations[self.room]
            ada.unread = lambda: [message.text for message in ada.room.unread()]
            if opens_room:
                await ada.load(ada.room)
            await until(lambda: ada.room.is_current)
            yield ada

    async def says(self, text, off=0, *, to=None, **options):
        """Bo's clock is `off` by some seconds. This waits until the workspace `to` has it."""
        now = divmod(int(1000 * (true_time() + off)), 1000)
        event = await self.bo.publish(dated(messages.post(self.room, text, **options), *now))
        if to:
            await until(lambda: to.room.has_seen(event.id))
        return event

    async def desktop_shares(self, contexts):
        """Publish as Buzz's app does, in a slot of its own."""
        keys, marks = self.identity.keys, {"v": 1, "client_id": "desktop", "contexts": contexts}
        fields = (("d", f"read-state:{secrets.token_hex(16)}"), ("t", "read-state"))
        content = nip44.encrypt_json(marks, keys, keys.public)
        await self.desktop.publish(Template(30078, content, fields))

    async def shared(self):
        """What the one machine of Ada's with our client has published."""
        records = await self.desktop.read(read_state.of(self.identity.key))
        found = (nip44.decrypt_json(each, self.identity.keys, dict) for each in records)
        (ours,) = (each["contexts"] for each in found if each["client_id"] != "desktop")
        return ours
