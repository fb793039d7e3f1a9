"""`buzz-relay replace-key` takes every power from the old key, and loses nothing."""

import json
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.client.identity import Identity
from buzz_core.errors import StorageError
from buzz_core.nostr import Filter
from buzz_core.protocol import tags
from buzz_core.protocol.chat import channels, dms, messages
from buzz_core.protocol.git import tickets
from buzz_core.protocol.kinds import DELETE_KINDS, Kind
from buzz_core.protocol.people import members, roster
from buzz_core.protocol.people.member_changes import LONG_LIST
from relay import limits
from relay.folder import DataFolder
from relay.operator import key_replacement
from relay.store import Transaction
from relay.workflows.webhook_client import WebhookClient
from tests.support.git import project_on
from tests.support.programs import run
from tests.support.relay import person, running_relay
from tests.support.workflows import Flow, say

ADA, BO = person(), person()
RECORDS = (Kind.CHANNEL, Kind.MEMBERS, Kind.ADMINS, Kind.ROSTER, Kind.WORKFLOW_RUN, Kind.REPO_REFS)


async def records_of(peer):
    found = await peer.read(Filter(kinds=RECORDS), dms.hidden_by(peer.key))
    return {x.pubkey for x in found}, sorted((x.kind, x.tags, x.content) for x in found)


async def test_the_old_key_loses_its_powers_and_the_rest_goes_on(tmp_path, database):
    async def answer(request):
        calls.append(request.headers["x-key"])
        return web.Response()

    async def operate(*words):
        flags = [f"--data-dir={folder}", *([f"--database={database}"] if database else [])]
        done = await run("buzz-relay", *map(str, words), *flags)
        assert done.code == 0, done.err
        return done.out

    def running():
        return running_relay(folder, ADA.key, database=database, webhook_client=WebhookClient(True))

    folder, calls = tmp_path / "relay", []
    async with RawTestServer(answer) as mock:
        async with running() as relay:
            old, ada = Identity(relay.community.keys), await relay.peer(ADA)
            await ada.publish(roster.add(BO.key))
            await ada.submit(dms.hide(await ada.open_dm(BO)))
            room = await ada.create()
            await ada.publish(channels.delete(await ada.create("gone")))
            ask = {"action": "request_approval", "from": "author", "message": "Sure?"}
            url, headers = f"http://127.0.0.1:{mock.port}", {"x-key": "{{secrets.KEY}}"}
            call = {"action": "call_webhook", "url": url, "headers": headers}
            flow = await Flow.save(relay, ADA, room, say("before"), ask, call, on="webhook")
            workflow = await flow.workflow_api.existing(flow.id)
            await flow.workflow_api.set_secret(workflow, "KEY", "hunter22")
            await flow.workflow_api.trigger(flow.id)
            waiting = await flow.reaches("waiting_approval")
            _, by_old = await relay.http(old, "POST", "/api/invites", {})
            _, by_ada = await relay.http(ADA, "POST", "/api/invites", {})
            _, before = await records_of(ada)

        said = await operate("replace-key")
        assert "Revoked 1 invite" in said and "1 workflow secret" in said
        assert "The chain holds" in await operate("verify")

        async with running() as relay:
            assert relay.key != old.key and relay.key in said
            ada = await relay.peer(ADA)
            assert await records_of(ada) == ({relay.key}, before)
            info = await (await relay.http_client(ADA)).info()
            assert (info.key, info.former_keys) == (relay.key, [old.key])
            command = old.sign(roster.remove(BO.key)).to_json()
            assert (await relay.http(old, "POST", "/events", json.loads(command)))[0] == 403
            claims = [{"code": each["code"]} for each in (by_old, by_ada)]
            joined = [await relay.http(person(), "POST", roster.CLAIM_PATH, x) for x in claims]
            assert [status for status, _ in joined] == [403, 200]
            await flow.use(relay)
            await flow.workflow_api.decide(waiting.approval_token, approved=True)
            await flow.reaches("completed")
            assert (calls, await flow.posts()) == (["hunter22"], ["before"])
    await operate("export", tmp_path / "history")
    imported = await run(
        "buzz-relay", "import", f"{tmp_path}/history", f"--data-dir={tmp_path}/new"
    )
    assert imported.code == 0, imported.err


