"""A workflow's secrets reach its calls, and nothing else."""

import base64
import json
from contextlib import asynccontextmanager
from functools import partial
from urllib.parse import parse_qs, quote

import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from buzz_core.errors import InvalidInput, Refused, Unsupported
from buzz_core.nostr import nip44
from buzz_core.protocol import workflow_secrets, workflows
from buzz_core.protocol.chat import messages
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.workflow_secrets import EncryptedSecret
from buzz_core.workflows.definition import parse
from relay.community import CommunityObserver
from relay.workflows.redaction import redacted
from relay.workflows.webhook_client import WebhookClient
from tests.support import programs
from tests.support.disk import files_holding
from tests.support.relay import agent_of, running_relay
from tests.support.waiting import until
from tests.support.workflows import Flow, say, text_of

TOKEN = 'tok/En+"9f3k2 Zq81mm-x7'


@pytest.fixture
async def echo():
    async def answer(request):
        body = await request.text()
        server.seen.append((request.raw_path, request.headers.get("x-key"), body))
        status = 302 if request.path == "/moved" else 200
        text = "sent " + json.dumps(server.seen[-1])
        return web.Response(text=text, status=status, headers={"Location": "/"})

    async with RawTestServer(answer) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.port}"
        yield server


@asynccontextmanager
async def room_in(folder):
    async with running_relay(folder, webhook_client=WebhookClient(True, True)) as relay:
        ada = await relay.peer()
        yield relay, ada, await ada.create()


def call(url, **more):
    return {"action": "call_webhook", "url": url, **more}


async def flow_with(relay, who, room, *steps, **secrets):
    flow = await Flow.save(relay, who.identity, room, *steps, on="webhook")
    flow.workflow = await flow.workflow_api.existing(flow.id)
    for name, value in secrets.items():
        await flow.workflow_api.set_secret(flow.workflow, name, value)
    return flow


async def failure_of(flow, count=1):
    await flow.workflow_api.trigger(flow.id)
    return (await flow.reaches("failed", count)).error_message


async def test_it_reaches_the_call_and_no_message_run_or_file(tmp_path, echo):
    step = call(
        echo.url + "/?k={{secrets.KEY}}",
        headers={"x-key": "{{secrets.KEY}}"},
        body='{"key": "{{secrets.KEY}}", "given": "{{trigger.x}}"}',
    )
    hook = f"{echo.url}/services/T0AAAAAAA/B0BBBBBBB/s3cr3tPathPart"
    steps = (step, call("{{secrets.HOOK}}"), say("{{steps.s0.output.body}} {{secrets.KEY}}"))
    async with room_in(tmp_path) as (relay, ada, room):
        flow = await flow_with(
            relay, ada, room, *steps, say("{{steps.s1.output.body}}"), KEY=f"{TOKEN}\r\n", HOOK=hook
        )
        await flow.workflow_api.trigger(flow.id, '{"x": "{{secrets.HOOK}}", "secrets.KEY": "mine"}')
        await flow.reaches("completed")
        (path, header, body), (whole, _, _) = echo.seen
        assert (parse_qs(path[2:]), header) == ({"k": [TOKEN]}, TOKEN)
        assert json.loads(body) == {"key": TOKEN, "given": "{{secrets.HOOK}}"}
        assert echo.url + whole == hook
        first, second = await flow.posts()
        assert first.count("[secret]") == 3 and first.endswith("{{secrets.KEY}}")
        assert second == 'sent ["/[secret]", null, ""]'
        assert await relay.query(ada.identity, {"kinds": [46029]}) == []
    stored = b"".join(x.read_bytes() for x in tmp_path.rglob("*") if x.is_file())
    assert b"sent [" in stored
    assert not any(x in stored for x in (b"9f3k2", b"Zq81mm", b"s3cr3tPathPart"))


@pytest.mark.parametrize(
    "echoed",
    [
        quote(TOKEN).lower(),
        TOKEN[:15] + "...",
        TOKEN.encode().hex(),
        json.dumps(TOKEN).replace("/", "\\/"),
        *(base64.b64encode(f"{'u:s'[:n]}{TOKEN}".encode()).decode() for n in range(3)),
    ],
)
def test_an_echo_is_masked_however_it_is_written(echoed):
    left = redacted(f"é before {echoed} after".encode(), [TOKEN]).decode()
    assert left.startswith("é before ") and left.endswith(" after")
    assert "[secret]" in left and len(left) <= len("é before [secret] after") + 8


