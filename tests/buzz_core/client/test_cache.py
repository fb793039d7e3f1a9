import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from itertools import product
from pathlib import Path

import pytest

from buzz_core.client.storage.cache import END_OF_TIME, Cache, CachedRange
from buzz_core.client.storage.outbox import Outbox, OutboxEntry
from buzz_core.client.workspace import Workspace
from buzz_core.errors import StorageError
from buzz_core.local.stores import DamagedStore, open_database
from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.people import members, profiles
from tests.support.disk import files_holding
from tests.support.programs import run
from tests.support.relay import person
from tests.support.waiting import until

ADA, BO = person(), person()
TOKEN = "zq7hunter2token"


def texts(conversation):
    return [x.message.text for x in conversation.timeline() if hasattr(x, "message")]


@pytest.fixture
async def room(relay):
    bo = await relay.peer(BO)
    await bo.publish(members.add(channel := await bo.create(), ADA.key))
    return channel


async def test_deleted_text_leaves_the_disks_of_its_author_and_its_readers(relay, room, tmp_path):
    async with (
        Workspace.open(relay.address, ADA, folder=tmp_path / "c" / "ada") as ada,
        Workspace.open(relay.address, BO, folder=tmp_path / "c" / "bo") as bo,
    ):
        here, there = ada.state.conversations[room], bo.state.conversations[room]
        await ada.load(here), await bo.load(there)
        await ada.send(here, "kept")
        pasted = await ada.send(here, f"first {TOKEN}")
        await ada.edit(here, pasted, f"second {TOKEN}")
        await until(lambda: texts(there) == ["kept", f"second {TOKEN}"])
        assert files_holding(tmp_path / "c" / "bo", TOKEN)

        await ada.delete(here, pasted)
        await until(lambda: not files_holding(tmp_path / "c", TOKEN))
        assert files_holding(tmp_path / "c" / "bo", "kept")


@pytest.mark.parametrize("what", ["message", "channel"])
async def test_a_client_that_was_away_erases_when_it_returns(relay, room, tmp_path, what):
    bo, folder = await relay.peer(BO), tmp_path / "ada"
    pasted = await bo.publish(messages.post(room, TOKEN))
    async with Workspace.open(relay.address, ADA, folder=folder):
        assert files_holding(folder, TOKEN)
    await bo.publish(messages.retract(pasted.id) if what == "message" else channels.delete(room))
    async with Workspace.open(relay.address, ADA, folder=folder):
        await until(lambda: not files_holding(folder, TOKEN))


def test_only_a_rightful_deletion_erases_in_whatever_order_it_comes():
    room = channels.new_id()
    early, kept = (ADA.sign(messages.post(room, text)) for text in ("early", "kept"))
    edit = ADA.sign(messages.edit(room, early.id, "edited"))
    deletions = [ADA.sign(messages.retract(early.id)), BO.sign(messages.retract(kept.id))]
    with closing(Cache(None, ADA.key)) as cache:
        for event in (*deletions, early, kept, edit):
            cache.save_events(room, [event], None)
        assert set(cache.page(room, 0, END_OF_TIME, 10)) == {kept, *deletions}


def overwrite(path, start, end, filler):
    data = bytearray(path.read_bytes())
    start, end = int(len(data) * start), int(len(data) * end)
    data[start:end] = filler * (end - start)
    path.write_bytes(data)


DAMAGE = {
    "middle": lambda path: overwrite(path, 0.3, 0.7, b"\xff"),
    "end": lambda path: overwrite(path, 0.6, 1, b"\0"),
    "header": lambda path: overwrite(path, 0, 0.01, b"x"),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:50_000]),
    "a word": lambda path: path.write_bytes(path.read_bytes().replace(b"line 7", b"lyne 7")),
}


@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_damaged_cache_rebuilds_itself(relay, room, home, damage):
    def is_cached():
        shutil.copytree(folder, copy := Path(tempfile.mkdtemp(dir=home)), dirs_exist_ok=True)
        with closing(Cache(copy / "cache.db", ADA.key)) as cache:
            is_listed = any(room in str(record.tags) for record in cache.records())
            return is_listed and len(cache.page(room, 0, END_OF_TIME, 1000)) > len(expected)

    async def read_everything():
        async with Workspace.open(relay.address, ADA, folder=folder) as ada:
            await ada.wait_for_first_sync()
            await ada.load(here := ada.state.conversations[room])
            while not here.complete:
                await ada.load_older(here)
            await until(is_cached)
            return texts(here)

    bo, folder = await relay.peer(BO), home / "relays" / "one"
    expected = [f"line {number} " + "word " * 50 for number in range(120)]
    for text in expected:
        await bo.publish(messages.post(room, text))
    assert await read_everything() == expected
    DAMAGE[damage](folder / "cache.db")

    assert await read_everything() == expected


