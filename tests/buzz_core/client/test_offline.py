"""No word is lost or doubled, whatever the connection does."""

import shutil
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from buzz_core.client.state.entries import Post
from buzz_core.client.storage.cache import Cache, CachedRange
from buzz_core.client.storage.outbox import Outbox, OutboxEntry
from buzz_core.client.transport import connection
from buzz_core.client.workspace import Workspace
from buzz_core.errors import Conflict, Refused, StorageError
from buzz_core.protocol import tags
from buzz_core.protocol.agents.approvals import ApprovalStatus
from buzz_core.protocol.agents.jobs import Job, JobRequest
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members
from relay import limits
from tests.support.asking import Asker
from tests.support.proxy import relay_behind_proxy
from tests.support.relay import dated, person, running_relay
from tests.support.waiting import until

ADA = person()


class Scene:
    def __init__(self, relay, proxy, bo, room, folder):
        self.relay, self.proxy, self.bo, self.room, self.folder = relay, proxy, bo, room, folder

    def ada(self, machine="laptop"):
        return Workspace.open(self.proxy.address, ADA, folder=self.folder / machine)

    async def on_relay(self):
        events = await self.bo.read({"kinds": [9], "#h": [self.room]})
        return [event.content for event in sorted(events, key=tags.order_of)]

    async def bo_says(self, text, **options):
        return await self.bo.publish(messages.post(self.room, text, **options))

    def shown(self, workspace):
        entries = workspace.state.conversations[self.room].timeline()
        return [entry.message.text for entry in entries if isinstance(entry, Post)]


@pytest.fixture
async def scene(tmp_path):
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        bo = await relay.peer()
        room = await bo.create()
        await bo.publish(members.add(room, ADA.key))
        yield Scene(relay, proxy, bo, room, tmp_path)


async def test_it_opens_from_its_cache_and_sends_later_in_order(scene):
    kept, doomed = await scene.bo_says("kept"), await scene.bo_says("doomed")
    async with scene.ada():
        pass
    scene.proxy.drop(stay_down=True)
    async with scene.ada() as ada:
        room = ada.state.conversations[scene.room]
        ada.load_cached(room)
        for text in ("one", "two", "two"):
            ada.post(room, text)
        await until(lambda: ada.state.offline_reason)
        assert scene.shown(ada) == ["kept", "doomed", "one", "two", "two"]

    await scene.bo.publish(messages.edit(scene.room, kept.id, "edited"))
    await scene.bo.publish(messages.retract(doomed.id))
    scene.proxy.drop(stay_down=False)
    async with scene.ada() as ada, scene.ada() as second_window:
        await until(lambda: not ada.state.outbox_entries and not second_window.state.outbox_entries)
        await ada.load(ada.state.conversations[scene.room])
        await until(lambda: scene.shown(ada) == ["edited", "one", "two", "two"])
    assert await scene.on_relay() == ["kept", "one", "two", "two"]


async def test_a_message_whose_answer_was_lost_is_not_sent_twice(scene, monkeypatch):
    async with scene.ada() as ada:
        room = ada.state.conversations[scene.room]
        await ada.load(room)
        monkeypatch.setattr(connection, "ANSWER_SECONDS", 0.3)
        scene.proxy.is_deaf = True
        ada.post(room, "once")
        await until(lambda: ada.state.offline_reason)
        monkeypatch.undo()
        assert (await scene.on_relay(), len(ada.state.outbox_entries)) == (["once"], 1)
        scene.proxy.drop(stay_down=False)
        await until(lambda: not ada.state.outbox_entries)
        assert await scene.on_relay() == scene.shown(ada) == ["once"]


@pytest.mark.parametrize("had_arrived", [True, False])
async def test_a_try_from_an_hour_ago_is_finished_exactly_once(scene, monkeypatch, had_arrived):
    entry = OutboxEntry(scene.room, None, "old", (), int(time.time()) - 3600)
    event = ADA.sign(replace(entry.template(), created_at=entry.written_at))
    with closing(Outbox(scene.folder / "laptop" / "outbox.db")) as outbox:
        outbox.set_event(replace(entry, number=outbox.add(entry)), event)
    if had_arrived:
        with monkeypatch.context() as back_then:
            back_then.setattr(limits, "CLOCK_DRIFT_SECONDS", 7200)
            assert await (await scene.relay.peer(ADA)).submit(event) == (True, "")
    async with scene.ada() as ada:
        await until(lambda: not ada.state.outbox_entries)
    assert await scene.on_relay() == ["old"]


