import asyncio
import json
import logging
import os
import pty
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest
from websockets.exceptions import ConnectionClosed

from buzz_core.protocol.chat import canvas, channels, dms, messages, reactions
from buzz_core.protocol.chat.canvas import Canvas
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.kinds import RELAY_ONLY_KINDS
from buzz_core.protocol.people import members, profiles, roster
from buzz_core.protocol.people.members import Role
from relay import logs
from relay.folder import DataFolder
from tests.support.programs import program, relay_process, run
from tests.support.relay import agent_of, clients_of, person, running_relay
from tests.support.window import window

ADA, BO, EVE = person(), person(), person()


def operator(folder):
    return lambda *words, **options: run(
        "buzz-relay", *map(str, words), f"--data-dir={folder}", **options
    )


@pytest.fixture
async def lived_in(tmp_path):
    """The folder of a stopped relay in which a little of everything has happened."""
    async with running_relay(tmp_path / "old", owner=ADA.key) as relay:
        ada = await relay.peer(ADA)
        for member in (BO, EVE):
            await ada.publish(roster.add(member.key))
        bo, _ = await relay.peer(BO), await relay.peer(agent_of(ADA))
        first = await ada.publish(profiles.describe("A"))
        await ada.publish(profiles.describe("Ada", previous=first))
        room, secret, gone = await ada.create(), await ada.create(private=True), await ada.create()
        await ada.publish(members.add(secret, BO.key, Role.ADMIN))
        for channel in (room, secret, gone, await ada.open_dm(bo)):
            root = await ada.publish(messages.post(channel, "old wörds 東京"))
            doomed = await bo.publish(
                messages.post(channel, "doomed", thread=Thread.under(root.id))
            )
            await ada.publish(messages.post(channel, "nested", thread=Thread.answering(doomed)))
            await bo.publish(messages.moderate(channel, doomed.id))
            await ada.publish(messages.edit(channel, root.id, "new wörds"))
            await bo.publish(reactions.react(root.id, "👍"))
            draft = await ada.publish(canvas.save(channel, "one", None))
            await bo.publish(canvas.save(channel, "two", Canvas.parse(draft)))
        await ada.submit(dms.hide(channel))
        await ada.publish(ChannelChanges(topic="Now", ttl=9999, archived=True).command(room))
        await ada.publish(channels.delete(gone))
        await relay.upload(ADA, b"a file")
    return tmp_path / "old"


async def all_that_is_seen(folder):
    """What each member gets from every sort of read. A relay signs its own records afresh."""
    seen = []
    async with running_relay(folder) as relay:
        for who in (ADA, BO, EVE):
            listed = await relay.query(who, {"kinds": [39000]})
            extras = {"top_level": True, "include_aux": True, "include_summaries": True}
            for wanted in (
                {"kinds": [0, 5, 7, 9, 9005, 13534, 39000, 39001, 39002, 40003, 40099, 40100]},
                {"#p": [who.key]},
                *({"kinds": [9], "search": word} for word in ("new words", "old", "doomed")),
                *(
                    {"kinds": [9], "#h": [id_], **extras}
                    for id_ in sorted(map(channels.id_of_record, listed))
                ),
            ):
                events = await relay.query(who, wanted)
                seen.append(
                    {
                        (e.kind, e.tags, e.content) if e.kind in RELAY_ONLY_KINDS else e
                        for e in events
                    }
                )
        state = relay.community.directory
        dm = await (await relay.peer(BO)).open_dm(ADA)
        settings = {
            id_: (each.info, each.members, each.deleted) for id_, each in state.channels.items()
        }
        return seen, settings, state.owners, dict(state.roster), dm


async def test_an_import_gives_back_the_same_community(lived_in, tmp_path):
    export, new = tmp_path / "history.jsonl", tmp_path / "new"
    assert "Exported" in (await operator(lived_in)("export", export)).err
    assert (lived_in / "relay.key").read_text().strip() not in export.read_text()
    assert "exists already" in (await operator(lived_in)("export", export)).complaint
    as_saved_on_windows = b"\xef\xbb\xbf" + export.read_bytes().replace(b"\n", b"\r\n\r\n")
    assert "Imported" in (await operator(new)("import", "-", stdin=as_saved_on_windows)).out
    assert "is not empty" in (await operator(new)("import", export)).complaint
    assert "The chain holds" in (await operator(new)("verify")).out
    assert await all_that_is_seen(new) == await all_that_is_seen(lived_in)


