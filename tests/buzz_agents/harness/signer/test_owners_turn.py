"""With no key, `buzz` and the MCP tools do what they did with one, and no more."""

import asyncio
import io
import json
import os
import sys
import time

import pytest
from mcp import Client, StdioServerParameters
from PIL import Image

from buzz_agents.harness.signer import checked_signer
from buzz_agents.harness.state.term import ClockReading
from buzz_agents.runtime.tools.connection import McpConnection, StdioServerSpec
from buzz_core.client import signer_link
from buzz_core.client.signer_link import MemoryRequest, SignRequest
from buzz_core.nostr import Filter, Template, nip44
from buzz_core.protocol import tags
from buzz_core.protocol.agents import drafts, observer
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_core.protocol.chat import messages
from buzz_core.protocol.kinds import Kind
from tests.support.programs import program, run, started, variables_for
from tests.support.waiting import until


async def test_a_message_is_posted_as_the_agent(sandbox, channel, owner, agent):
    lab = await channel("lab", private=True)
    line = "messages send --channel lab --content Hello"
    sent = (await sandbox.buzz(line, BUZZ_PRIVATE_KEY_FILE="/no/such/file")).json
    (event,) = await owner.read(tags.channel_filter(lab, [Kind.MESSAGE]))
    assert (event.id, event.pubkey) == (sent["event_id"], agent.key)
    assert event.value("auth") == owner.key
    assert [x["content"] for x in (await sandbox.buzz("messages get --channel lab")).json] == [
        "Hello"
    ]
    assert (await sandbox.buzz(f"messages delete --event {event.id}")).code == 0
    assert await owner.read(tags.channel_filter(lab, [Kind.MESSAGE])) == []


async def test_no_variable_holds_a_key(sandbox, agent):
    assert not agent.identity.keys.secret_is_in(json.dumps(sandbox.own_variables))


async def test_a_key_flag_goes_past_the_signer(sandbox, channel, owner):
    lab = await channel("lab")
    flags = f"--private-key {owner.identity.keys.nsec} --auth-tag ''"
    assert (await sandbox.buzz(f"{flags} messages send --channel lab --content Hi")).code == 0
    assert (await owner.read(tags.channel_filter(lab, [Kind.MESSAGE])))[0].pubkey == owner.key


async def test_the_relays_refusal_keeps_its_words(sandbox, relay, owner, agent):
    line = f"messages send --channel {await owner.create('shut', private=True)} --content Hi"
    direct = await run("buzz", *line.split(), **variables_for(agent.identity, relay.address))
    signed = await sandbox.buzz(line)
    assert (signed.code, signed.complaint) == (direct.code, direct.complaint)


async def test_memory_is_written_and_the_owner_reads_it(sandbox, relay, owner, agent):
    for text in ("first", "second"):
        assert (await sandbox.buzz(f"mem set plans {text}")).code == 0
    assert (await sandbox.buzz("mem get plans")).out == "second"
    assert (await sandbox.buzz("mem ls")).out.startswith("mem/plans\t")
    variables = variables_for(owner.identity, relay.address)
    read = await run("buzz", "mem", "get", "plans", "--agent", agent.key, **variables)
    assert read.out == "second"


async def test_only_memory_is_decrypted(sandbox, owner, agent):
    sealed = nip44.encrypt_json({"approval": "secret"}, agent.identity.keys, owner.key)
    for kind in (Kind.APP_DATA, Kind.MEMORY):
        event = agent.identity.sign(Template(kind, sealed, (("d", "x"), ("p", owner.key))))
        asked = MemoryRequest(agent.key, owner.key, event=event)
        assert await sandbox.request(signer_link.MEMORY_DECRYPT_PATH, asked) == (200, "[]")


async def test_a_draft_reaches_the_owner(sandbox, channel, owner):
    await channel("lab")
    live, _ = await owner.subscribe(observer.frames_for(owner.key))
    line = "agents draft-create --channel lab --display-name Lep --system-prompt Review"
    sent = (await sandbox.buzz(line)).json
    (record,) = await owner.read(drafts.addressed_to(owner.key))
    assert AgentDraft.decrypt(record, owner.identity.keys).id == sent["request_id"]
    assert [each.id for each in await owner.live(live)] == [sent["event_id"]]


