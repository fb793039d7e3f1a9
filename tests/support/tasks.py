"""An agent that publishes tasks and answers their controls as a harness does, and runs nothing."""

import asyncio
import secrets
import time
from contextlib import AsyncExitStack

from msgspec.structs import replace

from buzz_core.client.api.review import files_in
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.nostr import nip44
from buzz_core.protocol.agents import observer, sessions
from buzz_core.protocol.agents.observer import OwnerControl, Telemetry
from buzz_core.protocol.agents.sessions import ControlResult
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.tasks import diffs
from buzz_core.protocol.tasks.activity import ActivityPage, Step
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.records import ChangedFile, TaskChanges, TaskRecord, TaskState
from tests.support.relay import agent_of
from tests.support.waiting import until

_STEPS_PER_PAGE = 20


def step(kind, text="", **fields):
    """A step that begins now, unless `at` says otherwise."""
    return Step(kind, **{"at": time.time_ns() // 10**6, "text": text} | fields)


def diff_of(path, old, new, line=1):
    """One file's diff, in which the lines of `new` replace those of `old`."""
    old, new = old.splitlines(), new.splitlines()
    head = [f"diff --git a/{path} b/{path}", f"--- a/{path}", f"+++ b/{path}"]
    head.append(f"@@ -{line},{len(old)} +{line},{len(new)} @@")
    return "\n".join([*head, *(f"-{x}" for x in old), *(f"+{x}" for x in new), ""])


class TaskAgent:
    def __init__(self, client, owner, connection):
        self.client, self.key, self.owner = client, client.me, owner
        self.records = {}
        """By checkout."""
        self.controls = []
        """Each `TaskControl` that it was sent, as an `OwnerControl`."""
        self.refusal = ""
        """If set, the error with which it answers them."""
        self.session = None
        """The `SessionState` that it reports."""
        self._keys, self._connection = client.identity.keys, connection
        self._published_at, self._pages, self._answers = {}, {}, set()
        client.state.listen(self._on_notification)

    @classmethod
    async def join(cls, relay, owner, conversation, name="Dev", identity=None):
        """`owner` is a `Workspace`. The agent is online until `stop`."""
        connection = await relay.clients.enter_async_context(AsyncExitStack())
        identity = identity or agent_of(owner.identity)
        opening = LiveClient.connect(relay.address, identity, shows_presence=True)
        client = await connection.enter_async_context(opening)
        await client.set_name(name)
        await owner.client.add_member(conversation, client.me, Role.BOT)
        await until(lambda: owner.state.people[client.me].name == name)
        await until(lambda: owner.state.people.is_present(client.me))
        return cls(client, owner.me, connection)

    async def stop(self):
        await self._connection.aclose()

    async def begin(self, request, title="", state=TaskState.WORKING, diff=None, **fields):
        """Publish the first record of the task that a message asks for, and return it."""
        usual = {
            "id": request.root,
            "checkout": secrets.token_hex(8),
            "thread_root": request.root,
            "created_at": request.created_at,
            "working_since": int(time.time()),
            "request": request.id,
            "askers": (request.author,),
            "project": "1" * 40,
            "project_name": "shop",
            "branch": f"task/{'-'.join(title.lower().split()[:4])}",
        }
        names = {"agent": self.key, "owner": self.owner, "channel": request.channel}
        record = TaskRecord(**usual | names | fields, title=title, state=state)
        self.records[record.checkout] = record
        return await self.update(record, diff=diff)

    async def update(self, record, diff=None, undo="the last turn", **fields):
        """Change these fields of a task's latest record. `diff` is text, and sets `changes`."""
        record = self.records[record.checkout]
        if diff is not None:
            stored, parts = diffs.encrypt(record.checkout, diff.encode())
            for part in parts:
                await self._publish(part)
            files = tuple(
                ChangedFile(x.path, added=x.added, removed=x.removed) for x in files_in(diff)
            )
            added, removed = sum(x.added for x in files), sum(x.removed for x in files)
            version = record.changes.version + 1
            changes = TaskChanges(version, len(files), added, removed, files[:200], stored, undo)
            changes = replace(changes, tree=stored.sha256[:40])
            fields = {"changes": changes} | fields
        record = replace(record, **{"updated_at": int(time.time())} | fields)
        self.records[record.checkout] = record
        await self._publish(record.encrypt(self._keys, [*record.askers, *record.shared_with]))
        return record

    async def did(self, request, *steps, turn=None, **fields):
        """Publish all the steps so far of the turn for a message. Only changed pages are sent."""
        found = (x for x in self.records.values() if x.id == request.root)
        record = next(found, None)
        usual = {"thread_root": request.root, "checkout": record.checkout if record else ""}
        for number, start in enumerate(range(0, len(steps), _STEPS_PER_PAGE)):
            page = ActivityPage(
                **usual | fields,
                agent=self.key,
                owner=self.owner,
                channel=request.channel,
                turn=turn or request.id[:32],
                number=number,
                request=request.id,
                steps=steps[start : start + _STEPS_PER_PAGE],
            )
            if self._pages.get(page.slot) != page:
                self._pages[page.slot] = page
                readers = [request.author, *(record.shared_with if record else ())]
                await self._publish(page.encrypt(self._keys, readers))

    async def say(self, request, text, in_thread=True):
        thread = Thread.under(request.root) if in_thread else None
        return await self.client.publish(messages.post(request.channel, text, thread=thread))

    async def _publish(self, template):
        slot = next(tag[1] for tag in template.tags if tag[0] == "d")
        event = await self.client.publish(template.replacing(self._published_at.get(slot)))
        self._published_at[slot] = event.created_at

    def _on_notification(self, notification):
        if isinstance(notification, notifications.FrameArrived):
            control = nip44.decrypt_json(notification.event, self._keys, OwnerControl)
            self._answers.add(asyncio.create_task(self._answer(control)))

    async def _answer(self, control):
        result = ControlResult(control.type, "ok", control.request_id, state=self.session)
        if control.type in set(TaskControl):
            self.controls.append(control)
            text = "" if self.refusal else await self._carry_out(control)
            result = replace(result, error=self.refusal, text=text)
        event = Telemetry(sessions.RESULT, result, channel_id=control.channel_id)
        event.thread_root = control.thread_root
        await self.client.send_ephemeral(observer.telemetry(self._keys, self.owner, [event]))

    async def _carry_out(self, control):
        record = self.records[control.checkout]
        changes = record.changes
        match TaskControl(control.type):
            case TaskControl.UNDO | TaskControl.REDO:
                swapped = replace(changes, undo=changes.redo, redo=changes.undo)
                await self.update(record, changes=swapped)
                verb = "Undid" if control.type == TaskControl.UNDO else "Redid"
                return f"{verb} “{changes.undo or changes.redo}”."
            case TaskControl.DISCARD:
                await self.update(record, state=TaskState.DISCARDED)
                return "Discarded."
            case TaskControl.SHARE:
                await self.update(record, shared_with=tuple(control.value.split()))
                return "Shared." if control.value else "It is no longer shared."
            case TaskControl.FORWARD:
                port = int(control.value)
                await self.update(record, forwarded=record.forwarded | {port: port + 40_000})
                return f"Port {port} is at http://127.0.0.1:{port + 40_000}"
