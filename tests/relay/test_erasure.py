import io
import random
import sqlite3
from contextlib import closing

import psycopg
import pytest
from PIL import Image

from buzz_core.nostr import Filter
from buzz_core.protocol import workflows
from buzz_core.protocol.chat import canvas, channels, emoji, messages, notes, reactions
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.git import repos, tickets
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members, profiles
from relay import limits
from relay.background import eraser
from relay.folder import DataFolder
from relay.git.repo_store import GC_LOCK, locked
from relay.server.routes.erase import ERASE_PATH
from relay.store.sqlite import search_index
from tests.support.disk import files_holding
from tests.support.git import project_on
from tests.support.programs import run
from tests.support.relay import person, running_relay
from tests.support.waiting import until
from tests.support.workflows import Flow

ADA = person()
TOKEN, EDITED = "zq7hunter2token", "kx9editedsecret"


@pytest.fixture
def holders(tmp_path, database):
    """Say which of the relay's files, or of PostgreSQL's tables, hold a text."""

    def find(text):
        found = files_holding(tmp_path / "relay", text)
        if database:
            with psycopg.connect(database) as connection:
                for table in ("events", "records", "feed", "audit"):
                    rows = repr(connection.execute(f"SELECT * FROM {table}").fetchall())
                    found += [table] if text.lower() in rows.lower() else []
        return found

    return find


@pytest.fixture
def operator(tmp_path, database):
    def command(*words, folder=tmp_path / "relay", url=database):
        place = [f"--data-dir={folder}", *([f"--database={url}"] if url else [])]
        return run("buzz-relay", *map(str, words), *place)

    return command


def picture():
    Image.new("RGB", (8, 8), "red").save(data := io.BytesIO(), "PNG")
    return data.getvalue()


async def found(peer, words):
    return [each.content for each in await peer.read(Filter(kinds=[9], search=words))]


@pytest.mark.parametrize("by_an_admin", [False, True])
async def test_a_deleted_message_leaves_no_trace(relay, holders, operator, tmp_path, by_an_admin):
    ada, bo = await relay.peer(ADA), await relay.peer()
    room = await ada.create()
    _, file = await relay.upload(bo.identity, picture())
    await ada.publish(messages.post(room, "my password is safe"))
    text = f"my password is {TOKEN} {file['url']}"
    pasted = await bo.publish(messages.post(room, text).with_tags(("t", TOKEN)))
    await bo.publish(messages.edit(room, pasted.id, f"or {EDITED} " + "padding " * 2000))
    await ada.publish(messages.post(room, "a reply", thread=Thread.under(pasted.id)))
    assert holders(TOKEN) and holders(EDITED)

    if by_an_admin:
        await ada.publish(messages.moderate(room, pasted.id))
    else:
        await bo.publish(messages.retract(pasted.id))

    await until(lambda: not holders(TOKEN) and not holders(EDITED))
    assert not list(tmp_path.glob("relay/media/*/*"))
    assert await found(ada, "pass") == ["my password is safe"]
    assert await bo.submit(pasted) == (True, "duplicate:")
    assert "The chain holds" in (await operator("verify")).out


async def test_deleting_an_edit_erases_it_and_keeps_the_message(relay, holders):
    ada = await relay.peer(ADA)
    first = await ada.publish(messages.post(room := await ada.create(), "first words"))
    edit = await ada.publish(messages.edit(room, first.id, EDITED))
    await ada.publish(messages.retract(edit.id))
    await until(lambda: not holders(EDITED))
    assert await found(ada, "first") == ["first words"]