async def test_a_file_goes_up_and_comes_down(sandbox, relay, tmp_path):
    (tmp_path / "big.bin").write_bytes(data := b"\0" + os.urandom(5 * 2**20))
    url = (await sandbox.buzz(f"upload file --file {tmp_path}/big.bin")).json["url"]
    assert url.startswith(relay.address.http)
    assert (await sandbox.buzz(f"media get {url} --output {tmp_path}/copy.bin")).code == 0
    assert (tmp_path / "copy.bin").read_bytes() == data
    missing = await sandbox.buzz(f"media get {'0' * 64} --output {tmp_path}/none")
    assert "does not have that file" in missing.complaint


async def test_presence_and_watching_use_the_socket(sandbox, channel, owner, agent):
    lab = await channel("lab")
    live, _ = await owner.subscribe(Filter(kinds=[Kind.PRESENCE], authors=[agent.key], limit=0))
    assert (await sandbox.buzz("users set-presence --status away")).json["accepted"]
    assert [each.content for each in await owner.live(live)] == ["away"]
    await owner.publish(tags.in_channel(Kind.MESSAGE, lab, "Seen"))
    watch = ("buzz", "messages", "watch", "--since", "1")
    async with started(*watch, ready="Seen", env=os.environ | sandbox.variables) as (_, line):
        assert json.loads(line.string)["pubkey"] == owner.key


@pytest.mark.parametrize(
    "kind", [27235, 22242, 24242, 30078, 24290, 44200, 24200, 39000, 39007, 30179, 24134, 12345]
)
async def test_logins_and_the_harnesss_kinds_are_refused(sandbox, agent, kind):
    signing = await sandbox.request(signer_link.SIGN_PATH, SignRequest(Template(kind), True))
    publishing = await sandbox.request("/events", agent.identity.sign(Template(kind)))
    assert signing == publishing
    assert signing[0] == 403
    assert "not signed for a sandbox" in signing[1]


async def test_the_harnesss_records_cannot_be_deleted(sandbox, agent):
    lease = await agent.publish(Template(Kind.APP_DATA, "held", (("d", "lease"),)))
    by_address = Template(Kind.DELETE, tags=(("a", f"30078:{agent.key}:lease"),))
    for deletion in (messages.retract(lease.id), by_address):
        _, text = await sandbox.request(signer_link.SIGN_PATH, SignRequest(deletion, True))
        assert "the harness's own" in text


async def test_text_with_the_secret_key_is_refused(sandbox, channel, agent):
    await channel("lab")
    for line in (
        "messages send --channel lab --content",
        "mem set plans",
        "agents draft-create --channel lab --display-name Lep --system-prompt",
    ):
        refused = await sandbox.buzz(f"{line} {agent.identity.keys.nsec}")
        assert "holds your secret key" in refused.complaint


async def test_a_wrong_token_an_unknown_route_and_bad_input_are_refused(sandbox):
    wrong = sandbox.link.url[:-4] + "0000"
    for line in ("channels list", "users set-presence --status away"):
        refused = await sandbox.buzz(line, BUZZ_SIGNER_URL=wrong)
        assert "signer of another sandbox" in refused.complaint
    assert "malformed" in (await sandbox.buzz("channels list", BUZZ_SIGNER_URL="x")).complaint
    other = await sandbox.buzz("--relay ws://127.0.0.1:1 channels list")
    assert "reaches only" in other.complaint
    for path, body, words in (
        ("/api/invites", {}, "cannot use that route"),
        ("/query", b"[", "cannot take that request"),
        ("/query", [], "1 to 128 filters"),
        ("/events", b" " * (2**20 + 1), "over 1 MiB"),
    ):
        status, text = await sandbox.request(path, body)
        assert (status, words in text) == (403, True)


