"""Of two events in one slot with the same date, a relay may keep either."""

import asyncio
from functools import partial
from types import SimpleNamespace

from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.output.replaceable import ReplaceablePublisher
from buzz_core.nostr import Filter, Template
from buzz_core.protocol.kinds import Kind


async def test_what_a_new_run_sends_is_dated_after_what_the_last_one_sent(relay):
    client, dates = (await relay.workspace("Ada")).client, []
    publisher = Publisher(client=client, term=SimpleNamespace(confirmed=None))
    for text in "abc":
        run = ReplaceablePublisher(client=client, publisher=publisher)
        running = asyncio.create_task(run.run())
        run.put("slot", partial(Template, Kind.APP_DATA, text, (("d", "slot"),)))
        await run.sent()
        running.cancel()
        (kept,) = await client.http.query(Filter(kinds=[Kind.APP_DATA], tags={"d": ["slot"]}))
        assert kept.content == text
        dates.append(kept.created_at)
    assert dates == sorted(set(dates))
