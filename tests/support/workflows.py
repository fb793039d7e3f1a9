"""Save workflows on a relay, and wait for their runs."""

import json

from buzz_core.client.api.workflows import WorkflowApi
from buzz_core.protocol import tags, workflows
from tests.support.waiting import until


def text_of(*steps, on="message_posted", **trigger):
    numbered = [{"id": f"s{number}", **step} for number, step in enumerate(steps)]
    definition = {"name": "Test", "trigger": {"on": on, **trigger}, "steps": numbered}
    return json.dumps(definition, indent=1, ensure_ascii=False)


def say(text, **more):
    return {"action": "send_message", "text": text, **more}


class Flow:
    @classmethod
    async def save(cls, relay, identity, channel, *steps, **trigger):
        self = cls()
        self.channel, self.identity = channel, identity
        await self.use(relay)
        self.saved = workflows.result_in(
            (await self.workflow_api.save(channel, text_of(*steps, **trigger))).message
        )
        self.id = self.saved["workflow_id"]
        return self

    async def use(self, relay):
        self.workflow_api = WorkflowApi(await relay.http_client(self.identity))

    async def runs(self):
        return await self.workflow_api.runs(self.id, 100)

    async def reaches(self, status, count=1):
        seen = []

        async def look():
            seen[:] = await self.runs()
            return len(seen) == count and seen[0].status == status

        await until(look, lambda: str(seen))
        return seen[0]

    async def posts(self, kind=9):
        events = await self.workflow_api.http.query(tags.channel_filter(self.channel, [kind]))
        return [x.content for x in sorted(events, key=tags.order_of) if x.value("workflow")]
