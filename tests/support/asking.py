"""An agent that only publishes requests for approval, as a harness does."""

import itertools
import time

from msgspec.structs import replace

from buzz_core.protocol.agents import approvals, decisions
from buzz_core.protocol.agents.approvals import Approval
from buzz_core.protocol.agents.decisions import Decision
from buzz_core.protocol.people import profiles
from buzz_core.protocol.people.members import Role
from tests.support.relay import agent_of


class Asker:
    def __init__(self, http, owner):
        self.http, self.keys, self.key = http, http.identity.keys, http.identity.key
        self.owner = owner
        self._times = itertools.count(int(time.time()) - 100)
        self._published_at = {}

    @classmethod
    async def join(cls, relay, owner, conversation, name="Scout"):
        http = await relay.http_client(agent_of(owner.identity))
        await http.publish(profiles.describe(name))
        await owner.client.add_member(conversation, http.identity.key, Role.BOT)
        return cls(http, owner.me)

    async def asks(self, message, action, id=None, title="run a command", **fields):
        fields = {"asked_by": message.author, "asked_at": next(self._times)} | fields
        where = (message.channel, message.root)
        id_ = id or approvals.new_id()
        return await self.record(
            Approval(id_, self.key, *where, title, action, approvals.NEVER, **fields)
        )

    async def record(self, request, **changes):
        request = replace(request, **changes)
        template = request.encrypt(self.keys, self.owner)
        event = self.http.identity.sign(template.replacing(self._published_at.get(request.id)))
        await self.http.publish(event)
        self._published_at[request.id] = event.created_at
        return request

    async def answers(self):
        found = await self.http.query_all(decisions.with_rules_for(self.key))
        return [*filter(None, (Decision.decrypt(x, self.keys) for x in found))]