async def test_only_its_author_manages_it_and_only_its_workflow_uses_it(tmp_path, echo):
    step = call(echo.url, headers={"x-key": "{{secrets.KEY}}"})
    async with room_in(tmp_path) as (relay, ada, room):
        bo = await relay.peer()
        await ada.publish(members.add(room, bo.key, Role.ADMIN))
        flow, other = [await flow_with(relay, who, room, step) for who in (ada, bo)]
        sealed = EncryptedSecret.of(TOKEN, "KEY", flow.workflow, relay.key)
        with pytest.raises(InvalidInput):
            nip44.decrypt(sealed.payload, nip44.conversation_key(ada.identity.keys, relay.key))
        put = partial(workflow_secrets.put, name="KEY", secret=sealed)
        await ada.command(put(flow.id))
        for command in (put, workflow_secrets.list_, partial(workflow_secrets.delete, name="KEY")):
            assert "only its author" in await bo.refusal(command(flow.id))
        assert "the secret KEY is not set" in await failure_of(other)
        await bo.command(put(other.id))  # As if copied from an export.
        assert "cannot be decrypted for this workflow" in await failure_of(other, 2)
        plain = msgspec.structs.replace(put(flow.id), content=TOKEN)
        assert "must be encrypted" in await ada.refusal(plain)
        assert echo.seen == []


async def gone_after(command, name, flow, relay, folder):
    """Wait until the encrypted value that the command makes obsolete is in no file."""
    stored = []
    await relay.community.commit(relay.key, lambda x: stored.append(x.store.workflow(flow.id)))
    payload = stored[0].secrets[name].payload
    assert files_holding(folder, payload)
    result = await command
    await until(lambda: not files_holding(folder, payload))
    return result


async def test_a_replaced_or_deleted_value_is_gone(tmp_path, echo):
    async with room_in(tmp_path) as (relay, ada, room):
        updates, observer = [], CommunityObserver()
        observer.on_workflow_updates = updates.append
        relay.community.observers.append(observer)
        step = call(echo.url, headers={"x-key": "{{secrets.KEY}}"})
        flow = await flow_with(relay, ada, room, step, KEY="old", SPARE="spare")
        await gone_after(
            flow.workflow_api.set_secret(flow.workflow, "KEY", "new"), "KEY", flow, relay, tmp_path
        )
        await flow.workflow_api.save(room, flow.workflow.text + "\n", flow.workflow)
        await flow.workflow_api.trigger(flow.id)
        await flow.reaches("completed")
        assert [header for _, header, _ in echo.seen] == ["new"]
        assert not any(x.secrets for each in updates for x in each.workflows.values())
        deletion = flow.workflow_api.delete_secret(flow.workflow, "KEY")
        (left,) = await gone_after(deletion, "KEY", flow, relay, tmp_path)
        assert left.name == "SPARE"
        assert "the secret KEY is not set" in await failure_of(flow, 2)
        deletion = flow.workflow_api.delete(await flow.workflow_api.existing(flow.id))
        await gone_after(deletion, "SPARE", flow, relay, tmp_path)
    assert (
        "SPARE"
        not in (await programs.run("buzz-relay", "export", "-", f"--data-dir={tmp_path}")).out
    )


async def test_an_import_says_which_secret_is_missing(tmp_path, echo):
    old, new = tmp_path / "old", tmp_path / "new"
    async with room_in(old) as (relay, ada, room):
        flow = await flow_with(relay, ada, room, call(echo.url, body="{{secrets.KEY}}"), KEY=TOKEN)
    export = partial(programs.run, "buzz-relay", "export", "-", f"--data-dir={old}")
    plain, whole = (await export()).out, (await export("--whole")).out
    assert flow.id in whole and "Zq81mm" not in plain + whole
    await programs.run("buzz-relay", "import", "-", f"--data-dir={new}", stdin=plain.encode())
    async with room_in(new) as (relay, _, _):
        await flow.use(relay)
        assert "the secret KEY was set on another relay" in await failure_of(flow)
        assert [x.usable for x in await flow.workflow_api.secrets(flow.workflow)] == [False]
        await flow.workflow_api.set_secret(flow.workflow, "KEY", "again")
        await flow.workflow_api.trigger(flow.id)
        await flow.reaches("completed", 2)


