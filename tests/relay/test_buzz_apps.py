"""What Buzz's desktop and phone apps, and plain Nostr clients, ask of a relay."""

import json

import aiohttp
import pytest

from buzz_core.nostr import Filter, Template
from buzz_core.protocol.chat import messages, views
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.people import members, profiles
from relay import limits
from tests.support.relay import running_relay

WEB_VIEW = {"Origin": "tauri://localhost"}


@pytest.fixture
async def ada(relay):
    return await relay.peer()


async def call(relay, method, path, headers=WEB_VIEW):
    async with aiohttp.request(method, relay.address.http + path, headers=headers) as response:
        return response.status, response.headers, await response.text()


async def test_one_query_takes_a_filter_for_each_of_128_channels(relay, ada, monkeypatch):
    monkeypatch.setattr(limits, "RESULT_BYTES", 5000)
    rooms = [await ada.create(f"room {n}") for n in range(128)]
    last = [await ada.publish(messages.post(room, "Last")) for room in rooms]
    filters = [{"kinds": [9], "#h": [room], "limit": 1} for room in rooms]
    assert await relay.query(ada.identity, *filters) == last
    status, answer = await relay.http(ada.identity, "POST", "/query", [*filters, filters[0]])
    assert (status, answer["error"]) == (400, "invalid: expected 1 to 128 filters")


@pytest.mark.parametrize("path", ["/api/invites/claim", "/moderation/reports", "/query"])
async def test_a_web_view_may_call_every_route_and_read_its_refusals(closed, path):
    asking = WEB_VIEW | {"Access-Control-Request-Headers": "authorization,content-type"}
    status, headers, _ = await call(closed, "OPTIONS", path, asking)
    assert (status, headers["Access-Control-Allow-Origin"]) == (204, "*")
    assert headers["Access-Control-Allow-Headers"] == "*, Authorization"
    assert "POST" in headers["Access-Control-Allow-Methods"]
    status, headers, _ = await call(closed, "GET" if "moderation" in path else "POST", path)
    assert (status, headers["Access-Control-Allow-Origin"]) == (401, "*")
    assert "Access-Control-Allow-Credentials" not in headers


async def test_a_private_relay_still_refuses_web_pages(tmp_path):
    async with running_relay(tmp_path, own_account_only=True) as relay:
        page = {"Origin": "https://example.org"}
        assert (await call(relay, "OPTIONS", "/query", page))[0] == 403
        assert (await call(relay, "OPTIONS", "/query"))[0] == 204


async def test_probes(relay):
    assert (await call(relay, "GET", "/_liveness"))[::2] == (200, "ok")
    status, _, body = await call(relay, "GET", "/_readiness")
    assert (status, json.loads(body)) == (200, {"status": "ready"})


async def test_people_are_listed_by_page(relay, ada, monkeypatch):
    for n in range(5):
        await (await relay.peer()).publish(profiles.describe(f"Person {n}", "", None))
    wanted = {"kinds": [0], "limit": 2}
    pages = [await relay.query(ada.identity, wanted | {"page": n}) for n in (1, 2, 3, 4)]
    assert [len(page) for page in pages] == [2, 2, 1, 0]
    assert [x for page in pages for x in page] == await relay.query(ada.identity, {"kinds": [0]})
    monkeypatch.setattr(limits, "RESULT_BYTES", 100)
    status, answer = await relay.http(ada.identity, "POST", "/query", [wanted | {"page": 1}])
    assert status == 400 and "lower the limit" in answer["error"]


@pytest.mark.parametrize("verb", ["REQ", "COUNT"])
@pytest.mark.parametrize("filters", [[], [{"kinds": "9"}], [{"kinds": [9]}] * 11, [7]])
async def test_a_malformed_request_is_closed(ada, verb, filters):
    room = await ada.create()
    id_, _ = await ada.subscribe({"kinds": [9], "#h": [room]})
    await ada.send(verb, id_, *filters)
    assert (await ada.expect("CLOSED", id_))[2].startswith("invalid:")
    await ada.publish(messages.post(room, "Too late"))
    assert await ada.live(id_) == []


async def test_a_search_ignores_options_but_ours_looks_for_what_was_typed(relay, ada):
    room = await ada.create()
    plain = await ada.publish(messages.post(room, "The build broke"))
    exact = await ada.publish(messages.post(room, "The build broke at cart.py:12 error:timeout"))

    async def found(text, convert=lambda wanted: wanted):
        wanted = convert(Filter(kinds=[9], search=text))
        return set(await relay.query(ada.identity, wanted.to_wire()))

    assert await found("build language:en include:spam") == {plain, exact}
    assert set(await ada.read(Filter(kinds=[9], search="nsfw:false build"))) == {plain, exact}
    assert await found("build cart.py:12") == await found("error:timeout") == {exact}
    assert await found("build error:timeout", lambda x: views.search_page(x, 1)) == {exact}


async def test_unarchiving_tells_each_member(relay, ada):
    bo, room = await relay.peer(), await ada.create()
    await bo.publish(members.join(room))
    await ada.publish(ChannelChanges(archived=True).command(room))
    id_, _ = await bo.subscribe(members.notices_for(bo.key))
    await ada.publish(ChannelChanges(archived=False).command(room))
    await ada.publish(ChannelChanges(topic="Again").command(room))
    assert [(each.kind, each.value("h")) for each in await bo.live(id_)] == [(44100, room)]


async def test_deleting_an_address_with_no_version_so_old_removes_nothing(relay, ada):
    record = await ada.publish(Template(30023, "Text", (("d", "post"),)))
    for slot, date in (("absent", None), ("post", record.created_at - 5)):
        deletion = Template(5, "", (("a", f"30023:{ada.key}:{slot}"),), date)
        await ada.publish(deletion)
        await (await relay.peer()).refusal(deletion)
    assert await ada.read(Filter(kinds=[5, 30023])) == [record]


async def test_a_private_agent_record_is_its_authors_alone(relay, ada):
    bo = await relay.peer()
    record = await ada.publish(Template(30179, "sealed", (("d", bo.key),)))
    assert await ada.read(Filter(kinds=[30179], authors=[ada.key])) == [record]
    assert "author-only" in await bo.read(Filter(kinds=[30179], authors=[ada.key]))
    assert await bo.read(Filter(kinds=[1, 30179])) == await bo.read(Filter(ids=[record.id])) == []


async def test_a_project_and_a_team_catalog_are_checked(ada):
    member = ("a", f"30617:{ada.key}:shop")
    await ada.publish(Template(30621, "", (("d", "shop"), member)))
    twice = Template(30621, "", (("d", "shop"), member, member))
    assert "duplicate member coordinate" in await ada.refusal(twice)
    await ada.publish(Template(30178, "{}", (("d", "builtin:team"),)))
    for slots in ((), (("d", ""),), (("d",), ("d", "a")), (("d", "a"), ("d", "b"))):
        assert "exactly one `d` tag" in await ada.refusal(Template(30178, "{}", slots))
