import json
from functools import partial
from urllib.parse import urlencode

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from buzz_core.errors import Refused
from buzz_core.nostr import Filter
from buzz_core.protocol import workflows
from buzz_core.protocol.chat import channels, diffs, messages, reactions
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.people import members, moderation, roster
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.workflows import WorkflowApproval
from buzz_core.workflows import definition
from relay.background.workflow_engine import WorkflowEngine
from relay.workflows import runs
from relay.workflows.webhook_client import WebhookClient, is_public
from tests.support import programs
from tests.support.relay import agent_of, person, running_relay
from tests.support.waiting import until
from tests.support.workflows import Flow, say, text_of

ASK = {"action": "request_approval", "from": "author", "message": "Sure?"}


async def room_on(relay):
    ada, bo = await relay.peer(), await relay.peer()
    room = await ada.create()
    await ada.publish(members.add(room, bo.key, Role.MEMBER))
    return ada, bo, room


@pytest.fixture
async def mock():
    async def answer(request):
        server.seen.append((request.raw_path, request.headers, await request.text()))
        if request.path == "/hang":
            await until(lambda: request.transport is None)
        moved = request.path == "/moved"
        return web.Response(text="private", status=302 if moved else 200, headers={"Location": "/"})

    async with RawTestServer(answer) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.port}"
        yield server


async def test_a_message_sets_off_the_actions_and_they_set_off_nothing(relay):
    ada, bo, room = await room_on(relay)
    flow = await Flow.save(
        *(relay, ada.identity, room),
        say("go: {{trigger.text}}", reply_in_thread=True),
        say("never", **{"if": "!steps_s0_output_sent"}),
        {"action": "add_reaction", "emoji": "👀"},
        {"action": "set_channel_topic", "topic": "{{trigger.text | truncate(2)}}"},
        {"action": "send_dm", "to": "{{trigger.author}}", "text": "psst"},
        filter='str_contains(trigger_text, "go")',
    )
    await bo.publish(messages.post(room, "nothing"))
    asked = await bo.publish(messages.post(room, "go on"))
    run = await flow.reaches("completed")
    assert [x.step_id for x in run.execution_trace if x.status == "skipped"] == ["s1"]
    assert [x.content for x in await bo.read(messages.replies_to(room, asked.id))] == ["go: go on"]
    assert await flow.posts(7) == ["👀"]
    assert Channel.parse((await bo.read(channels.records(room)))[0]).topic == "go"
    dm = messages.by_id(run.execution_trace[-1].output["event_id"])
    assert ([x.content for x in await bo.read(dm)], await ada.read(dm)) == (["psst"], [])


async def test_reaction_diff_and_webhook_triggers(relay):
    ada, bo, room = await room_on(relay)
    here = (relay, ada.identity, room)
    bug = await Flow.save(*here, say("{{trigger.emoji}}"), on="reaction_added", emoji="🐛")
    diff = await Flow.save(*here, say("diff"), on="diff_posted")
    hook = await Flow.save(*here, say("{{trigger.n}} {{trigger.author}}"), on="webhook")
    posted = await bo.publish(
        diffs.post(room, "+x", diffs.DiffSource(repo="https://a.test/r", commit="a" * 40))
    )
    await diff.reaches("completed")
    for emoji in "👍🐛":
        await bo.publish(reactions.react(posted.id, emoji))
    await bug.reaches("completed")
    secret = {"x-webhook-secret": hook.saved["webhook_secret"]}
    for headers, status in (({}, 401), (secret | {"x-buzz-workflow": "1"}, 508), (secret, 202)):
        url, body = f"{relay.address.http}/hooks/{hook.id}", {"n": 7, "author": "forged"}
        async with aiohttp.request("POST", url, json=body, headers=headers) as response:
            assert response.status == status
    await hook.reaches("completed")
    assert await hook.posts() == ["diff", "🐛", f"7 {ada.key}"]


