"""What format 1 only hid, or left open, is erased, banned or private once it is opened.

The archive was written with format 1. In it Ada has deleted a message with an edit and a file,
a channel and her agent. Bo has joined by an invite, and a workflow has a token in a header.
"""

import shutil
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from buzz_core.client.identity import Identity
from buzz_core.client.storage.cache import Cache
from buzz_core.nostr import Filter, Keys
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol import workflows
from relay.folder import DataFolder
from tests.support.disk import files_holding
from tests.support.programs import run
from tests.support.relay import running_relay
from tests.support.waiting import until

ADA, BO, SCOUT = (Keys(bytes([number]) * 32) for number in (1, 2, 3))
DELETED = ("deletedtext", "deletededit", "deletedfile")


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("deletions-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="tar")
    return tmp_path


@pytest.mark.parametrize("export", [None, "export.jsonl", "whole.jsonl"])
async def test_a_relay(old, export):
    folder = old / "relay"
    assert all(files_holding(folder, text) for text in DELETED)
    if export:
        (folder / "relay.db").unlink()
        if export == "export.jsonl":  # It brings no files.
            shutil.rmtree(folder / "media")
        done = await run("buzz-relay", "import", str(old / export), f"--data-dir={folder}")
        assert done.code == 0, done.err
    async with running_relay(folder) as relay:
        await until(lambda: not any(files_holding(folder, text) for text in DELETED))
        ada, bo = await relay.peer(Identity(ADA)), await relay.peer(Identity(BO))
        assert [x.content for x in await bo.read(Filter(kinds=[9], search="mess"))] == [
            "kept message"
        ]
        assert "storedtoken" in (await ada.read(workflows.everywhere()))[0].content
        assert await bo.read(workflows.everywhere()) == []
        agent = await relay.stranger(Identity(SCOUT, Attestation.issue(ADA, SCOUT.public)))
        assert "banned" in (await agent.log_in(relay.address))[1]
    assert files_holding(folder, "deletedchannel"), "its grace period starts now"
    assert "#gone" in (await run("buzz-relay", "erase", f"--data-dir={folder}")).out
    assert "holds" in (await run("buzz-relay", "verify", f"--data-dir={folder}")).out


def test_an_invite_that_was_used_is_known(old):
    with DataFolder(old / "relay").store() as store, store.snapshot() as snapshot:
        assert snapshot.invite_used_by(BO.public) == snapshot.invites()[0]


def test_a_cache(old):
    assert files_holding(old / "client", "deletededit")
    with closing(Cache(old / "client" / "cache.db", ADA.public)):
        assert files_holding(old / "client", "kept message")
        for text in DELETED:
            assert "cache.db" not in files_holding(old / "client", text)
