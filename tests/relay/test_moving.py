"""A community moves between SQLite and PostgreSQL, and bad addresses are explained."""

import pytest

from buzz_core.nostr import Filter, Template
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.git import tickets
from buzz_core.protocol.people import roster
from relay.folder import DataFolder
from relay.state import StoredEvent
from tests.support.git import project_on
from tests.support.postgres import PASSWORD
from tests.support.programs import run, unused_port
from tests.support.relay import agent_of, person, running_relay
from tests.support.workflows import Flow, say

pytestmark = pytest.mark.interop


def contents(folder, url=None):
    with DataFolder(folder, url).store() as store, store.snapshot() as snapshot:
        return [*snapshot.event_copies()], sorted(snapshot.records()), [*snapshot.links()]


async def test_a_community_goes_there_and_back_whole(postgres, tmp_path):
    folder, url, owner, guest = tmp_path / "relay", postgres.new_database(), person(), person()

    async def command(*arguments):
        return await run("buzz-relay", f"--data-dir={folder}", *map(str, arguments))

    async with running_relay(folder, owner.key) as relay:
        ada = await relay.peer(owner)
        await relay.peer(agent_of(owner))
        await ada.publish(roster.add(guest.key))
        project = await project_on(relay, tmp_path / "work", ada)
        room = project.channel
        await project.add(await relay.peer(guest))
        await ada.publish(tickets.issue(project.name, "Slow start", ""))
        _, file = await relay.upload(owner, b"notes")
        first = await ada.publish(messages.post(room, "Straße"))
        await ada.publish(messages.edit(room, first.id, f"Zebra {file['url']}"))
        gone = await ada.publish(messages.post(room, "oops"))
        await ada.publish(reactions.react(gone.id, "👍"))
        await ada.publish(messages.retract(gone.id))
        invite = await (await relay.http_client(owner)).invite(roster.InviteTerms())
        ask = {"action": "request_approval", "from": "author", "message": "Sure?"}
        flow = await Flow.save(relay, owner, room, ask, say("done"), on="webhook")
        await flow.workflow_api.trigger(flow.id)
        await flow.reaches("waiting_approval")
    before = contents(folder)

    assert "export --whole" in (await command(f"--database={url}")).complaint
    assert (await command("export", "--whole", tmp_path / "out")).code == 0
    lines = (tmp_path / "out").read_bytes().splitlines(keepends=True)
    for damaged, why in (
        (lines[:-1], "lacks some lines"),
        ([x.replace(b"Zebra", b"Horse") for x in lines], "was altered"),
        ([*lines[:3], b"{]\n"], "Line 4"),
    ):
        (tmp_path / "bad").write_bytes(b"".join(damaged))
        assert why in (await command("import", tmp_path / "bad", f"--database={url}")).complaint
    elsewhere = await run("buzz-relay", "import", str(tmp_path / "out"), f"--database={url}")
    assert "same --data-dir" in elsewhere.complaint
    assert (await command("import", tmp_path / "out", f"--database={url}")).code == 0
    assert contents(folder, url) == before
    assert "Add --database" in (await command("verify")).complaint

    assert (await command("export", "--whole", tmp_path / "back", f"--database={url}")).code == 0
    assert (await command("backup", tmp_path / "copy", f"--database={url}")).code == 0
    assert contents(tmp_path / "copy") == before
    assert "move relay.db away" in (await command("import", tmp_path / "back")).complaint
    (folder / "relay.db").unlink()
    assert (await command("import", tmp_path / "back")).code == 0
    assert contents(folder) == before

    async with running_relay(folder, port=relay.address.port) as relay:
        assert (await relay.download(guest, file["url"]))[1] == b"notes"
        assert await (await relay.peer(guest)).read(Filter(kinds=[9], search="zebra")) == [first]
        await (await relay.http_client(person())).claim_invite(invite.rpartition("/")[2])
        assert "refs/heads/main" in await project.remote()


async def test_each_wrong_database_is_explained_without_its_password(postgres, tmp_path):
    taken, newer = postgres.new_database(), postgres.new_database()
    for name, url in (("first", taken), ("second", newer)):
        with DataFolder(tmp_path / name, url).store():
            pass
    postgres.sql("UPDATE buzz SET format = 99", newer)
    for url, why in (
        (f"mysql://buzz:{PASSWORD}@127.0.0.1/x", "takes a URL such as"),
        (f"postgresql://buzz:{PASSWORD}@[/x", "takes a URL such as"),
        (f"postgresql://127.0.0.1/{PASSWORD}@127.0.0.1/x", "%2F"),
        (postgres.url(port=unused_port()), "that the server runs"),
        (postgres.url("absent"), "does not exist"),
        (taken.replace(PASSWORD, PASSWORD + "x"), "password authentication failed"),
        (postgres.new_database("TEMPLATE template0 ENCODING 'LATIN1'"), "not UTF-8"),
        (taken, "the same --data-dir"),
        (newer, "newer buzz-tui"),
    ):
        refusal = (await run("buzz-relay", "--port=0", BUZZ_DATABASE_URL=url)).complaint
        assert why in refusal and PASSWORD not in refusal
    assert postgres.sql("SELECT format FROM buzz", newer) == [(99,)]
    flags = (f"--data-dir={tmp_path}/first", f"--database={postgres.new_database()}")
    assert "in another database" in (await run("buzz-relay", "--port=0", *flags)).complaint


async def test_a_plain_export_starts_a_community_on_postgresql(postgres, tmp_path):
    async with running_relay(tmp_path / "old") as relay:
        ada = await relay.peer()
        said = await ada.publish(messages.post(await ada.create(private=True), "Zebra"))
    history = await run("buzz-relay", "export", "-", f"--data-dir={tmp_path}/old")
    url = postgres.new_database()
    flags = (f"--data-dir={tmp_path}/new", f"--database={url}")
    assert (await run("buzz-relay", *flags, "import", "-", stdin=history.out.encode())).code == 0
    assert "The chain holds" in (await run("buzz-relay", "verify", *flags)).out
    async with running_relay(tmp_path / "new", database=url) as relay:
        again = await relay.peer(ada.identity)
        assert await again.read(Filter(kinds=[9], search="zebra")) == [said]


def test_a_store_that_has_grown_has_statistics_at_once(postgres, tmp_path):
    url, keys = postgres.new_database(), person().keys
    with DataFolder(tmp_path, url).store() as store, store.transaction() as transaction:
        for number in range(1024):
            transaction.events.insert(StoredEvent(Template(1, str(number)).sign(keys)), ())
    assert postgres.sql("SELECT 1 FROM pg_stats WHERE tablename = 'events'", url)