async def test_a_delay_and_a_missed_schedule_survive_a_restart(tmp_path):
    def age(write):
        (run_state,), entry = write.store.runs(), write.store.workflow(timed.id)
        run_state.due_at = entry.due_at = 1
        write.store.put_run(run_state)
        write.store.put_workflow(entry)

    async with running_relay(tmp_path) as relay:
        ada, _, room = await room_on(relay)
        delay = {"action": "delay", "duration": "1h"}
        flow = await Flow.save(relay, ada.identity, room, say("before"), delay, say("after"))
        timed = await Flow.save(
            relay, ada.identity, room, say("tick"), on="schedule", interval="1h"
        )
        await flow.workflow_api.trigger(flow.id)
        await until(
            lambda: relay.community.queries.with_snapshot(lambda store: store.runs()[0].has_begun)
        )
        await relay.community.commit(ada.key, age)
    async with running_relay(tmp_path) as relay:
        for each in (flow, timed):
            await each.use(relay)
            await each.reaches("completed")
        assert sorted(await flow.posts()) == ["after", "before", "tick"]


async def test_an_approval_is_the_approvers_and_is_settled_once(relay):
    ada, bo, room = await room_on(relay)
    flow = await Flow.save(relay, ada.identity, room, ASK, say("done"))
    await bo.publish(messages.post(room, "one"))
    token = (await flow.reaches("waiting_approval")).approval_token
    assert "no approval" in await bo.refusal(workflows.decide(token, approved=True))
    await ada.command(workflows.decide(token, "too soon", approved=False))
    assert (await flow.reaches("cancelled")).error_message == "it was denied: too soon"
    assert "settled" in await ada.refusal(workflows.decide(token, approved=True))
    await bo.publish(messages.post(room, "two"))
    await flow.reaches("waiting_approval", 2)
    await flow.workflow_api.delete(await flow.workflow_api.existing(flow.id))
    assert "deleted" in (await flow.reaches("cancelled", 2)).error_message
    brief = await Flow.save(relay, ada.identity, room, ASK | {"timeout": "1s"}, say("done"))
    await bo.publish(messages.post(room, "three"))
    assert "in time" in (await brief.reaches("cancelled")).error_message
    assert (await flow.posts(), len(await flow.runs())) == ([], 2)


async def test_it_acts_with_its_authors_present_rights(relay):
    ada, bo, room = await room_on(relay)
    flow = await Flow.save(relay, bo.identity, room, ASK | {"from": "any"}, say("done"))
    await ada.publish(messages.post(room, "one"))
    token = (await flow.reaches("waiting_approval")).approval_token
    await ada.publish(members.remove(room, bo.key))
    await ada.publish(messages.post(room, "two"))
    await ada.command(workflows.decide(token, approved=True))
    assert "author is not a member" in (await flow.reaches("failed")).error_message
    assert await flow.posts() == []


async def test_a_banned_authors_workflow_stops(tmp_path):
    owner = person()
    async with running_relay(tmp_path, owner.key) as relay:
        ada, bo = await relay.peer(owner), person()
        await ada.publish(roster.add(bo.key))
        agent = await relay.peer(agent_of(bo))
        room = await ada.create()
        await ada.publish(members.add(room, agent.key, Role.MEMBER))
        flow = await Flow.save(relay, agent.identity, room, ASK | {"from": ada.key}, say("out"))
        flow.identity = owner
        await flow.use(relay)
        await ada.publish(messages.post(room, "go"))
        token = (await flow.reaches("waiting_approval")).approval_token
        await ada.publish(moderation.ban(agent.key))
        await ada.publish(messages.post(room, "again"))
        await flow.workflow_api.decide(token, approved=True)
        assert "author is banned" in (await flow.reaches("failed")).error_message


