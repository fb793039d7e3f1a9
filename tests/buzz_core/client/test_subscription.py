"""A live event never overtakes those that were missed, and so never moves a position past them."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from buzz_core.client.api.channel_pages import ChannelPages
from buzz_core.client.live_client import LiveClient
from buzz_core.client.subscription import InMemorySubscriber, Subscription
from buzz_core.client.transport.connection import Connection
from buzz_core.protocol import tags
from buzz_core.protocol.chat import messages
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members
from tests.support.proxy import relay_behind_proxy
from tests.support.relay import person
from tests.support.waiting import until

ADA = person()


@pytest.fixture
async def scene(tmp_path):
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        bo = await relay.peer()
        await bo.publish(members.add(room := await bo.create(), ADA.key))
        yield proxy, lambda text: bo.publish(messages.post(room, text))


@asynccontextmanager
async def listening(proxy):
    heard = []
    async with LiveClient.connect(proxy.address, ADA, [Kind.MESSAGE]) as client:
        subscriber = InMemorySubscriber(lambda _, event: heard.append(event.content), since=0)
        subscription = Subscription(client, subscriber)
        running = asyncio.create_task(subscription.run())
        await subscription.caught_up.wait()
        async with asyncio.timeout(20):
            yield client, heard
        running.cancel()


async def test_when_it_comes_as_soon_as_the_channel_is_live_again(scene, monkeypatch):
    proxy, say = scene
    subscribe = Connection.subscribe_with_channels

    async def subscribe_and_receive(connection, wanted, on_event, *rest, **options):
        await subscribe(connection, wanted, on_event, *rest, **options)
        live = await say("live")
        on_event(tags.channel_of(live), live)

    async with listening(proxy) as (_, heard):
        proxy.drop(stay_down=True)
        await say("missed")
        monkeypatch.setattr(Connection, "subscribe_with_channels", subscribe_and_receive)
        proxy.is_down = False
        await until(lambda: len(heard) == 2)
    assert heard == ["missed", "live"]


async def test_when_a_second_gap_opens_while_the_first_is_fetched(scene, monkeypatch):
    proxy, say = scene
    read, answers = ChannelPages.read, asyncio.Queue()

    async def answer_when_told(*arguments):
        events = await read(*arguments)
        answers.put_nowait(told := asyncio.Event())
        await told.wait()
        return events

    async with listening(proxy) as (client, heard):
        monkeypatch.setattr(ChannelPages, "read", answer_when_told)
        proxy.drop(stay_down=False)
        first = await answers.get()
        proxy.drop(stay_down=True)
        await until(lambda: client.state.offline_reason)
        missed = await say("missed")
        proxy.is_down = False
        await client.state.online()
        await client.sync.follow(tags.channel_of(missed))
        await say("live")
        await client.sync.refresh()  # A round trip, in which the live event arrives.
        first.set()
        (await answers.get()).set()
        await until(lambda: len(heard) == 2)
    assert heard == ["missed", "live"]