async def test_a_message_that_another_window_sent_cannot_be_taken_back(scene):
    async with scene.ada():
        pass
    scene.proxy.drop(stay_down=True)
    async with scene.ada() as offline:
        entry = offline.post(offline.state.conversations[scene.room], "once")
        async with Workspace.open(
            scene.relay.address, ADA, folder=scene.folder / "laptop"
        ) as online:
            await until(lambda: not online.state.outbox_entries)
        with pytest.raises(Conflict, match="may have arrived"):
            offline.withdraw(entry)
    assert await scene.on_relay() == ["once"]


async def test_a_refused_message_keeps_its_text_and_holds_up_nothing(scene):
    async with scene.ada() as ada:
        room = ada.state.conversations[scene.room]
        await scene.bo.publish(ChannelChanges(archived=True).command(scene.room))
        with pytest.raises(Refused, match="archived"):
            await ada.send(room, "too late")
        await scene.bo.publish(ChannelChanges(archived=False).command(scene.room))
        await ada.send(room, "next")
    async with scene.ada() as ada:
        (entry,) = ada.state.outbox_entries
        assert (entry.text, "channel is archived" in entry.refusal) == (
            "too late",
            True,
        )
    assert await scene.on_relay() == ["next"]


async def test_a_long_absence_leaves_no_gap(scene):
    expected = [str(number) for number in range(1250)]
    await scene.bo_says(expected[0])
    async with scene.ada():
        pass
    for text in expected[1:]:
        await scene.bo_says(text)
    async with scene.ada() as ada:
        room = ada.state.conversations[scene.room]
        await ada.load(room)
        while not room.complete:
            shown = scene.shown(ada)
            assert shown == expected[len(expected) - len(shown) :]
            await ada.load_older(room)
        assert scene.shown(ada) == expected


async def test_a_slow_senders_message_is_fetched_after_a_reconnect_and_a_restart(scene):
    async def bo_says(text, seconds_off):
        post = messages.post(scene.room, text)
        await scene.bo.publish(dated(post, int(time.time()) + seconds_off))

    async with scene.ada() as ada:
        await ada.load(room := ada.state.conversations[scene.room])
        await bo_says("fast", 800)
        await until(lambda: scene.shown(ada) == ["fast"])
        scene.proxy.drop(stay_down=True)
        await until(lambda: not room.is_current)
        await bo_says("slow", -800)
        scene.proxy.is_down = False
        await until(lambda: room.is_current)
        assert scene.shown(ada) == ["slow", "fast"]
    await bo_says("slower", -850)
    async with scene.ada() as ada:
        await ada.wait_for_first_sync()
        ada.load_cached(ada.state.conversations[scene.room])
        assert scene.shown(ada) == ["slower", "slow", "fast"]


async def test_what_a_full_disk_kept_from_the_cache_is_fetched_once_there_is_room(
    scene, monkeypatch
):
    def fail(*_):
        raise StorageError("The disk is full.")

    async with scene.ada() as ada:
        await ada.load(room := ada.state.conversations[scene.room])
        with monkeypatch.context() as full_disk:
            full_disk.setattr(Cache, "save_events", fail)
            for text in ("one", "two"):
                await scene.bo_says(text)
                await until(lambda text=text: text in scene.shown(ada))
            assert not room.is_current
        await until(lambda: room.is_current)
    scene.proxy.drop(stay_down=True)
    async with scene.ada() as ada:
        ada.load_cached(ada.state.conversations[scene.room])
        assert scene.shown(ada) == ["one", "two"]


async def test_unread_counts_survive_a_restart_and_reach_another_machine(scene):
    def unread(workspace):
        return [message.text for message in workspace.state.conversations[scene.room].unread()]

    await scene.bo_says("read")
    async with scene.ada() as ada:
        ada.mark_read(ada.state.conversations[scene.room])
        later = replace(messages.post(scene.room, "unread"), created_at=int(time.time()) + 2)
        await scene.bo.publish(later)
        await until(lambda: unread(ada) == ["unread"])
    async with scene.ada() as laptop:
        await laptop.count_unread()
        assert unread(laptop) == ["unread"]
        async with scene.ada("desktop") as desktop:
            assert unread(desktop) == ["unread"]
            desktop.mark_read(desktop.state.conversations[scene.room])
        await until(lambda: unread(laptop) == [])
    assert scene.room not in str(await scene.bo.read({"kinds": [30078]}))


async def test_a_first_sync_that_was_cut_short_is_finished(scene):
    message = await scene.bo_says("unread")
    with closing(Cache(scene.folder / "laptop" / "cache.db", ADA.key)) as cache:
        cached = CachedRange(message.created_at, message.id, False, message.created_at)
        cache.save_events(scene.room, [message], cached)
    async with scene.ada() as ada:
        assert [each.text for each in ada.state.conversations[scene.room].unread()] == ["unread"]