async def test_a_post_by_a_former_key_goes_with_its_issue(tmp_path):
    async with running_relay(tmp_path / "relay") as relay:
        project = await project_on(relay, tmp_path / "work")
        issue = await project.owner.publish(tickets.issue(project.name, "Secret plan", "Zebras"))
        refs = await project.owner.read(Filter(kinds=[Kind.REPO_REFS]))
    for _ in range(2):
        key_replacement.replace_key(DataFolder(tmp_path / "relay"))
    async with running_relay(tmp_path / "relay") as relay:
        owner, posts = (
            await relay.peer(project.owner.identity),
            Filter(kinds=[Kind.MESSAGE], tags={"q": [issue.id]}),
        )
        (again,) = await owner.read(Filter(kinds=[Kind.REPO_REFS]))
        assert (again.pubkey, again.tags) == (relay.key, refs[0].tags)
        (post,) = await owner.read(posts)
        api = RepositoryApi(await relay.http_client(owner.identity))
        assert (await api.channel_post_for(await api.get_ticket(issue.id))).id == post.id
        await owner.publish(messages.retract(issue.id))
        assert await owner.read(posts) == []
        (deletion,) = await owner.read(tags.channel_filter(project.channel, DELETE_KINDS))
        assert messages.may_delete(deletion, post.pubkey, lambda _: None)


async def test_a_post_by_an_exporting_relay_goes_with_its_issue(tmp_path):
    async with running_relay(tmp_path / "a") as relay:
        project = await project_on(relay, tmp_path / "work")
        issue = await project.owner.publish(tickets.issue(project.name, "Secret plan", "Zebras"))
    for old, new in ("ab", "bc"):
        for verb, folder in (("export", old), ("import", new)):
            file = str(tmp_path / f"{old}.jsonl")
            assert (
                await run("buzz-relay", verb, file, f"--data-dir={tmp_path / folder}")
            ).code == 0
    async with running_relay(tmp_path / "c") as relay:
        owner = await relay.peer(project.owner.identity)
        posts = Filter(kinds=[Kind.MESSAGE], tags={"q": [issue.id]})
        assert await owner.read(posts)
        await owner.publish(messages.retract(issue.id))
        assert await owner.read(posts) == []


async def test_changes_to_a_long_list_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MEMBER_RECORD_SECONDS", 3600)
    crowd = [f"{number:064x}" for number in range(1, LONG_LIST + 3)]
    async with running_relay(tmp_path, ADA.key) as relay:
        ada = await relay.peer(ADA)
        room = await ada.create()
        for key in crowd:
            await ada.publish(roster.add(key))
            await ada.publish(members.add(room, key))
    key_replacement.replace_key(DataFolder(tmp_path))
    async with running_relay(tmp_path) as relay:
        ada = await relay.peer(ADA)
        for kind, parse in ((Kind.ROSTER, roster.parse), (Kind.MEMBERS, members.parse)):
            (record,) = await ada.read(Filter(kinds=[kind]))
            assert (record.pubkey, set(parse(record))) == (relay.key, {ADA.key, *crowd})


@pytest.mark.parametrize("is_committed", [False, True])
async def test_an_interruption_leaves_one_key_or_the_other(
    tmp_path, database, monkeypatch, is_committed
):
    def interrupt(*_):
        raise KeyboardInterrupt

    folder = DataFolder(tmp_path, database)
    async with running_relay(tmp_path, ADA.key, database=database) as relay:
        old, old_file = relay.key, folder.key_file.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            *((Path, "replace") if is_committed else (Transaction, "put_relay_keys")), interrupt
        )
        key_replacement.replace_key(folder)
    assert folder.key_file.read_bytes() == old_file
    async with running_relay(tmp_path, database=database) as relay:
        signers, _ = await records_of(await relay.peer(ADA))
        assert (signers, relay.key != old) == ({relay.key}, is_committed)
    assert key_replacement.replace_key(folder).key == folder.keys().public
    folder.key_file.write_bytes(old_file)
    with pytest.raises(StorageError, match="not this relay's present key"), folder.store():
        pass


async def test_a_running_relay_never_goes_on_with_the_old_key(tmp_path, database):
    folder = DataFolder(tmp_path, database)
    async with running_relay(tmp_path, database=database) as relay:
        ada = await relay.peer()
        post = messages.post(await ada.create(), "hello")
        with folder.claim():
            flags = [f"--data-dir={tmp_path}", *([f"--database={database}"] if database else [])]
            done = await run("buzz-relay", "replace-key", *flags)
        if database:
            assert "Restart every process" in done.out
            assert await ada.refusal(post) == "error: database error"
        else:
            assert "Stop it" in done.complaint
            assert folder.keys().public == relay.key