async def test_what_the_relay_refuses(relay, mock):
    ada, bo, room = await room_on(relay)
    flow = await Flow.save(relay, ada.identity, room, say("x"))
    good, call = text_of(say("x")), text_of({"action": "call_webhook", "url": mock.url})
    for who, id_, text, why in (
        (bo, workflows.new_id(), "name: [", "invalid: Line 1: This is not valid YAML"),
        (bo, workflows.new_id(), call, "owner or admin"),
        (bo, flow.id, good, "only its author"),
        (await relay.peer(), workflows.new_id(), good, "not a member"),
    ):
        assert why in await who.refusal(workflows.save(room, id_, text))
    assert "not authorized" in await bo.refusal(workflows.trigger(flow.id))
    assert await bo.read(Filter(kinds=[46020])) == []


async def test_runs_are_limited_and_the_message_is_still_taken(relay, monkeypatch):
    monkeypatch.setattr(runs.limits, "ACTIVE_RUNS", 2)
    ada, bo, room = await room_on(relay)
    flow = await Flow.save(relay, ada.identity, room, ASK)
    for _ in range(4):
        await bo.publish(messages.post(room, "again"))
    assert len(await flow.runs()) == 2


@pytest.mark.parametrize(
    ("webhook_client", "path", "why"),
    [
        (WebhookClient(), "/", "private"),
        (WebhookClient(allows_private=True), "/moved", "redirects"),
    ],
)
async def test_a_call_needs_the_operators_permission(tmp_path, mock, webhook_client, path, why):
    async with running_relay(tmp_path, webhook_client=webhook_client) as relay:
        ada, _, room = await room_on(relay)
        call = {"action": "call_webhook", "url": mock.url + path}
        flow = await Flow.save(relay, ada.identity, room, call)
        await flow.workflow_api.trigger(flow.id)
        assert why in (await flow.reaches("failed")).error_message
    assert [x[0] for x in mock.seen] == [path] * webhook_client.allows_private


async def test_values_stay_data_in_a_call(tmp_path, mock):
    text, slot = 'a/b?c=1&d", "admin": "x\r\nEvil: 1', "{{trigger.text}}"
    call = {"action": "call_webhook", "url": f"{mock.url}/p/{slot}", "headers": {"X-A": slot}}
    async with running_relay(tmp_path, webhook_client=WebhookClient(True, True)) as relay:
        ada, bo, room = await room_on(relay)
        steps = (call | {"body": json.dumps({"t": slot})}, call | {"url": f"{mock.url}/moved"})
        flow = await Flow.save(relay, ada.identity, room, *steps)
        await bo.publish(messages.post(room, text))
        run = await flow.reaches("completed")
    assert [x.output for x in run.execution_trace] == [{"status": 200}] * 2
    path, headers, body = mock.seen[0]
    assert path.startswith("/p/a%2Fb%3Fc") and "Evil" not in headers
    assert json.loads(body) == {"t": text}


async def test_a_call_cut_short_by_a_restart_is_not_repeated(tmp_path, mock):
    async with running_relay(tmp_path, webhook_client=WebhookClient(True)) as relay:
        ada, _, room = await room_on(relay)
        call = {"action": "call_webhook", "url": f"{mock.url}/hang"}
        flow = await Flow.save(relay, ada.identity, room, call)
        await flow.workflow_api.trigger(flow.id)
        await until(lambda: mock.seen)
    async with running_relay(tmp_path, webhook_client=WebhookClient(True)) as relay:
        await flow.use(relay)
        assert "not repeated" in (await flow.reaches("failed")).error_message
        with pytest.raises(Refused, match="not authorized"):
            await flow.workflow_api.trigger(workflows.new_id())
    assert len(mock.seen) == 1


def test_which_addresses_are_public():
    private = "127.0.0.1 10.0.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 :: fd00::1 fe80::1"
    wrapped = "::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1"
    assert [x for x in f"{private} {wrapped}".split() if is_public(x)] == []
    assert all(map(is_public, ["93.184.216.34", "2606:4700::1", "::ffff:93.184.216.34"]))


