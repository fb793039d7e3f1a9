"""Several relays on one PostgreSQL database are one community."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from urllib.parse import urlsplit

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from buzz_core.nostr import Filter, nip98
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol import tags, workflows
from buzz_core.protocol.chat import messages, presence
from buzz_core.protocol.chat.presence import PresenceStatus
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members, roster
from relay import limits
from relay.workflows.runs import updates_of
from relay.workflows.webhook_client import WebhookClient
from tests.support import huddles
from tests.support.git import project_on
from tests.support.load import flood
from tests.support.postgres import running_postgres
from tests.support.programs import relay_process, run
from tests.support.proxy import Proxy
from tests.support.relay import clients_of, person, running_relay
from tests.support.waiting import until
from tests.support.workflows import Flow, say

pytestmark = pytest.mark.interop

SHARED_NAME = RelayAddress("relay.test", 80)


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def another(tmp_path, url):
    options = {"public": [], "webhook_client": WebhookClient(True), "database": url}
    return partial(running_relay, tmp_path / "relay", **options)


@pytest.fixture
async def pair(another):
    async with another() as one, another() as two:
        yield one, two


@asynccontextmanager
async def behind_proxy(tmp_path, postgres, url):
    proxy = Proxy()
    proxy.relay_port = postgres.port
    url = postgres.url(urlsplit(url).path[1:], proxy.address.port)
    with closing(await asyncio.start_server(proxy.serve, "127.0.0.1", proxy.address.port)):
        async with (
            relay_process(tmp_path / "relay", f"--database={url}") as (_, address),
            clients_of(address) as relay,
        ):
            yield relay, proxy


async def heard(peer, subscription, count):
    return [(await peer.expect("EVENT", subscription))[2]["content"] for _ in range(count)]


async def test_events_of_any_size_and_signals_cross_in_order(pair):
    ada, bo = await pair[0].peer(), await pair[1].peer()
    room = await ada.create(private=True)
    await ada.publish(members.add(room, bo.key))
    live, _ = await bo.subscribe(tags.channel_filter(room, [Kind.MESSAGE, Kind.TYPING]))
    huge = "x" * 250_000
    await ada.publish(presence.typing(room, None))
    await ada.publish(tags.in_channel(Kind.MESSAGE, room, huge))
    await ada.publish(tags.in_channel(Kind.TYPING, room, huge))
    assert await heard(bo, live, 3) == ["", huge, huge]
    await ada.publish(members.remove(room, bo.key))
    assert (await bo.expect("CLOSED", live))[2] == "restricted: channel access revoked"


async def test_what_one_has_acknowledged_can_be_used_on_the_other_at_once(pair):
    ada = await pair[0].peer()
    twin = await pair[1].peer(ada.identity)
    for _ in range(20):
        room = await ada.create(private=True)
        said = await ada.publish(messages.post(room, "hello"))
        assert await twin.read(tags.channel_filter(room, [Kind.MESSAGE])) == [said]
    flow = await Flow.save(pair[0], ada.identity, room, say("heard"))
    await twin.publish(messages.post(room, "go"))
    await flow.reaches("completed")


async def test_presence_crosses_and_reaches_a_newcomer(pair, another):
    ada, bo = await pair[0].peer(), await pair[1].peer()
    twin = await pair[1].peer(ada.identity)

    async def shows(relay, *statuses):
        found = await relay.query(bo.identity, presence.snapshot_of([ada.key]).to_wire())
        return [each.content for each in found] == [*statuses]

    await twin.publish(presence.announce(PresenceStatus.AWAY))
    await until(lambda: shows(pair[0], "away"))
    await ada.publish(presence.announce(PresenceStatus.ONLINE))
    async with another() as third:
        for relay in (*pair, third):
            await until(partial(shows, relay, "online"))
    await ada.socket.close()
    await until(lambda: shows(pair[0], "away"))
    await twin.socket.close()
    await until(lambda: shows(pair[0]))


async def test_a_removal_from_the_relay_closes_sockets_everywhere(another, tmp_path, url):
    owner, member = person(), person()
    async with another(owner=owner.key) as one, another() as two:
        await (await one.peer(owner)).publish(roster.add(member.key))
        peer = await two.peer(member)
        flags = ("members", f"--data-dir={tmp_path}/relay", "remove", member.key)
        assert (await run("buzz-relay", *flags, BUZZ_DATABASE_URL=url)).code == 0
        assert await peer.expect("NOTICE") == ["NOTICE", "restricted: not a relay member"]


async def test_a_login_works_once_across_them(another):
    login = nip98.authorization(
        person().keys, "POST", f"{SHARED_NAME.http}/query", b'[{"kinds":[0]}]'
    )

    async def status(relay):
        options = {"data": b'[{"kinds":[0]}]', "headers": {"Authorization": login}}
        async with aiohttp.request("POST", f"{relay.address.http}/query", **options) as answer:
            return answer.status

    async with another(public=[SHARED_NAME]) as one, another(public=[SHARED_NAME]) as two:
        assert sorted(await asyncio.gather(*map(status, (one, two, one, two)))) == [200, *[401] * 3]


async def test_files_and_code_are_shared(pair, tmp_path):
    project = await project_on(pair[0], tmp_path / "work")
    _, file = await pair[0].upload(project.owner.identity, b"notes")
    project.url = project.name.clone_url(pair[1].address)
    assert "refs/heads/main" in await project.remote()
    there = file["url"].replace(pair[0].address.authority, pair[1].address.authority)
    assert (await pair[1].download(project.owner.identity, there))[1] == b"notes"


async def test_a_schedule_a_call_and_an_approval_happen_once(another):
    def make_due(write):
        entry = write.store.workflow(flow.id)
        entry.due_at = 1
        write.store.put_workflow(entry)
        updates_of(write).workflows[flow.id] = entry

    async def answer(request):
        calls.append(request.path)
        return web.Response()

    calls = []
    async with RawTestServer(answer) as mock, AsyncExitStack() as first:
        one = await first.enter_async_context(another())
        async with another() as two, another() as three:
            ada = await two.peer()
            room, twin = await ada.create(), await three.peer(ada.identity)
            call = {"action": "call_webhook", "url": f"http://127.0.0.1:{mock.port}/hook"}
            ask = {"action": "request_approval", "from": "author", "message": "Sure?"}
            steps = (say("before"), call, ask, say("after"))
            flow = await Flow.save(two, ada.identity, room, *steps, on="schedule", interval="1h")
            await two.community.commit(one.key, make_due)
            token = (await flow.reaches("waiting_approval")).approval_token
            await first.aclose()  # It started first, so it has been the leader.
            decisions = (
                x.submit(workflows.decide(token, x.challenge, approved=True)) for x in (ada, twin)
            )
            assert sorted(ok for ok, _ in await asyncio.gather(*decisions)) == [False, True]
            await flow.reaches("completed")
            assert (await flow.posts(), calls) == (["before", "after"], ["/hook"])


async def test_one_that_was_cut_off_catches_up_with_no_gap(another, tmp_path, postgres, url):
    async with another() as one, behind_proxy(tmp_path, postgres, url) as (two, proxy):
        ada, bo = await one.peer(), await two.peer()
        room = await ada.create(private=True)
        await ada.publish(members.add(room, bo.key))
        live, _ = await bo.subscribe(tags.channel_filter(room, [Kind.MESSAGE]))
        proxy.drop(stay_down=True)
        assert await bo.refusal(messages.post(room, "lost")) == "error: database error"
        for number in range(30):
            await ada.publish(messages.post(room, str(number)))
        await ada.publish(members.remove(room, bo.key))
        await ada.publish(messages.post(room, "secret"))
        proxy.is_down = False
        assert await heard(bo, live, 30) == [*map(str, range(30))]
        assert (await bo.expect("EVENT CLOSED", live))[0] == "CLOSED"


async def test_one_that_is_too_far_behind_sends_its_clients_to_read_again(
    another, tmp_path, postgres, url, monkeypatch
):
    monkeypatch.setattr(limits, "FEED_ROWS", 5)
    monkeypatch.setattr(limits, "FEED_SECONDS", 0)
    async with another() as one, behind_proxy(tmp_path, postgres, url) as (two, proxy):
        ada, bo = await one.peer(), await two.peer()
        proxy.drop(stay_down=True)
        room = await ada.create()
        for number in range(110):
            await ada.publish(messages.post(room, str(number)))
        assert postgres.sql("SELECT count(*) FROM feed", url)[0][0] < 50
        proxy.is_down = False
        await bo.socket.wait_closed()
        assert bo.socket.close_code == 1012
        again = await two.peer(bo.identity)
        assert len(await again.read(tags.channel_filter(room, [Kind.MESSAGE]))) == 110


async def test_with_the_database_down_nothing_is_acknowledged_and_service_resumes(tmp_path):
    with running_postgres() as server:
        async with running_relay(tmp_path, database=server.url()) as relay:
            ada = await relay.peer()
            room = await ada.create()
            live, _ = await ada.subscribe(tags.channel_filter(room, [Kind.MESSAGE]))
            await asyncio.to_thread(server.stop)
            try:
                event = ada.identity.sign(messages.post(room, "later"))
                assert await ada.submit(event) == (False, "error: database error")
                assert await ada.read(Filter(kinds=[0])) == "error: database error"
                assert await relay.http(ada.identity, "POST", "/query", [{"kinds": [0]}]) == (
                    500,
                    {"error": "error: database error"},
                )
            finally:
                await asyncio.to_thread(server.start)
            assert await ada.submit(event) == (True, "")
            assert await ada.live(live) == [event]


async def test_killing_one_under_load_loses_nothing(tmp_path, url):
    acknowledged, enough = set(), asyncio.Event()
    start = partial(relay_process, tmp_path, "--no-rate-limit", f"--database={url}")
    async with (
        start() as (doomed, first),
        start() as (_, second),
        clients_of(first) as one,
        clients_of(second) as two,
    ):
        writers, witness = [await each.peer() for each in (one, one, two)], await two.peer()
        room = await writers[0].create()
        wanted = tags.channel_filter(room, [Kind.MESSAGE, Kind.ADD_MEMBER])
        live, _ = await witness.subscribe(wanted)
        floods = asyncio.gather(*(flood(peer, room, acknowledged, enough) for peer in writers))
        await enough.wait()
        doomed.kill()
        await doomed.wait()
        await writers[2].socket.close()
        await floods
        last = await (await two.peer()).publish(messages.post(room, "the end"))
        delivered = []
        while delivered[-1:] != [last.id]:
            delivered.append((await witness.expect("EVENT", live))[2]["id"])
        stored = await (await two.http_client(person())).query_all(wanted)
    assert acknowledged <= set(stored)
    assert sorted(delivered) == sorted(event.id for event in stored)
    verified = await run("buzz-relay", "verify", f"--data-dir={tmp_path}", f"--database={url}")
    assert "The chain holds" in verified.out


async def test_a_client_that_moves_to_the_other_sees_no_gap_or_repeat(tmp_path, url):
    balancer = Proxy()
    flags = (f"--database={url}", f"--public-url={balancer.address}")
    server = await asyncio.start_server(balancer.serve, "127.0.0.1", balancer.address.port)
    async with (
        relay_process(tmp_path, *flags) as (doomed, first),
        relay_process(tmp_path, *flags) as (_, second),
        clients_of(balancer.address) as outside,
        clients_of(second) as two,
    ):
        balancer.relay_port = first.port
        ada, bo = await outside.workspace("Ada"), await two.peer()
        room = await bo.create()
        await bo.publish(members.add(room, ada.me))
        conversation = await until(lambda: ada.state.conversations.get(room))
        await ada.load(conversation)
        for number in range(60):
            if number == 30:
                doomed.kill()
                balancer.relay_port = second.port
            await bo.publish(messages.post(room, f"bo {number}"))
            ada.post(conversation, f"ada {number}")

        def texts(name):
            posts = (getattr(entry, "message", None) for entry in conversation.timeline())
            return [x.text for x in posts if x and x.text.startswith(name)]

        await until(lambda: not ada.state.outbox_entries and len(texts("")) >= 120)
        for name in ("ada", "bo"):
            assert texts(name) == [f"{name} {number}" for number in range(60)]
        assert len(await bo.read(tags.channel_filter(room, [Kind.MESSAGE]))) == 120
    server.close()
    balancer.drop(stay_down=True)


async def hears(listener, speaker):
    """Talk until it gets through: a process starts to listen only after its first peer joins."""

    async def talk():
        while True:
            await speaker.speak(bytes(limits.AUDIO_FRAME_BYTES - len(huddles.HEADER)))
            await asyncio.sleep(0.02)

    talking = asyncio.create_task(talk())
    try:
        return (await listener.audio())[0] == speaker.index
    finally:
        talking.cancel()


async def test_peers_of_a_huddle_meet_and_a_removal_holds_on_each_process(pair):
    one, two = pair
    ada, bo = await one.peer(), await two.peer()
    parent = await ada.create(private=True)
    await ada.publish(members.add(parent, bo.key))
    room = await huddles.start(ada, parent)
    here, there = (
        await huddles.join(one, room, ada.identity),
        await huddles.join(two, room, bo.identity),
    )
    assert await here.control("joined") == there.welcome
    assert await hears(there, here) and await hears(here, there)
    assert (await huddles.knock(two, room, ada.identity, 3))[1]["code"] == "upgrade_required"

    await ada.publish(members.remove(parent, bo.key))

    assert (await there.rest())[-1] == {"type": "error", "message": "not a member"}
    assert (await here.control("left"))["pubkey"] == bo.key


async def test_the_peers_of_a_killed_process_leave_the_huddle(another, tmp_path, url, monkeypatch):
    monkeypatch.setattr(limits, "HUDDLE_CHECK_SECONDS", 0.2)
    async with (
        another() as one,
        relay_process(tmp_path / "relay", f"--database={url}") as (process, address),
        clients_of(address) as two,
    ):
        ada, bo = await one.peer(), person()
        room = await huddles.start(ada, await ada.create())
        here, there = await huddles.join(one, room, ada.identity), await huddles.join(two, room, bo)
        assert await hears(here, there)
        process.kill()
        monkeypatch.setattr(limits, "HUDDLE_GRACE_SECONDS", 0)
        assert (await here.control("left"))["pubkey"] == bo.key
