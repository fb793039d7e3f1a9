"""What an earlier release stored opens, whole, in this one."""

import json
import re
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from buzz_agents.backends.ssh.stored import StoredLaunch
from buzz_agents.checkouts.landing_notes import LandingNote
from buzz_agents.checkouts.store import CheckoutStore
from buzz_agents.harness.scheduling.request import RequestState
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.hosting.deployments import Deployment
from buzz_agents.landing.switching import SwitchJournal
from buzz_agents.runtime.session import SavedSession
from buzz_agents.watcher.notifier import DeliveryLog
from buzz_agents.watcher.settings import NotifySettings
from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.client.api.workflows import WorkflowApi
from buzz_core.client.storage.cache import Cache
from buzz_core.errors import StorageError
from buzz_core.local import pins
from buzz_core.local.files import agent_folder
from buzz_core.local.process_lock import ProcessInfo
from buzz_core.local.stores import Document
from buzz_core.personas.project.loader import SyncState
from buzz_core.personas.routing.team import RoutingTeam
from buzz_core.protocol.agents import checkpoints
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat.preferences import STARS
from buzz_tui.context import Options, open_context
from buzz_tui.storage.review_progress import ReviewProgress
from relay.folder import DataFolder
from tests.formats.make_sample import DAY, PIN
from tests.support.git import Project
from tests.support.peers import installed
from tests.support.postgres import running_postgres
from tests.support.programs import run, unused_port
from tests.support.relay import clients_of
from tests.support.waiting import until