async def test_an_import_never_widens_who_sees_a_reaction(tmp_path):
    async with running_relay(tmp_path / "old") as relay:
        ada = await relay.peer()
        (record,) = await ada.read(channels.records(await ada.create(private=True)))
        await ada.publish(reactions.react(record.id, "secret"))
    export = (await operator(tmp_path / "old")("export", "-")).out
    assert (await operator(tmp_path / "new")("import", "-", stdin=export.encode())).code == 0
    async with running_relay(tmp_path / "new") as relay:
        assert await relay.query(EVE, {"kinds": [7]}) == []


async def test_export_and_import_show_progress_on_a_terminal(lived_in, tmp_path):
    for command, folder in (("export", lived_in), ("import", tmp_path / "new")):
        screen, terminal = pty.openpty()
        arguments = (command, tmp_path / "history.jsonl", f"--data-dir={folder}")
        process = await asyncio.create_subprocess_exec(
            program("buzz-relay"), *arguments, stderr=terminal
        )
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := await asyncio.to_thread(os.read, screen, 4096):
                shown += chunk
        os.close(screen)
        assert await process.wait() == 0
        assert b"###]  100%" in shown


async def test_mistakes_get_one_line(lived_in):
    relay_ = operator(lived_in)
    assert "cannot lie inside" in (await relay_("backup", lived_in / "media" / "copy")).complaint
    assert "takes a number" in (await relay_("invites", "create", "--hours=nan")).complaint
    assert "start a relay" in (await relay_("--open", "members", "list")).complaint
    (lived_in / "relay.key").unlink()
    assert "Restore it from a backup" in (await relay_("--port=0")).complaint
    assert not (lived_in / "relay.key").exists()


async def test_a_bad_export_is_named_and_imports_nothing(lived_in, tmp_path):
    good = (await operator(lived_in)("export", "-")).out
    header, *events = good.splitlines()
    for text, cause in [
        (good.replace("nested", "forged"), "signature does not match"),
        ("\n".join([header, *events[:-1]]), "should hold"),
        (good[:-20], f"Line {len(events) + 1}: malformed event"),
        ("\n".join(events), "not an export's header"),
        (good.replace('"format":2', '"format":3'), "Upgrade buzz-tui"),
    ]:
        assert (
            cause
            in (await operator(tmp_path / "new")("import", "-", stdin=text.encode())).complaint
        )
    assert "Imported" in (await operator(tmp_path / "new")("import", "-", stdin=good.encode())).out


async def test_a_whole_export_with_a_damaged_record_imports_nothing(lived_in, tmp_path):
    good = (await operator(lived_in)("export", "--whole", "-")).out
    (tmp_path / "new").mkdir()
    (tmp_path / "new/relay.key").write_bytes((lived_in / "relay.key").read_bytes())
    damaged = good.replace('"members":{', '"members":{"x":1,').encode()
    refusal = (await operator(tmp_path / "new")("import", "-", stdin=damaged)).complaint
    assert "$.members" in refusal and "Nothing was imported" in refusal


async def test_verify_finds_each_sort_of_tampering(lived_in, tmp_path):
    head = (await operator(lived_in)("verify")).out.split()[-1]
    assert (await operator(lived_in)("verify", "--head", head)).code == 0
    one = "WHERE seq = (SELECT min(seq) FROM events WHERE kind = 9)"
    for number, (statement, finding) in enumerate(
        [
            ("UPDATE audit SET at = at + 1 WHERE seq = 5", "link 5 was changed"),
            ("DELETE FROM audit WHERE seq = 5", "link 5 was changed or removed"),
            ("DELETE FROM audit WHERE seq = (SELECT max(seq) FROM audit)", "cut short"),
            (f"DELETE FROM events {one}", "is missing"),
            (
                f"UPDATE events SET json = CAST(replace(json, 'old', 'odd') AS BLOB) {one}",
                "altered",
            ),
            ("UPDATE audit SET actor = NULL WHERE seq = 2", "link 2 was changed"),
            ("UPDATE events SET readers = NULL WHERE kind = 44100", "opened to other readers"),
            ("UPDATE records SET value = '{}' WHERE sort = 'roster'", "roster differs"),
            (
                "UPDATE records SET value = replace(value, 'private', 'open')",
                "differs from its signed",
            ),
            (f"UPDATE events SET hidden = 1 {one}", "hidden"),
        ]
    ):
        copy = shutil.copytree(lived_in, tmp_path / str(number))
        with closing(sqlite3.connect(copy / "relay.db")) as database, database:
            database.execute(statement)
        assert finding in (await operator(copy)("verify", "--head", head)).complaint
    next((lived_in / "media").glob("??/*")).write_bytes(b"swapped")
    assert "missing or altered" in (await operator(lived_in)("verify")).complaint