@pytest.mark.parametrize("status", ["waiting_approval", "completed"])
async def test_approval_requests_go_with_the_message_that_set_them_off(
    relay, holders, operator, tmp_path, monkeypatch, status
):
    ada = await relay.peer(ADA)
    ask = {"action": "request_approval", "message": "Go ahead with: {{trigger.text}}?"}
    flow = await Flow.save(relay, ADA, room := await ada.create(), ask)
    pasted = await ada.publish(messages.post(room, TOKEN))
    waiting = await flow.reaches("waiting_approval")
    if status == "completed":
        await ada.command(workflows.decide(waiting.approval_token, approved=True))
    await ada.publish(messages.post(room, "other"))
    await flow.reaches("waiting_approval", 2)

    with monkeypatch.context() as patch:
        patch.setattr(limits, "ROWS", 1)
        await ada.publish(messages.retract(pasted.id))

    await until(lambda: not holders(TOKEN))
    assert await flow.posts(Kind.APPROVAL_REQUESTED) == ["Go ahead with: other?"]
    inbox = map(
        workflows.WorkflowApproval.parse, await ada.read(workflows.approvals_for(ADA.key, 0))
    )
    assert {(x.is_open, x.workflow_name, x.message) for x in inbox} == {
        (False, "", ""),
        (True, "Test", "Go ahead with: other?"),
    }
    if status == "completed":
        assert "The chain holds" in (await operator("verify")).out
        await operator("export", tmp_path / "export")
        done = await operator("import", tmp_path / "export", folder=tmp_path / "new", url=None)
        assert done.code == 0, done.err


async def test_a_file_stays_while_anything_else_links_to_it(relay, holders):
    ada, bo = await relay.peer(ADA), await relay.peer()
    room, elsewhere = await ada.create(), await bo.create(private=True)
    _, file = await relay.upload(ADA, b"file with " + TOKEN.encode())
    guess = await bo.publish(messages.post(elsewhere, file["url"]))
    await bo.publish(messages.retract(guess.id))
    first, second = [await x.publish(messages.post(room, file["url"])) for x in (ada, bo)]
    await ada.publish(messages.retract(first.id))
    assert (await relay.download(bo.identity, file["url"]))[0] == 200

    await bo.publish(messages.retract(second.id))
    assert (await relay.download(ADA, file["url"]))[0] == 404
    await until(lambda: not holders(TOKEN))


RECORDS = {
    "note": lambda url, old: notes.save("plan", url, old and notes.Note.parse(old), title="Plan"),
    "avatar": lambda url, old: profiles.describe("Ada", previous=old, picture=url),
    "emoji": lambda url, old: emoji.save({"party": url}, old),
}


@pytest.mark.parametrize("record", RECORDS)
async def test_a_file_goes_when_its_last_link_is_replaced(relay, holders, record):
    ada, version = await relay.peer(ADA), RECORDS[record]
    old, shared, new = [
        (await relay.upload(ADA, x))[1]["url"] for x in (TOKEN.encode(), b"a", b"b")
    ]
    await ada.publish(messages.post(await ada.create(), shared))
    saved = None
    for url in (shared, old, old):
        saved = await ada.publish(version(url, saved))
    assert (await relay.download(person(), old))[0] == 200

    await ada.publish(version(new, saved))

    await until(lambda: not holders(TOKEN))
    assert [(await relay.download(ADA, url))[0] for url in (old, shared, new)] == [404, 200, 200]


async def test_a_removed_emoji_goes_with_the_last_reaction_that_shows_it(relay, holders):
    ada = await relay.peer(ADA)
    url = (await relay.upload(ADA, TOKEN.encode()))[1]["url"]
    saved = await ada.publish(emoji.save({"party": url}, None))
    post = await ada.publish(messages.post(await ada.create(), "done"))
    reaction = await ada.publish(reactions.react_with_picture(post.id, "party", url))
    await ada.publish(emoji.save({}, saved))
    assert (await relay.download(ADA, url))[0] == 200
    await ada.publish(messages.retract(reaction.id))
    await until(lambda: not holders(TOKEN))


@pytest.mark.sqlite_only
async def test_replacing_an_imported_record_spares_a_file_that_others_link_to(
    relay, operator, tmp_path
):
    ada = await relay.peer(ADA)
    url = (await relay.upload(ADA, b"logo"))[1]["url"]
    await ada.publish(messages.post(await ada.create(), url))
    saved = await ada.publish(emoji.save({"logo": url}, None))
    await operator("export", tmp_path / "export")
    await operator("import", tmp_path / "export", folder=tmp_path / "new")
    async with running_relay(tmp_path / "new") as moved:
        url = (await moved.upload(ADA, b"logo"))[1]["url"]
        await (await moved.peer(ADA)).publish(emoji.save({}, saved))
        assert (await moved.download(ADA, url))[1] == b"logo"