async def test_a_rate_limit_delays_a_message_and_does_not_refuse_it(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_BURST", 15)
    monkeypatch.setattr(limits, "REQUESTS_PER_SECOND", 15)
    async with running_relay(tmp_path) as relay:
        ada = await relay.workspace("Ada")
        room = await ada.client.create_channel("room", private=False)
        sent = [await ada.send(room, str(number)) for number in range(25)]
    assert [message.text for message in sent] == [str(number) for number in range(25)]


async def test_another_relay_at_the_same_address_does_not_inherit_the_cache(tmp_path):
    async with (
        running_relay(tmp_path / "old") as relay,
        Workspace.open(relay.address, ADA, folder=tmp_path / "cache") as ada,
    ):
        await ada.client.create_channel("old", private=False)
    shutil.rmtree(tmp_path / "old")
    async with (
        running_relay(tmp_path / "new", port=relay.address.port),
        Workspace.open(relay.address, ADA, folder=tmp_path / "cache") as ada,
    ):
        await ada.wait_for_first_sync()
        assert (ada.state.conversations, ada.state.offline_reason) == ({}, None)


async def test_jobs_come_from_history_and_the_cache_and_crowd_out_no_message(scene):
    root = await scene.bo_says("ship it", mentions=[ADA.key])
    details = JobRequest(channel=scene.room, assignee=scene.bo.key, task="Tag", thread=root.id)
    job = Job(await scene.bo.publish(details.template()))
    await scene.bo.publish(
        JobRequest(channel=scene.room, assignee=ADA.key, task="Loose").template()
    )
    await scene.bo.publish(job.update(Kind.JOB_ACCEPTED))
    for beat in range(450):  # More than two pages, all newer than the message.
        progress = job.update(Kind.JOB_PROGRESS, spend=Spend(1, 2, 0))
        await scene.bo.publish(dated(progress, root.created_at + 1 + beat))

    def check(ada):
        room = ada.state.conversations[scene.room]
        assert [message.text for message in room.unread()] == ["ship it"]
        assert [item.message.text for item in ada.inbox.items()] == ["ship it"]
        ada.load_cached(room)
        assert scene.shown(ada) == ["ship it"]
        assert (room.post(root.id).reply_count, room.post(root.id).open_jobs) == (0, 1)
        assert [(x.state, x.spend.tokens) for x in room.jobs.roots(root.id)] == [("working", 900)]

    async with scene.ada() as ada:
        check(ada)
    scene.proxy.drop(stay_down=True)
    async with scene.ada() as ada:
        await ada.count_unread()
        assert ada.state.conversations[scene.room].events_held < 10
        check(ada)


async def test_a_request_that_closed_during_an_outage_is_dropped_and_a_strangers_never_counts(
    scene,
):
    async with scene.ada() as ada:
        room = await ada.client.create_channel("lab", private=False)
        scout = await Asker.join(scene.relay, ada, room)
        root = await ada.send(room, "tidy up")
        closed, kept = await scout.asks(root, "one"), await scout.asks(root, "two")
        await until(lambda: ada.state.pending_approvals() == [closed, kept])
        scene.proxy.drop(stay_down=True)
        await until(lambda: ada.state.offline_reason)
        await scout.record(closed, outcome=ApprovalStatus.WITHDRAWN)
        await Asker(await scene.relay.http_client(person()), ada.me).asks(root, "posing")
        new = await scout.asks(root, "three")
        scene.proxy.drop(stay_down=False)
        await until(lambda: ada.state.pending_approvals() == [kept, new])


async def test_what_another_process_cached_meanwhile_leaves_no_hole(tmp_path, monkeypatch):
    monkeypatch.setattr("buzz_core.client.sync.history.OVERLAP_SECONDS", 0)
    me, folder = person(), tmp_path / "ada"
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        bo = await relay.peer()
        channel = await bo.create("general")
        async with Workspace.open(proxy.address, me, folder=folder) as window:
            general = await window.client.create_or_join("general")
            await window.load(general)
            proxy.drop(stay_down=True)
            await until(lambda: window.state.offline_reason)
            missed = await bo.publish(messages.post(channel, "missed"))
            await until(lambda: time.time() > missed.created_at + 2)
            await bo.publish(messages.post(channel, "later"))
            async with Workspace.open(relay.address, me, folder=folder) as watcher:
                theirs = watcher.state.conversations[channel]
                await until(lambda: len(theirs.unread()) == 2)
                watcher.mark_read(theirs)
            await until(lambda: general.read_up_to == theirs.read_up_to)
            proxy.drop(stay_down=False)
            await until(lambda: general.post(missed.id))