WRONG_VALUES = (None, 0, -1, 2**63 - 1, 1.5, "text", b"bytes")


def with_each_wrong_value(path):
    """Yield copies of a database, each with one column set to one wrong value."""
    with closing(sqlite3.connect(path)) as sound:
        columns = sound.execute(
            "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c "
            "WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' AND c.name != 'number'"
        ).fetchall()
        for number, ((table, column), value) in enumerate(product(columns, WRONG_VALUES)):
            with closing(sqlite3.connect(copy := path.with_name(f"{number}.db"))) as database:
                database.execute("PRAGMA synchronous = OFF")
                sound.backup(database)
                database.executescript(  # A damaged file does not respect NOT NULL.
                    "PRAGMA writable_schema = ON;"
                    "UPDATE sqlite_schema SET sql = replace(sql, 'NOT NULL', '') "
                    "WHERE type = 'table'; PRAGMA writable_schema = RESET"
                )
                database.execute(f"UPDATE OR IGNORE {table} SET {column} = ?", [value])
                database.commit()
            yield copy


def test_a_value_of_the_wrong_type_in_any_column_of_the_cache_is_never_handed_on(tmp_path):
    room = channels.new_id()
    post = BO.sign(messages.post(room, "hello", mentions=[ADA.key]))
    edit = BO.sign(messages.edit(room, post.id, "edited"))
    deletion = BO.sign(messages.retract(post.id))
    stored = CachedRange(post.created_at, post.id, False, post.created_at, post.id)
    with closing(Cache(tmp_path / "cache.db", ADA.key)) as cache:
        cache.save_records([profile := BO.sign(profiles.describe("Bo"))])
        cache.save_events(room, [post, edit], stored)
        cache.save_read_marks({room: (5, 5, "")})
    for path in with_each_wrong_value(tmp_path / "cache.db"):
        with closing(Cache(path, ADA.key)) as cache:
            assert set(cache.records()) <= {profile}
            for channel, (seconds, milliseconds, _) in cache.read_marks().items():
                assert (type(channel), type(seconds), type(milliseconds)) == (str, int, int)
            found = cache.cached_range(room) or stored
            assert list(map(type, found)) == [int, str, bool, int, str]
            assert cache.count(room, found.first_whole_second, 10) <= 2
            assert set(cache.page(room, 0, END_OF_TIME, 0)) <= {post, edit}
            assert all(isinstance(channel, str) for channel in cache.inbox_events([], 10))
            cache.save_events(room, [deletion], None)


def test_a_value_of_the_wrong_type_in_the_outbox_is_reported(tmp_path):
    entry = OutboxEntry(channels.new_id(), None, "hello", (), 0)
    with closing(Outbox(tmp_path / "outbox.db")) as outbox:
        outbox.add(entry)
    readable = []
    for path in with_each_wrong_value(tmp_path / "outbox.db"):
        with closing(Outbox(path)) as outbox, suppress(DamagedStore):
            readable += [(x.text, x.event, type(x.refusal)) for x in outbox.entries()]
    assert set(readable) == {("hello", None, type(None)), ("hello", None, str)}


async def test_the_doctor_finds_damage_and_an_outbox_is_never_thrown_away(relay, room, home):
    folder = home / "relays" / "one"
    async with Workspace.open(relay.address, ADA, folder=folder):
        pass
    assert "No damage in 2 databases" in (await run("buzz-tui", "--doctor")).out
    for name in ("cache.db", "outbox.db"):
        overwrite(folder / name, 1 / 3, 1, b"\xff")
    report, damaged = await run("buzz-tui", "--doctor"), (folder / "outbox.db").read_bytes()
    assert report.code == 1
    assert "cache.db is damaged" in report.out and "outbox.db is damaged" in report.out
    with pytest.raises(StorageError, match=r"outbox\.db.*move it away"):
        async with Workspace.open(relay.address, ADA, folder=folder):
            pass
    assert (folder / "outbox.db").read_bytes() == damaged


def test_every_database_syncs_fully_and_overwrites_what_it_deletes(tmp_path):
    with closing(open_database(tmp_path / "any.db", ())) as database:
        for pragma in ("fullfsync", "secure_delete"):
            assert database.execute(f"PRAGMA {pragma}").fetchone() == (1,)