async def test_a_file_that_is_uploaded_again_at_once_is_kept(relay, holders, operator):
    ada = await relay.peer(ADA)
    _, file = await relay.upload(ADA, b"notes")
    post = await ada.publish(messages.post(await ada.create(), f"{TOKEN} {file['url']}"))
    await ada.publish(messages.retract(post.id))
    await relay.upload(ADA, b"notes")
    await until(lambda: not holders(TOKEN))
    assert (await relay.download(ADA, file["url"]))[1] == b"notes"
    assert "The chain holds" in (await operator("verify")).out


async def test_exports_and_backups_hold_no_deleted_text(relay, operator, tmp_path):
    ada = await relay.peer(ADA)
    root = await ada.publish(messages.post(room := await ada.create(), "root"))
    pasted = await ada.publish(messages.post(room, TOKEN, thread=Thread.under(root.id)))
    await ada.publish(messages.edit(room, pasted.id, f"{TOKEN} again"))
    await ada.publish(messages.post(room, "nested", thread=Thread.answering(pasted)))
    await ada.publish(messages.retract(pasted.id))
    (out := tmp_path / "out").mkdir()
    for words in (("backup", out / "b"), ("export", out / "e"), ("export", "--whole", out / "w")):
        assert (await operator(*words)).code == 0
    assert not files_holding(out, TOKEN)

    assert (await operator("import", out / "e", folder=out / "new", url=None)).code == 0
    for folder in (out / "b", out / "new"):
        assert "The chain holds" in (await operator("verify", folder=folder, url=None)).out
    async with running_relay(out / "new") as moved:
        kept = await (await moved.peer(ADA)).read(Filter(kinds=[9, 40003]))
        assert {each.content for each in kept} == {"root", "nested"}


@pytest.mark.sqlite_only
async def test_the_audit_notices_a_tombstone_in_place_of_a_message(relay, operator, tmp_path):
    ada = await relay.peer(ADA)
    room = await ada.create()
    kept, gone = [await ada.publish(messages.post(room, text)) for text in ("kept", "gone")]
    await ada.publish(messages.retract(gone.id))
    with closing(sqlite3.connect(tmp_path / "relay" / "relay.db")) as database, database:
        statement = "SELECT json FROM events WHERE id = ?"
        (tombstone,) = database.execute(statement, [bytes.fromhex(gone.id)]).fetchone()
        forged = tombstone.replace(gone.id.encode(), kept.id.encode())
        database.execute(
            "UPDATE events SET json = ? WHERE id = ?", (forged, bytes.fromhex(kept.id))
        )
    assert "was altered" in (await operator("verify")).complaint


@pytest.mark.sqlite_only
async def test_search_spans_partitions_and_survives_their_rebuilding(relay, holders, monkeypatch):
    monkeypatch.setattr(search_index, "PARTITION_EVENTS", 16)
    monkeypatch.setattr(search_index, "RECENT_EVENTS", 24)
    ada, chance = await relay.peer(ADA), random.Random(7)
    room = await ada.create()
    texts = [f"common w{chance.getrandbits(64):x}" for _ in range(60)]
    posts = [await ada.publish(messages.post(room, text)) for text in texts]
    doomed = chance.sample(posts, 30)
    for post in doomed:
        await ada.publish(messages.retract(post.id))
    await until(lambda: not any(holders(each.content.split()[1]) for each in doomed))
    assert set(await found(ada, "comm")) == {x.content for x in posts if x not in doomed}


async def test_a_deleted_channel_and_repository_go_after_the_grace_period(
    relay, holders, operator, tmp_path, monkeypatch
):
    ada = await relay.peer(ADA)
    room, other = await ada.create(f"plans-{EDITED}"), await ada.create()
    _, file = await relay.upload(ADA, TOKEN.encode())
    for number in range(250):
        await ada.publish(messages.post(room, f"{TOKEN} {number} {file['url']}"))
    await ada.publish(canvas.save(room, TOKEN, None))
    project = await project_on(relay, tmp_path / "work", ada, other)
    await ada.publish(tickets.issue(project.name, f"Leak of {TOKEN}", TOKEN))
    monkeypatch.setattr(limits, "ERASE_AFTER_SECONDS", 0.2)

    await ada.publish(channels.delete(room))
    await ada.publish(messages.retract(project.announcement.id))

    await until(lambda: not holders(TOKEN) and not holders(EDITED))
    assert not list(tmp_path.glob("relay/git/*/*"))
    assert "The chain holds" in (await operator("verify")).out
    assert "already exists" in await ada.refusal(channels.Channel(room, "again").create())
    await ada.publish(repos.announce("app", channel=other, description="New"))
    assert await project.remote() == {}