SAMPLES = sorted(Path(__file__).parent.glob("sample-*.tar.xz"))
DOCUMENTS = {
    "session.json": SavedSession,
    "deployment.json": Deployment,
    "launch.json": StoredLaunch,
    "team.json": RoutingTeam,
    "sync-state.json": SyncState,
    "running.json": ProcessInfo,
}
SINCE_THE_FIFTH = {
    "journal.json": SwitchJournal,
    "landed.json": LandingNote,
    "review.json": ReviewProgress,
}
SINCE_THE_SIXTH = {"notify.json": NotifySettings, "told.json": DeliveryLog}


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name[:-7])
def sample(request, tmp_path):
    """Its home is the test's own, so whatever is launched from it is stopped."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="tar")
    return tmp_path


def holds(whole, part):
    if isinstance(part, dict):
        return all(name == "format" or holds(whole[name], each) for name, each in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def history(folder, url=None):
    with DataFolder(folder, url).store() as store, store.snapshot() as snapshot:
        return [each.stored_event.event.content for each in snapshot.event_copies()]


async def test_a_home(sample, home):
    async with open_context(Options(home=home, port=unused_port())) as context:
        ada, general = context.workspace, await context.first_channel()
        assert (context.window_state.name, context.settings.values.theme) == ("Ada", "light")
        assert context.window_state.draft(general.id).text == "Half a thought"
        await ada.load(general)
        await until(lambda: not ada.state.outbox_entries)
        texts = [entry.message.text for entry in general.timeline() if hasattr(entry, "message")]
        assert {"@Scout shall we ship on Friday?", "Written on the train"} <= {*texts}

        (agent,) = context.agents.all()
        assert (agent.name, agent.command, agent.limits.agents) == ("Scout", ["goose", "acp"], 2)
        with closing(Ledger(agent_folder(agent.key, home) / "ledger.db")) as ledger:
            assert [each.text for each in ledger.open_requests()] == [
                "@Scout shall we ship on Monday?"
            ]
            assert (ledger.spent_on(DAY), ledger.channel(general.id).session) == (
                Spend(3, 1200, 0.25),
                "first",
            )
        record = await ada.client.queries.current(checkpoints.of(agent.key))
        checkpoint = checkpoints.Checkpoint.decrypt(record, context.agents.identity_of(agent).keys)
        assert checkpoint.channels[general.id].had_session

        repo_api, workflow_api = RepositoryApi(ada.client.http), WorkflowApi(ada.client.http)
        (repo,) = await repo_api.repos()
        assert [case.ticket.title for case in await repo_api.list_tickets(repo.name)] == [
            "Slow start"
        ]
        (workflow,) = await workflow_api.in_channel(general.id)
        assert (await workflow_api.runs(workflow.id, 10))[0].approvals
        async with clients_of(ada.relay) as relay:
            url, owner = repo.name.clone_url(ada.relay), await relay.peer(ada.identity)
            assert (
                "refs/heads/main" in await Project(repo.name, url, sample, "", owner, None).remote()
            )
            path = next(text for text in texts if text.startswith("Notes")).partition("/media")[2]
            assert (await relay.download(ada.identity, f"{ada.relay.http}/media{path}"))[
                1
            ] == b"Release notes"
    assert "holds" in (await run("buzz-relay", "verify", f"--data-dir={home}/workspace")).out


@pytest.mark.parametrize("sample", SAMPLES[1:], indirect=True)
def test_what_the_second_sample_added(sample, home):
    assert pins.resolve("ws://10.0.0.5:3000", home).pin == PIN
    with DataFolder(home / "workspace").store() as store, store.snapshot() as snapshot:
        assert len(snapshot.bans()) == 1
        assert [list(each.secrets) for each in snapshot.workflows()] == [["TOKEN"]]


@pytest.mark.parametrize("sample", SAMPLES[2:], indirect=True)
def test_what_the_third_sample_added(sample, home):
    with closing(Ledger(next(home.glob("agents/*/ledger.db")))) as ledger:
        (request,) = ledger.open_requests()
        assert request.state is RequestState.ASKING
        assert [card.approval.action for card in request.approvals.cards] == ["make ship"]
        assert ledger.revoked_rules() == {"0123abcd"}


@pytest.mark.parametrize("sample", SAMPLES[3:], indirect=True)
def test_what_the_fourth_sample_added(sample, home):
    with closing(Ledger(next(home.glob("agents/*/ledger.db")))) as ledger:
        (record,) = (ledger.task(each).record for each in ledger.unsettled_tasks())
    assert (record.title, record.state) == ("Ship it", "ready for review")
    checkout = CheckoutStore(home, record.owner, None).get(record.checkout)
    assert b"+Turn 1" in checkout.changes().diff
    assert checkout.redo() == "turn 2" and b"+Turn 2" in checkout.changes().diff


@pytest.mark.parametrize("sample", SAMPLES[4:], indirect=True)
def test_what_the_fifth_sample_added(sample):
    for name, shape in SINCE_THE_FIFTH.items():
        stored = json.loads((sample / name).read_text())
        assert holds(json.loads(shape.load(sample / name).encoded()), stored)


@pytest.mark.parametrize("sample", SAMPLES[5:], indirect=True)
async def test_what_the_sixth_sample_added(sample, home):
    for name, shape in SINCE_THE_SIXTH.items():
        stored = json.loads((sample / name).read_text())
        assert holds(json.loads(shape.load(sample / name).encoded()), stored)
    async with open_context(Options(home=home)) as context:
        ada = context.workspace
        assert ada.preferences.has(STARS, ada.state.named("general").id)
        assert [each.note for each in ada.state.reminders.by_id.values()] == ["Ship it"]


def test_the_cache_needs_no_relay(sample):
    with closing(Cache(next(sample.glob("home/relays/*/cache.db")), "")) as cache:
        assert any("general" in str(record.tags) for record in cache.records())


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_document(sample, name):
    stored = json.loads((sample / name).read_text())
    assert holds(json.loads(DOCUMENTS[name].load(sample / name).encoded()), stored)


@pytest.mark.parametrize("name", ["export.jsonl", "whole.jsonl"])
async def test_an_export(sample, name):
    old, new = sample / "home" / "workspace", sample / "new"
    shutil.copytree(old, new, ignore=shutil.ignore_patterns("relay.db"))
    assert (await run("buzz-relay", "import", str(sample / name), f"--data-dir={new}")).code == 0
    assert history(new) == history(old)


@pytest.mark.interop
def test_a_postgresql_database(sample):
    folder = sample / "home" / "workspace"
    expected = history(folder)
    (folder / "uses-postgresql").touch()
    with running_postgres() as server:
        restore = (installed("postgres/bin/psql"), "-Xq", "--set=ON_ERROR_STOP=1", server.url())
        subprocess.run([*restore, "--file", sample / "postgres.sql"], check=True)
        assert history(folder, server.url()) == expected


async def test_a_newer_store_is_refused_untouched(sample, home):
    async def opens(path):
        if path.name == "relay.db":
            return history(path.parent)
        async with open_context(Options(home=home)) as context:
            return context

    for path in (home / "workspace" / "relay.db", *home.glob("relays/*/*.db")):
        original = path.read_bytes()
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
        newer = path.read_bytes()
        with pytest.raises(StorageError, match="newer"):
            await opens(path)
        assert path.read_bytes() == newer
        path.write_bytes(original)


def test_every_kind_of_document_is_in_the_newest_sample():
    root = Path(__file__).parents[2]
    sources = (path for name in ("buzz_*", "relay") for path in root.glob(f"{name}/**/*.py"))
    declared = sum(
        len(re.findall(rf"\({Document.__name__}[,)].*:", x.read_text())) for x in sources
    )
    in_the_home = ("window.json", "workspace.json", "agent.json", "pins.json", "task.json")
    with tarfile.open(SAMPLES[-1]) as archive:
        stored = {Path(name).name for name in archive.getnames() if name.endswith(".json")}
    assert stored == {
        *DOCUMENTS,
        *SINCE_THE_FIFTH,
        *SINCE_THE_SIXTH,
        *in_the_home,
    } and declared == len(stored)
