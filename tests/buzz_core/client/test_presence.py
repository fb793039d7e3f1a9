"""Whom a client sees as online, and what that costs the relay."""

import pytest

from buzz_core.client import presence_sync
from buzz_core.client.workspace import Workspace
from buzz_core.nostr import Filter, Template
from buzz_core.protocol.chat import presence
from buzz_core.protocol.chat.presence import PresenceStatus
from buzz_core.protocol.people import profiles
from relay.read import presence as relay_presence
from tests.support.buzz_imitation import imitated_buzz
from tests.support.relay import agent_of, person
from tests.support.waiting import until


async def arrives(relay, name, identity=None):
    peer = await relay.peer(identity)
    await peer.publish(profiles.describe(name))
    await peer.publish(presence.announce(PresenceStatus.ONLINE))
    return peer


async def test_a_follower_gets_each_change_and_no_heartbeat(relay):
    ada, bo, cy = await relay.peer(), await arrives(relay, "Bo"), await relay.peer()
    following, now = await ada.subscribe(presence.changes_of([bo.key, ada.key]))
    assert presence.reported_in(now) == {bo.key: PresenceStatus.ONLINE}
    for peer, status in ((bo, "online"), (cy, "online"), (bo, "away"), (bo, "away")):
        await peer.publish(presence.announce(PresenceStatus(status)))
    (report,) = await ada.live(following)
    assert (report.pubkey, presence.reported_in([report])) == (relay.key, {bo.key: "away"})


async def test_a_status_that_is_not_renewed_is_reported_as_offline(relay, monkeypatch):
    ada, bo = await relay.peer(), await relay.peer()
    following, _ = await ada.subscribe(presence.changes_of([bo.key]))
    monkeypatch.setattr(relay_presence, "LIFETIME_SECONDS", 0.5)
    await bo.publish(presence.announce(PresenceStatus.ONLINE))
    reports = [await ada.expect("EVENT", following) for _ in range(2)]
    assert [frame[2]["content"] for frame in reports] == ["online", "offline"]


async def test_a_member_cannot_report_on_another(relay):
    ada, bo, eve = await relay.peer(), await relay.peer(), await relay.peer()
    following, _ = await ada.subscribe(presence.changes_of([bo.key]))
    await eve.publish(presence.snapshot_entry(bo.key, PresenceStatus.ONLINE))
    assert await ada.live(following) == []


async def test_someone_who_crashes_goes_offline_without_a_poll(relay):
    people = (await relay.workspace("Ada")).state.people
    bo = await arrives(relay, "Bo")
    await until(lambda: people.is_present(bo.key))
    bo.socket.transport.abort()
    await until(lambda: not people.is_present(bo.key))


async def test_a_large_workspace_follows_agents_and_those_one_writes_to(relay, monkeypatch):
    monkeypatch.setattr(presence_sync, "SMALL_WORKSPACE", 2)
    bo, cy = await arrives(relay, "Bo"), await arrives(relay, "Cy")
    scout = await arrives(relay, "Scout", agent_of(cy.identity))
    ada = await relay.workspace("Ada")
    people, sync = ada.state.people, ada.client.sync.presence
    assert sync.followed == {ada.me, scout.key} and people.is_present(scout.key)
    await ada.client.open_dm([bo.key])
    await until(lambda: people.is_present(bo.key))
    assert not people.is_present(cy.key)
    await sync.fetch([cy.key])
    assert people.is_present(cy.key)


async def test_on_buzzs_relay_announcements_are_followed_and_a_crash_is_polled(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(presence, "HEARTBEAT_SECONDS", 0.5)
    async with imitated_buzz(tmp_path / "relay") as buzz:
        bo = await arrives(buzz.relay, "Bo")
        async with Workspace.open(buzz.address, person()) as ada:
            people = ada.state.people
            assert people.is_present(bo.key)
            await bo.publish(presence.announce(PresenceStatus.AWAY))
            await until(lambda: people.statuses[bo.key] is PresenceStatus.AWAY)
            bo.socket.transport.abort()
            await until(lambda: not people.is_present(bo.key))


@pytest.mark.parametrize(
    "wanted",
    [
        lambda bo, ada: Filter(kinds=[1]),
        lambda bo, ada: Filter(authors=[bo], kinds=[1]),
        lambda bo, ada: Filter(tags={"p": [ada]}),
        lambda bo, ada: Filter(authors=[ada, bo], tags={"p": [ada]}),
        lambda bo, ada: Filter(tags={"t": ["news"]}, kinds=[1, 7]),
    ],
)
async def test_a_global_subscription_gets_its_event_once_however_it_asks(relay, wanted):
    ada, bo = await relay.peer(), await relay.peer()
    live, _ = await ada.subscribe(wanted(bo.key, ada.key), Filter(kinds=[1], authors=[ada.key]))
    note = await bo.publish(Template(1, "hello", (("p", ada.key), ("t", "news"))))
    assert await ada.live(live) == [note]