async def test_a_backup_taken_while_it_runs_is_a_whole_relay(lived_in, tmp_path):
    async with relay_process(lived_in) as (_, address), clients_of(address) as relay:
        await (await relay.peer(ADA)).create("just now")
        assert "Backed up" in (await operator(lived_in)("backup", tmp_path / "copy")).out
        assert "exists already" in (await operator(lived_in)("backup", tmp_path / "copy")).complaint
    assert (await operator(tmp_path / "copy")("verify")).out == (
        await operator(lived_in)("verify")
    ).out
    assert (tmp_path / "copy" / "relay.key").read_bytes() == (lived_in / "relay.key").read_bytes()


async def test_a_command_points_to_the_workspace_beside_a_missing_relay(home):
    with DataFolder(home / "workspace").store():
        pass
    complaint = (await run("buzz-relay", "erase", BUZZ_HOME=str(home))).complaint
    assert f"For your own workspace, add --data-dir {home / 'workspace'}" in complaint


async def test_members_and_invites_on_a_running_and_a_stopped_relay(tmp_path, home):
    relay_ = operator(tmp_path / "relay")
    assert "There is no relay in" in (await relay_("members", "list")).complaint
    closed = relay_process(tmp_path / "relay", f"--owner={ADA.keys.npub}")
    async with closed as (_, address), clients_of(address) as relay:
        link = (await relay_("invites", "create", "--uses=1")).out.strip()
        assert "1 use left" in (await relay_("invites", "list")).out
        async with window(home, relay=link, name="Newcomer") as me:
            await me.sees("Message #general")
        assert (
            "used up" in (await run("buzz-tui", "--relay", link, BUZZ_HOME=str(tmp_path))).complaint
        )
        assert link[-32:].encode() not in b"".join(
            f.read_bytes() for f in (tmp_path / "relay").glob("*.db*")
        )

        await relay_("members", "add", BO.keys.npub)
        agent = await relay.peer(agent_of(BO))
        assert (await relay_("members", "remove", BO.key)).out == f"Removed {BO.keys.npub}.\n"
        with pytest.raises(ConnectionClosed, match="1008"):
            await agent.expect("nothing more")

    await relay_("members", "add", EVE.key, "--role=admin")
    rows = [line.split()[1:] for line in (await relay_("members", "list")).out.splitlines()]
    assert rows == [["owner"], ["member", "Newcomer"], ["admin"]]
    assert "That is the owner" in (await relay_("members", "remove", ADA.key)).complaint
    link = (await relay_("invites", "create", "--url=wss://relay.example.com")).out
    assert link.startswith("https://relay.example.com/invite/")
    id_ = (await relay_("invites", "list")).out.split()[0]
    assert (await relay_("invites", "revoke", id_)).code == 0
    assert (await relay_("invites", "list")).out == ""


async def test_the_log_holds_nothing_that_a_request_said(relay, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    logs.start()
    await relay.http(ADA, "GET", "/health/hunter2")
    reader, writer = await asyncio.open_connection("127.0.0.1", relay.address.port)
    writer.write(
        b"GET /invite/hunter2 HTTP/1.1\r\nhunter2\x01: "
        + json.dumps("hunter2").encode()
        + b"\r\n\r\n"
    )
    assert b"400" in await reader.read()
    writer.close()
    log = capsys.readouterr().err
    assert "Error handling request" in log and "hunter2" not in log
