import sqlite3
import stat

import pytest

from buzz_core.errors import BuzzError, InvalidKey, StorageError
from buzz_core.local.keyfile import ensure_keys
from buzz_core.local.process_lock import ProcessLock
from buzz_core.local.stores import Document, open_database
from buzz_core.nostr import Keys

KEYS = Keys.parse("ab" * 32)


class Note(Document):
    text: str


def test_a_new_key_is_private_and_then_kept(tmp_path):
    path = tmp_path / "a" / "b" / "key"
    assert ensure_keys(path).public == ensure_keys(path, KEYS).public != KEYS.public
    modes = [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent, path.parent.parent)]
    assert modes == [0o600, 0o700, 0o700]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("text", [f"\ufeff{KEYS.nsec}\r\n", f"\n\n{'AB' * 32}  \n\n"])
def test_a_key_file_as_people_save_it(tmp_path, text):
    (tmp_path / "key").write_text(text, "utf-8")
    assert ensure_keys(tmp_path / "key").public == KEYS.public


@pytest.mark.parametrize("data", [b"", b"nonsense", KEYS.nsec.encode("utf-16"), KEYS.npub.encode()])
def test_a_bad_key_file_is_named_and_never_overwritten(tmp_path, data):
    path = tmp_path / "key"
    path.write_bytes(data)
    with pytest.raises(InvalidKey, match=f"{path}.*restore it"):
        ensure_keys(path)
    assert path.read_bytes() == data


def test_a_link_to_a_missing_key_is_not_replaced(tmp_path):
    (tmp_path / "key").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InvalidKey):
        ensure_keys(tmp_path / "key")
    assert (tmp_path / "key").is_symlink()


@pytest.mark.parametrize(
    ("text", "cause"), [('{"format": 2, "text": []}', "newer buzz-tui"), ("{", "Cannot read")]
)
def test_a_newer_or_broken_document_is_refused(tmp_path, text, cause):
    (tmp_path / "note").write_text(text)
    with pytest.raises(StorageError, match=cause):
        Note.load(tmp_path / "note")


def test_a_database_migrates_forward_and_never_back(tmp_path):
    path, scripts = tmp_path / "db", ["CREATE TABLE t (a)", "ALTER TABLE t ADD b DEFAULT 2"]
    database = open_database(path, scripts[:1])
    database.execute("INSERT INTO t VALUES (1)")
    database.close()
    database = open_database(path, scripts)
    assert database.execute("SELECT * FROM t").fetchall() == [(1, 2)]
    database.close()

    before = path.read_bytes()
    with pytest.raises(StorageError, match="newer buzz-tui"):
        open_database(path, scripts[:1])
    assert path.read_bytes() == before


def test_a_database_with_no_room_is_not_called_damaged(tmp_path):
    with pytest.raises(StorageError, match="Check the free space"):
        open_database(tmp_path / "db", ["PRAGMA max_page_count = 1; CREATE TABLE t (a)"])


def test_a_failed_migration_changes_nothing(tmp_path):
    with pytest.raises(StorageError):
        open_database(tmp_path / "db", ["CREATE TABLE t (a); NONSENSE"])
    assert sqlite3.connect(tmp_path / "db").execute("SELECT * FROM sqlite_master").fetchall() == []


def test_an_instance_runs_only_while_its_lock_is_held(tmp_path):
    instance = ProcessLock(tmp_path)
    with instance.claim("busy"):
        record = (tmp_path / "running.json").read_bytes()
        assert instance.is_running()
        with pytest.raises(BuzzError, match="busy"), instance.claim("busy"):
            pass
    (tmp_path / "running.json").write_bytes(record)  # As a crash leaves it.
    assert instance.running() is None
