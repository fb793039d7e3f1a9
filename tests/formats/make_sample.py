"""Store one of every on-disk format, as today's code writes it. Its keys guard nothing.

Whenever a format changes, add `python -m tests.formats.make_sample NUMBER`. Never alter an old one.
"""

import asyncio
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from datetime import date
from pathlib import Path

from buzz_agents.backends.ssh.stored import StoredLaunch
from buzz_agents.checkouts.landing_notes import LandingNote
from buzz_agents.checkouts.source.project import find_project
from buzz_agents.checkouts.store import CheckoutStore
from buzz_agents.config.settings import AgentLimits
from buzz_agents.harness.scheduling.request import AgentRequest, RequestState
from buzz_agents.harness.scheduling.request_approvals import Card
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.stored_task import StoredTask
from buzz_agents.hosting.deployments import DEPLOYMENT_FILE, Deployment
from buzz_agents.hosting.own_relay import stop_own_relay
from buzz_agents.landing.switching import SwitchJournal
from buzz_agents.runtime.history import AssistantMessage, FunctionCall, ToolResult, UserMessage
from buzz_agents.runtime.session import SavedSession
from buzz_agents.watcher.notifier import DeliveryLog
from buzz_agents.watcher.settings import Destination as NotifyDestination
from buzz_agents.watcher.settings import Method, NotifySettings, QuietHours
from buzz_core.client.storage.outbox import Outbox, OutboxEntry
from buzz_core.local import pins
from buzz_core.local.files import agent_folder
from buzz_core.local.process_lock import ProcessInfo
from buzz_core.nostr.address import RelayAddress
from buzz_core.personas.model import Persona
from buzz_core.personas.project.loader import SyncState
from buzz_core.personas.routing.team import RoutingTeam
from buzz_core.protocol.agents.approvals import NEVER, Approval
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.preferences import STARS
from buzz_core.protocol.git import tickets
from buzz_core.protocol.people import moderation
from buzz_core.protocol.reviews import Remark
from buzz_core.protocol.tasks.landings import Destination, Landing
from buzz_core.protocol.tasks.records import TaskRecord, TaskState
from buzz_tui.context import Options, open_context
from buzz_tui.storage.review_progress import ReviewProgress, SeenVersion
from buzz_tui.storage.window_state import Draft
from tests.support.git import project_on
from tests.support.peers import installed
from tests.support.postgres import running_postgres
from tests.support.programs import run
from tests.support.relay import clients_of, person
from tests.support.workflows import Flow, say

DAY = date(2026, 12, 25)
PIN = "A" * 43
_NOT_KEPT = (".lock", "log.txt", "-wal", "-shm")


async def use(home, scratch):
    async with open_context(Options(home=home, name="Ada")) as context:
        ada, general = context.workspace, await context.first_channel()
        await ada.load(general)
        agent = await context.agents.create(
            "Scout",
            "Watch the builds",
            ["goose", "acp"],
            Path("/usr"),
            general,
            limits=AgentLimits(agents=2),
        )
        question = await ada.send(general, "@Scout shall we ship on Monday?")
        await ada.edit(general, question, "@Scout shall we ship on Friday?")
        await ada.delete(general, await ada.send(general, "Pasted by mistake"))
        pins.remember(RelayAddress("10.0.0.5", 3000).pinned(PIN), home)
        ada.preferences.change(STARS, general.id, is_set=True)
        await ada.inbox_actions.remind(question.created_at, "Ship it")
        context.settings.change("theme", "light")
        context.window_state.keep_draft(general.id, Draft("Half a thought"))
        context.window_state.save()
        async with clients_of(ada.relay) as relay:
            owner = await relay.peer(ada.identity)
            project = await project_on(relay, scratch / "work", owner, general.id)
            await owner.publish(tickets.issue(project.name, "Slow start", "It takes a second."))
            await owner.publish(moderation.ban(person().key))
            _, file = await relay.upload(ada.identity, b"Release notes")
            await owner.publish(messages.post(general.id, f"Notes: {file['url']}"))
            ask = {"action": "request_approval", "from": "author", "message": "Sure?"}
            flow = await Flow.save(relay, ada.identity, general.id, ask, say("Done"), on="webhook")
            await flow.workflow_api.set_secret(
                await flow.workflow_api.existing(flow.id), "TOKEN", "a value"
            )
            await flow.workflow_api.trigger(flow.id)
            await flow.reaches("waiting_approval")
            with closing(Ledger(agent_folder(agent.key, home) / "ledger.db")) as ledger:
                event = await ada.client.queries.event(question.id)
                request = AgentRequest(
                    event, general.id, event.content, "mention", True, True, False
                )
                request.state = RequestState.ASKING
                place = (agent.key, general.id, event.id)
                approval = Approval("abcdefghjk", *place, "run a command", "make ship", NEVER)
                request.approvals.cards.append(Card(approval, "a key"))
                ledger.save_requests([request])
                ledger.revoke_rule("0123abcd")
                ledger.save_task(task_in(home, scratch / "work", agent, general.id, event.id))
                ledger.update_channel(general.id, session="first")
                ledger.spend(DAY, Spend(3, 1200, 0.25))
                identity = context.agents.identity_of(agent)
                await (await relay.http_client(identity)).publish(
                    ledger.checkpoint().encrypt(identity.keys)
                )
    with closing(Outbox(next(home.glob("relays/*/outbox.db")))) as outbox:
        outbox.add(
            OutboxEntry(general.id, None, "Written on the train", (), question.created_at, ())
        )
    return agent