async def test_an_enabled_workflow_keeps_an_idle_relay_up(relay):
    ada, _, room = await room_on(relay)
    engine = WorkflowEngine(relay.community, WebhookClient())
    flow = await Flow.save(relay, ada.identity, room, say("x"))
    assert engine.has_work and await flow.workflow_api.any_enabled()
    saved = await flow.workflow_api.existing(flow.id)
    await flow.workflow_api.save(room, saved.text.replace("{", '{"enabled": false,', 1), saved)
    assert not (engine.has_work or await flow.workflow_api.any_enabled())
    with pytest.raises(Refused, match="disabled"):
        await flow.workflow_api.trigger(flow.id)


async def test_a_workflow_that_a_later_version_cannot_read_is_disabled(tmp_path, monkeypatch):
    async with running_relay(tmp_path) as relay:
        ada, _, room = await room_on(relay)
        flow = await Flow.save(relay, ada.identity, room, ASK, say("done"))
        await flow.workflow_api.trigger(flow.id)
        waiting = await flow.reaches("waiting_approval")
    monkeypatch.setattr(definition, "MAX_STEPS", 1)
    definition.parse.cache_clear()
    async with running_relay(tmp_path) as relay:
        await flow.use(relay)
        await flow.workflow_api.http.publish(messages.post(room, "still heard"))
        assert not await flow.workflow_api.any_enabled()
        with pytest.raises(Refused, match=r"disabled until .* Line 6"):
            await flow.workflow_api.trigger(flow.id)
        await flow.workflow_api.decide(waiting.approval_token, approved=True)
        assert "Line 6" in (await flow.reaches("failed")).error_message
        await flow.workflow_api.save(
            room, text_of(say("mended")), await flow.workflow_api.existing(flow.id)
        )
        await flow.workflow_api.trigger(flow.id)
        await flow.reaches("completed", 2)


async def test_a_workflow_goes_with_its_channel_or_when_an_admin_deletes_it(relay):
    ada, bo, room = await room_on(relay)
    hers, his = [await Flow.save(relay, x.identity, room, ASK) for x in (ada, bo)]
    await bo.publish(messages.post(room, "go"))
    await his.reaches("waiting_approval")
    with pytest.raises(Refused, match="Only its author or the channel's admins"):
        await his.workflow_api.delete(await his.workflow_api.existing(hers.id))
    await hers.workflow_api.delete(await hers.workflow_api.existing(his.id))
    assert "deleted" in (await his.reaches("cancelled")).error_message
    await hers.reaches("waiting_approval")
    await ada.publish(channels.delete(room))
    assert (
        await relay.community.queries.with_snapshot(lambda store: store.workflows() + store.runs())
        == []
    )
    gates = await ada.read(workflows.approvals_for(ada.key, 0))
    assert [WorkflowApproval.parse(each).is_open for each in gates] == [False]


async def test_an_approval_that_nobody_could_give_fails_at_once(relay):
    ada, bo, room = await room_on(relay)
    await ada.publish(members.add(room, bo.key, Role.GUEST))
    flow = await Flow.save(relay, ada.identity, room, ASK | {"from": bo.key})
    await flow.workflow_api.trigger(flow.id)
    assert "not a guest" in (await flow.reaches("failed")).error_message


async def test_an_input_cannot_pose_as_a_field_that_the_relay_fills(relay):
    ada, _, room = await room_on(relay)
    step = say("fooled", **{"if": 'trigger_channel_id == "x"'})
    flow = await Flow.save(relay, ada.identity, room, step, on="webhook")
    await flow.workflow_api.trigger(flow.id, '{"channel_id": "x", "channel.id": "x"}')
    await flow.reaches("completed")
    assert await flow.posts() == []


