"""An agent that sends and takes the observer frames of Block's harness, as it was seen to."""

import asyncio
from contextlib import asynccontextmanager

from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.nostr import nip44
from buzz_core.protocol.agents import observer
from buzz_core.protocol.agents.observer import Telemetry
from buzz_core.protocol.people.members import Role
from tests.support.relay import agent_of
from tests.support.waiting import until

MODELS = ("small", "large")


class BuzzHarness:
    """It stores no lease, sends no report, repeats no request's id and ignores our controls."""

    def __init__(self, client, owner):
        self.client, self.key, self.model = client, client.me, MODELS[0]
        self._owner = owner
        self._answers = set()
        client.state.listen(self._on_notification)

    async def tell(self, kind, payload=None, **where):
        event = Telemetry(kind, payload or {}, **where)
        keys = self.client.identity.keys
        await self.client.send_ephemeral(observer.telemetry(keys, self._owner, [event]))

    async def start_turn(self, channel):
        where = {"channel_id": channel, "turn_id": "turn"}
        values = [{"value": each, "name": each.title()} for each in MODELS]
        option = {"id": "model", "category": "model", "currentValue": self.model, "options": values}
        await self.tell("turn_started", {"source": "channel"}, **where)
        await self.tell(
            "session_config_captured", {"configOptions": [option], "models": None}, **where
        )

    def _on_notification(self, notification):
        if isinstance(notification, notifications.FrameArrived):
            control = nip44.decrypt_json(notification.event, self.client.identity.keys, dict)
            if control["type"] == "switch_model":
                is_known = control["modelId"] in MODELS
                self.model = control["modelId"] if is_known else self.model
                status = "switched" if is_known else "unsupported_model"
                result = {"type": "switch_model", "status": status, "modelId": control["modelId"]}
                answer = self.tell("control_result", result, channel_id=control["channelId"])
                self._answers.add(asyncio.create_task(answer))


@asynccontextmanager
async def under_buzz_harness(owner, channel, name="Goose"):
    identity = agent_of(owner.identity)
    async with LiveClient.connect(owner.relay, identity, shows_presence=True) as client:
        await client.set_name(name)
        await owner.client.add_member(channel, identity.key, Role.BOT)
        people = owner.state.people
        await until(lambda: people[identity.key].owner and people.is_present(identity.key))
        yield BuzzHarness(client, owner.me)