async def test_a_closed_signer_is_named_without_its_token(sandbox):
    await sandbox.signer.close()
    for line in ("channels list", "mem get plans"):
        complaint = (await sandbox.buzz(line)).complaint
        assert "Cannot reach this agent's signer" in complaint
        assert sandbox.link.token not in complaint


async def test_nothing_is_sent_without_the_lease(sandbox, channel, agent, monkeypatch):
    lab = await channel("lab")
    sandbox.term.confirm(ClockReading(time.monotonic() - 7200, time.time() - 7200))
    signed = agent.identity.sign(tags.in_channel(Kind.MESSAGE, lab, "Hi"))
    with monkeypatch.context() as patch:
        patch.setattr(checked_signer, "_LEASE_SECONDS", 0.1)
        refused = await sandbox.buzz("messages send --channel lab --content Hi")
        assert "Nothing was sent" in refused.complaint
        assert "Nothing was sent" in (await sandbox.request("/events", signed))[1]
        assert (await sandbox.buzz("messages get --channel lab")).json == []
    waiting = asyncio.create_task(sandbox.request("/events", signed))
    assert not (await asyncio.wait([waiting], timeout=0.2))[0]
    sandbox.term.confirm(ClockReading.now())
    assert (await waiting)[0] == 200


async def test_access_is_asked_for_by_the_command(sandbox, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sandbox.answer = "Allowed."
    assert (await sandbox.buzz("sandbox request --host a.test:8 --why Docs")).out == "Allowed.\n"
    await sandbox.buzz("sandbox request --read ../x")
    assert sandbox.asked == [("host", "a.test:8", "Docs"), ("read", f"{tmp_path.parent}/x", "")]
    assert "Give one of" in (await sandbox.buzz("sandbox request --read a --write b")).complaint
    assert "not running in" in (await run("buzz", "sandbox", "request", "--host=a")).complaint


async def test_closing_withdraws_a_question(sandbox):
    sandbox.decided.clear()
    asking = asyncio.create_task(sandbox.buzz("sandbox request --variable TOKEN"))
    await until(lambda: sandbox.asked)
    await sandbox.signer.close()
    assert sandbox.withdrawn.is_set()
    assert "Cannot reach this agent's signer" in (await asking).complaint


async def test_the_mcp_tools_work(sandbox, channel, relay, owner):
    lab = await channel("lab")
    sandbox.answer = "Denied: use the mirror."
    variables = dict(os.environ) | sandbox.variables
    arguments = ["-m", "buzz_agents.tools.posting"]
    posting = StdioServerParameters(command=sys.executable, args=arguments, env=variables)
    async with Client(posting) as client:
        await client.call_tool("send_message", {"channel": lab, "content": "Hi"})
        asked = {"kind": "host", "target": "a.test", "why": "Docs"}
        assert (await client.call_tool("request_access", asked)).content[0].text == sandbox.answer
    assert [x.content for x in await owner.read(tags.channel_filter(lab, [9]))] == ["Hi"]
    Image.new("RGB", (80, 80)).save(picture := io.BytesIO(), "PNG")
    _, stored = await relay.upload(owner.identity, picture.getvalue())
    await owner.publish(tags.in_channel(Kind.MESSAGE, lab, stored["url"]))
    async with Client(StdioServerParameters(command=program("buzz-dev-mcp"), env=variables)) as dev:
        seen = await dev.call_tool("view_image", {"source": stored["url"]})
        assert seen.content[0].type == "image"


async def test_the_runtime_gives_the_signer_only_to_our_server(sandbox, monkeypatch, tmp_path):
    for name, value in sandbox.variables.items():
        monkeypatch.setenv(name, value)
    ours, other = (
        McpConnection(StdioServerSpec("tools", command), tmp_path).environment
        for command in ("buzz-dev-mcp", "other-mcp")
    )
    assert ours.items() >= sandbox.own_variables.items()
    assert sandbox.link.token not in json.dumps(other)
    assert other["ALL_PROXY"] == sandbox.variables["ALL_PROXY"]