async def test_runs_and_approvals_over_http_are_the_channels_alone(relay):
    ada, eve = await relay.peer(), await relay.peer()
    flow = await Flow.save(relay, ada.identity, await ada.create(private=True), ASK)
    for count in (1, 2, 3):
        await flow.workflow_api.trigger(flow.id)
        last = await flow.reaches("waiting_approval", count)
    await flow.workflow_api.decide(last.approval_token, "fine", approved=True)
    path = f"/workflows/{flow.id}/runs"
    approvals = f"{path}/{last.id}/approvals"
    _, first = await relay.http(ada.identity, "GET", f"{path}?limit=2")
    _, rest = await relay.http(ada.identity, "GET", f"{path}?{urlencode(first['next'])}")
    assert (len(first["runs"]), rest["next"]) == (2, None)
    assert {x["id"] for x in first["runs"] + rest["runs"]} == {x.id for x in await flow.runs()}
    (given,) = (await relay.http(ada.identity, "GET", approvals))[1]["approvals"]
    assert (given["status"], given["approver_pubkey"], given["note"]) == (
        "granted",
        ada.key,
        "fine",
    )
    assert await relay.http(eve.identity, "GET", path) == (200, {"runs": [], "next": None})
    assert (await relay.http(eve.identity, "GET", approvals))[0] == 404
    for bad in ("limit=0", "before=soon", f"before_id={ada.key}"):
        assert (await relay.http(ada.identity, "GET", f"{path}?{bad}"))[0] == 400


async def test_workflows_and_a_waiting_run_survive_export_and_import(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    async with running_relay(old) as relay:
        ada = await relay.peer()
        steps = (say("before"), ASK, say("after {{trigger.n}}"))
        room = await ada.create(private=True)
        flow = await Flow.save(relay, ada.identity, room, *steps, on="webhook")
        await flow.workflow_api.trigger(flow.id)
        token = (await flow.reaches("waiting_approval")).approval_token
        await flow.workflow_api.decide(token, "a private note", approved=False)
        await flow.workflow_api.trigger(flow.id, '{"n": "private"}')
        token = (await flow.reaches("waiting_approval", 2)).approval_token
    export = (await programs.run("buzz-relay", "export", "-", f"--data-dir={old}")).out
    head, mark, states = export.partition('{"workflow":{"workflow"')
    edited = head + mark + states.replace("before", "forged", 1)
    load = partial(programs.run, "buzz-relay", "import", "-", f"--data-dir={new}")
    assert "not the one that its author signed" in (await load(stdin=edited.encode())).complaint
    assert "Imported" in (await load(stdin=export.encode())).out
    async with running_relay(new) as relay:
        await flow.use(relay)
        commands = {"kinds": [46020, 46031]}
        assert await relay.query((await relay.peer()).identity, commands) == []
        assert len(await relay.query(ada.identity, commands)) == 3
        await flow.workflow_api.decide(token, approved=True)
        await flow.reaches("completed", 2)
        assert await flow.posts() == ["before", "before", "after private"]
        url = f"{relay.address.http}/hooks/{flow.id}?secret={flow.saved['webhook_secret']}"
        async with aiohttp.request("POST", url) as response:
            assert response.status == 202
        await flow.reaches("waiting_approval", 3)
    assert (
        "The chain holds" in (await programs.run("buzz-relay", "verify", f"--data-dir={new}")).out
    )


async def test_filters_on_an_author_or_on_either_of_two_words(relay):
    ada, bo, room = await room_on(relay)
    here = (relay, ada.identity, room, say("x"))
    by_bo = await Flow.save(*here, filter=f'trigger_author == "{bo.key}"')
    either = 'str_contains(trigger_text, "a") && false || str_contains(trigger_text, "b")'
    with_b = await Flow.save(*here, filter=either)
    await ada.publish(messages.post(room, "b"))
    await bo.publish(messages.post(room, "a"))
    assert [x.set_off_by for x in await by_bo.runs()] == [bo.key]
    assert [x.set_off_by for x in await with_b.runs()] == [ada.key]
