"""The newest sample has today's number for each format, so a changed format needs a new one."""

import json
import re
import sqlite3
import tarfile
from contextlib import closing

import pytest

from buzz_agents.harness.state import ledger
from buzz_core.client.storage import cache, outbox
from relay.operator import archive
from relay.store.postgres import schema as postgres
from relay.store.sqlite import schema as sqlite
from tests.formats.test_samples_open import SAMPLES

_REMEDY = "Store one with `python -m tests.formats.make_sample NUMBER`."


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    with tarfile.open(SAMPLES[-1]) as sample:
        sample.extractall(folder, filter="tar")
    return folder


def test_its_databases(newest):
    found = {}
    for path in newest.rglob("*.db"):
        with closing(sqlite3.connect(path)) as database:
            (found[path.name],) = database.execute("PRAGMA user_version").fetchone()
    dump = (newest / "postgres.sql").read_text()
    found["PostgreSQL"] = int(re.search(r"^COPY public\.buzz .*\n(\d+)", dump, re.MULTILINE)[1])
    assert found == {
        "relay.db": len(sqlite.MIGRATIONS),
        "cache.db": len(cache._MIGRATIONS),
        "outbox.db": len(outbox._MIGRATIONS),
        "ledger.db": len(ledger._MIGRATIONS),
        "PostgreSQL": len(postgres.MIGRATIONS),
    }, _REMEDY


@pytest.mark.parametrize("name", ["export.jsonl", "whole.jsonl"])
def test_its_exports(newest, name):
    header = json.loads((newest / name).read_bytes().splitlines()[0])
    assert header["format"] == archive.FORMAT, _REMEDY
