"""No number of channels stops a client, and a long gap is fetched once."""

import time
from contextlib import closing

import pytest

from buzz_core.client import subscription
from buzz_core.client.state.notifications import MessageArrived
from buzz_core.client.storage.cache import END_OF_TIME, Cache
from buzz_core.client.sync import history
from buzz_core.client.transport.http import HttpClient
from buzz_core.client.workspace import Workspace
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.people import members
from relay import limits
from tests.support.buzz_imitation import Quota, imitated_buzz
from tests.support.many import channels_with, publish_all
from tests.support.relay import dated, person, running_relay
from tests.support.waiting import until

ADA = person()


@pytest.fixture
async def ours(tmp_path):
    async with running_relay(tmp_path / "relay", rate_limit=False) as running:
        yield running


@pytest.fixture
def answers(monkeypatch):
    """The rows of each answer to a query."""
    query, found = HttpClient.query_unchecked, []

    async def recording(*arguments):
        found.append(rows := await query(*arguments))
        return rows

    monkeypatch.setattr(HttpClient, "query_unchecked", recording)
    return found


def unread(workspace, room):
    conversation = workspace.state.conversations.get(room)
    return [each.text for each in conversation.unread()] if conversation else []


def now(template, seconds_ago=0):
    return dated(template, *divmod(time.time_ns() // 10**6 - 1000 * seconds_ago, 1000))


async def test_more_channels_than_a_socket_has_subscriptions_are_all_live(ours, answers):
    bo = await ours.peer()
    rooms = await channels_with(bo, [ADA.key], limits.SUBSCRIPTIONS + 10)
    async with Workspace.open(ours.address, ADA) as ada:
        await ada.wait_for_first_sync()
        assert len(answers) < 40
        answers.clear()
        for _ in range(12):  # One at a time, so that some join a subscription.
            rooms.extend(await channels_with(bo, [ADA.key], 1, len(rooms)))
            await until(lambda: getattr(ada.state.conversations.get(rooms[-1]), "is_current", 0))
        assert max(map(len, answers)) < 10, "only the new channel is read"
        await bo.publish(members.remove(lost := rooms.pop(3), ADA.key))
        await publish_all([bo], (now(messages.post(room, room)) for room in rooms))
        await until(lambda: all(unread(ada, room) == [room] for room in rooms))
        await until(lambda: lost not in ada.state.conversations)
        assert not ada.client.sync.polled


async def amend(bo, rooms):
    """Return what does it, since neither a reaction nor a deletion names its channel."""
    kept = await publish_all([bo], (now(messages.post(room, "kept")) for room in rooms))
    gone = await publish_all([bo], (now(messages.post(room, "gone")) for room in rooms))

    async def do():
        await publish_all([bo], (reactions.react(each.id, "👍") for each in kept))
        await publish_all([bo], (messages.retract(each.id) for each in gone))

    def is_shown(ada):
        posts = (ada.state.conversations[x].post(y.id) for x, y in zip(rooms, kept, strict=True))
        has_reactions = all(post and post.reactions == (("👍", 1),) for post in posts)
        return has_reactions and all(unread(ada, room) == ["kept"] for room in rooms)

    return do, is_shown


@pytest.mark.parametrize("when", ["live", "away"])
@pytest.mark.parametrize("whose", ["ours", "Block's"])
async def test_reactions_and_deletions_reach_their_own_channels(tmp_path, whose, when):
    async with imitated_buzz(tmp_path / "relay") as buzz:
        buzz.requests = Quota(1000, 1)
        bo, address = await buzz.relay.peer(), (buzz.relay if whose == "ours" else buzz).address
        rooms = await channels_with(bo, [ADA.key], 7)
        do, is_shown = await amend(bo, rooms[1::2])
        async with Workspace.open(address, ADA, folder=tmp_path) as ada:
            if when == "live":
                await do()
                await until(lambda: is_shown(ada))
                return
        await do()
        async with Workspace.open(address, ADA, folder=tmp_path) as ada:
            await ada.wait_for_first_sync()
            assert is_shown(ada)


async def test_on_blocks_relay_channels_with_no_subscription_are_polled(tmp_path, monkeypatch):
    monkeypatch.setattr(subscription, "POLL_SECONDS", 0.1)
    monkeypatch.setattr("buzz_core.client.state_sync._POLLED_CHANNELS_PER_SECOND", 1000)
    async with imitated_buzz(tmp_path / "relay") as buzz:
        buzz.subscriptions, buzz.requests = 36, Quota(1000, 1)
        bo = await buzz.relay.peer()
        rooms = await channels_with(bo, [ADA.key], 150)
        async with Workspace.open(buzz.address, ADA) as ada:
            await ada.wait_for_first_sync()
            polled = list(ada.client.sync.polled)
            assert len(polled) == len(rooms) - 19
            do, is_shown = await amend(bo, amended := polled[-3:])
            await until(lambda: all(len(unread(ada, room)) == 2 for room in amended))
            await do()
            others = [room for room in rooms if room not in amended]
            await publish_all([bo], (now(messages.post(x, x), seconds_ago=800) for x in others))
            await until(lambda: is_shown(ada) and all(unread(ada, x) == [x] for x in others))
            await ada.load(ada.state.conversations[polled[0]])
            assert polled[0] not in ada.client.sync.polled, "one that is opened goes live"


async def test_a_relay_that_refuses_a_subscription_is_polled_and_news_is_announced(
    ours, monkeypatch
):
    monkeypatch.setattr(subscription, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(limits, "CHANNELS_PER_REQUEST", 2)
    bo = await ours.peer()
    rooms = await channels_with(bo, [ADA.key], 3)
    await bo.publish(now(messages.post(rooms[1], "old", mentions=[ADA.key]), seconds_ago=5))
    async with Workspace.open(ours.address, ADA) as ada:
        assert set(ada.client.sync.polled) == set(rooms)
        heard = []
        ada.state.listen(heard.append)
        for texts in (["one"], ["one", "two"]):
            await bo.publish(messages.post(rooms[1], texts[-1], mentions=[ADA.key]))
            await until(lambda texts=texts: unread(ada, rooms[1]) == ["old", *texts])
        assert [x.message.text for x in heard if isinstance(x, MessageArrived)] == ["one", "two"]


async def test_an_answer_that_is_cut_short_loses_no_channel(ours, tmp_path):
    bo = await ours.peer()
    rooms = await channels_with(bo, [ADA.key], 3)
    async with Workspace.open(ours.address, ADA, folder=tmp_path):
        pass
    texts = [f"{number} " + "x" * 60_000 for number in range(40)]
    await publish_all([bo], (messages.post(room, text) for room in rooms for text in texts))
    async with Workspace.open(ours.address, ADA, folder=tmp_path) as ada:
        await ada.wait_for_first_sync()
        assert all(unread(ada, room) == texts for room in rooms)


@pytest.mark.parametrize("is_held", [True, False])
async def test_a_long_gap_is_cached_whole_and_fetched_once(
    ours, tmp_path, answers, monkeypatch, is_held
):
    monkeypatch.setattr(history, "_LONGEST_GAP_HELD", 2000 if is_held else 500)
    monkeypatch.setattr(subscription, "_MAX_HELD", 500)
    bo, count = await ours.peer(), 1200
    (room,) = await channels_with(bo, [ADA.key], 1)
    first = await bo.publish(now(messages.post(room, "deleted meanwhile"), seconds_ago=700))
    async with Workspace.open(ours.address, ADA, folder=tmp_path):
        pass
    posts = (now(messages.post(room, f"missed {n}"), (count - n) // 2) for n in range(count))
    sent = await publish_all([bo], posts)
    await bo.publish(messages.retract(first.id))
    async with Workspace.open(ours.address, ADA, folder=tmp_path) as ada:
        await ada.load(conversation := ada.state.conversations[room])
        assert conversation.post(sent[-1].id) and bool(conversation.post(sent[0].id)) == is_held
        await ada.load_back_to(conversation, first.id)
        assert all(conversation.post(each.id) for each in sent) and not conversation.post(first.id)
    with closing(Cache(tmp_path / "cache.db", ADA.key)) as cache:
        assert first not in cache.page(room, 0, END_OF_TIME, 2 * count)
    await bo.publish(now(messages.post(room, "missed and backdated"), seconds_ago=800))
    answers.clear()
    async with Workspace.open(ours.address, ADA, folder=tmp_path) as ada:
        await ada.wait_for_first_sync()
    (fetched,) = (bytes(row) for rows in answers for row in rows if b"missed" in bytes(row))
    assert b"backdated" in fetched