async def test_what_is_refused_does_not_repeat_the_value(tmp_path, echo, monkeypatch):
    async with room_in(tmp_path) as (relay, ada, room):
        flow = await flow_with(relay, ada, room, call("{{secrets.URL}}"), URL=TOKEN)
        assert await failure_of(flow) == "The secret URL is not a URL. Set it to http(s)://host/…."
        put = partial(flow.workflow_api.set_secret, flow.workflow)
        await put("URL", echo.url + "/moved")
        assert "secrets do not follow" in await failure_of(flow, 2)
        assert len(echo.seen) == 1
        for name, value in (("a b", "x"), ("A", " \n"), ("A", "x" * 40_960), ("A", "\x1b[0m")):
            with pytest.raises(InvalidInput):
                await put(name, value)
        monkeypatch.setattr("relay.workflows.secret_values.MAX_SECRETS", 1)
        with pytest.raises(Refused, match="at most 1 secrets"):
            await put("MORE", "x")
        with pytest.raises(InvalidInput, match="A secret is sent whole"):
            parse(text_of(call(echo.url, body="{{secrets.A | truncate(1)}}")), room)
        monkeypatch.setattr("relay.server.routes.info.EXTENSIONS", ())
        monkeypatch.setattr(flow.workflow_api.http, "publish", None)  # Nothing may be sent.
        for attempt in (put("A", TOKEN), flow.workflow_api.save(room, flow.workflow.text)):
            with pytest.raises(Unsupported, match="keeps no secrets"):
                await attempt


async def test_a_finished_run_keeps_no_text_of_its_trigger(relay):
    ada = await relay.peer()
    room = await ada.create()
    ask = {"action": "request_approval", "from": "author", "message": "{{trigger.text}}"}
    topic = {"action": "set_channel_topic", "topic": "{{trigger.text}}"}
    flow = await Flow.save(relay, ada.identity, room, ask, topic)
    await ada.publish(messages.post(room, "pasted by mistake"))
    await flow.workflow_api.decide(
        (await flow.reaches("waiting_approval")).approval_token, approved=True
    )
    await flow.reaches("completed")
    records = await relay.query(
        ada.identity, {"kinds": [30629]}, {"kinds": [30628], "#p": [ada.key]}
    )
    assert len(records) == 2 and not any("mistake" in each.content for each in records)


async def test_deleting_a_message_ends_its_runs_and_erases_their_copy(tmp_path):
    async with room_in(tmp_path) as (relay, ada, room):
        ask = {"action": "request_approval", "from": "author", "message": "Sure?"}
        flow = await Flow.save(relay, ada.identity, room, ask)
        said = await ada.publish(messages.post(room, "pasted by mistake"))
        await flow.reaches("waiting_approval")
        await ada.publish(messages.retract(said.id))
        assert (await flow.reaches("cancelled")).error_message == "its message was deleted"
        await until(lambda: not files_holding(tmp_path, "by mistake"))


async def test_an_agents_copy_of_a_replaced_version_moves_with_an_export(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    async with room_in(old) as (relay, ada, room):
        agent = await relay.peer(agent_of(ada.identity))
        await ada.publish(members.add(room, agent.key, Role.BOT))
        flow = await flow_with(relay, ada, room, {"action": "delay", "duration": "1h"})
        await flow.workflow_api.trigger(flow.id)
        await flow.workflow_api.save(room, text_of(say("new")), flow.workflow)
    export = (await programs.run("buzz-relay", "export", "-", f"--data-dir={old}")).out
    await programs.run("buzz-relay", "import", "-", f"--data-dir={new}", stdin=export.encode())
    async with room_in(new) as (relay, _, _):
        copies = partial(relay.query, agent.identity, {"kinds": [30627], "#p": [agent.key]})
        (copy,) = await copies()
        assert workflows.signed_in(copy).content == flow.workflow.text
        await flow.use(relay)
        await flow.workflow_api.delete(await flow.workflow_api.existing(flow.id))
        assert await copies() == []
    assert "holds" in (await programs.run("buzz-relay", "verify", f"--data-dir={new}")).out