def task_in(home, project, agent, channel, root):
    """Its project is not in the sample, so only what the checkout holds itself can be read."""
    checkout = CheckoutStore(home, agent.owner, None).checkout(root, find_project(project))
    checkout.create(branch="task/ship", channel=channel, thread_root=root)
    for number in (1, 2):
        (checkout.work_folder / "notes.txt").write_text(f"Turn {number}\n")
        checkout.snapshot(label=f"turn {number}", by=agent.key)
    checkout.undo()
    record = TaskRecord(
        id=root,
        checkout=checkout.id,
        agent=agent.key,
        owner=agent.owner,
        channel=channel,
        thread_root=root,
        created_at=1,
        state=TaskState.READY,
        title="Ship it",
    )
    return StoredTask(record=record, root=str(project), folder=str(project), has_work=True)


def write_documents(folder, agent):
    call = FunctionCall("1", "shell", '{"command": "ls"}')
    history = [
        UserMessage("What is here?"),
        AssistantMessage(calls=[call]),
        ToolResult("1", "README.md"),
    ]
    SavedSession("anthropic", "a-model", history).save(folder / "session.json")
    Deployment("Scout", "ssh", True, agent.gate, "digest", "scout@host").save(
        folder / DEPLOYMENT_FILE
    )
    StoredLaunch(["--agent-command=goose"], {"LANG": "C.UTF-8"}).store_in(folder)
    RoutingTeam.of([Persona(id="api", name="API", topics=["http"])]).save(folder / "team.json")
    SyncState("web", {"AGENTS.md": "digest"}, ["api"]).save(folder / "sync-state.json")
    commit, tree = "c" * 40, "7" * 40
    SwitchJournal("main", commit, tree, tree).save(folder / "journal.json")
    place = {"destination": Destination.BRANCH, "into": "main", "branch": "main"}
    landing = Landing(task_tree=tree, commit=commit, onto="", **place)
    LandingNote(1, landing).save(folder / "landed.json")
    progress = ReviewProgress([SeenVersion(tree)], {"cart.py": "digest"}, [Remark("Why?", tree)])
    progress.save(folder / "review.json")
    phone = NotifyDestination(Method.APPRISE, "ntfys://a-topic", with_text=True, added_at=1)
    NotifySettings([phone], QuietHours.parse("22-8"), 300).save(folder / "notify.json")
    DeliveryLog({phone.id: ["0123456789ab"]}, {phone.id: "It is down."}).save(folder / "told.json")
    ProcessInfo(1, "0.1.0", True, "http://127.0.0.1:3000").save(folder / "running.json")


async def write_exports(folder, home):
    async def relay(*arguments):
        done = await run("buzz-relay", f"--data-dir={home}/workspace", *map(str, arguments))
        assert done.code == 0, done.err

    await relay("export", folder / "export.jsonl")
    await relay("export", "--whole", folder / "whole.jsonl")
    with running_postgres() as server:
        await relay("import", folder / "whole.jsonl", f"--database={server.url()}")
        (home / "workspace" / "uses-postgresql").unlink()
        dump = (installed("postgres/bin/pg_dump"), "--no-owner", "--no-privileges", server.url())
        (folder / "postgres.sql").write_bytes(subprocess.check_output(dump))


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return None if member.name.endswith(_NOT_KEPT) else member


async def main(number):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "sample"
        try:
            agent = await use(folder / "home", Path(scratch))
        finally:
            stop_own_relay(folder / "home")
        write_documents(folder, agent)
        await write_exports(folder, folder / "home")
        assert not list(folder.rglob("*-wal")), "a database is still open"
        with tarfile.open(Path(__file__).with_name(f"sample-{number}.tar.xz"), "x:xz") as archive:
            archive.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