async def test_a_stuck_file_and_a_busy_repository_hold_up_nothing_else(
    relay, holders, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "ERASE_AFTER_SECONDS", 0)
    monkeypatch.setattr(eraser, "_RETRY_SECONDS", 0.1)
    ada, folder = await relay.peer(ADA), DataFolder(tmp_path / "relay")
    room, other = await ada.create(), await ada.create()
    names = [repos.RepoName(ADA.key, id_) for id_ in ("busy", "idle")]
    announcements = [await ada.publish(repos.announce(x.id, channel=other)) for x in names]
    busy, idle = map(folder.repo_store.ensure, names)
    files = [(await relay.upload(ADA, data))[1] for data in (b"one", b"two")]
    stuck, free = sorted(folder.blob_store.path(file["sha256"]) for file in files)
    stuck.unlink()
    stuck.mkdir()  # Not even root can unlink a folder.
    post = await ada.publish(messages.post(other, f"{TOKEN} {files[0]['url']} {files[1]['url']}"))
    await ada.publish(messages.post(room, EDITED))

    with locked(busy, GC_LOCK):
        for event in (*announcements, post):
            await ada.publish(messages.retract(event.id))
        await ada.publish(channels.delete(room))
        await until(
            lambda: not (free.exists() or idle.exists() or holders(TOKEN) or holders(EDITED))
        )
        assert busy.exists()

    await until(lambda: not busy.exists())
    # As a write, so that no retry finds the path missing in between.
    await relay.community.commit(relay.key, lambda _: (stuck.rmdir(), stuck.touch()))
    await until(lambda: not stuck.exists())


@pytest.mark.sqlite_only
async def test_the_operator_is_told_of_a_file_that_cannot_be_removed(tmp_path, operator):
    async with running_relay(tmp_path / "relay") as relay:
        ada, (_, file) = await relay.peer(ADA), await relay.upload(ADA, b"one")
        await ada.publish(messages.post(room := await ada.create(), file["url"]))
        await ada.publish(channels.delete(room))
    stuck = DataFolder(tmp_path / "relay").blob_store.path(file["sha256"])
    stuck.unlink()
    stuck.mkdir()
    done = await operator("erase", "--all")
    assert (done.code, done.out) == (1, "Erased #room.\n")
    assert "cannot remove 1 erased file" in done.err


async def test_the_operator_erases_at_once(tmp_path, database, holders, operator):
    async with running_relay(tmp_path / "relay", database=database) as relay:
        ada = await relay.peer(ADA)
        first, second = await ada.create("first"), await ada.create("second", private=True)
        await ada.publish(members.add(second, person().key))
        for channel, text in ((first, TOKEN), (second, EDITED)):
            await ada.publish(messages.post(channel, text))
            await ada.publish(channels.delete(channel))
        assert (await relay.http(ADA, "POST", ERASE_PATH, {"place": first}))[0] == 403
    assert holders(TOKEN)
    assert "#first  is erased on 20" in (await operator("erase")).out
    assert "Nothing deleted is called" in (await operator("erase", "third")).complaint

    assert (await operator("erase", "first")).out == "Erased #first.\n"
    assert not holders(TOKEN) and holders(EDITED)
    assert (await operator("erase", "--all")).out == "Erased #second.\n"
    assert not holders(EDITED)

    await operator("export", tmp_path / "export")
    await operator("import", tmp_path / "export", folder=tmp_path / "new", url=None)
    async with running_relay(tmp_path / "new") as moved:
        again = channels.Channel(first, "again").create()
        assert "already exists" in await (await moved.peer()).refusal(again)
