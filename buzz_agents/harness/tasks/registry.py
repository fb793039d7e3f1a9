"""Which task a request belongs to, and the tasks that this agent knows."""

import hashlib
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.checkouts.info import CheckoutInfo
from buzz_agents.checkouts.source.project import Project
from buzz_agents.checkouts.store import CheckoutStore
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.scheduling.request import AgentRequest, ConversationKey
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.stored_task import StoredTask
from buzz_agents.harness.tasks.task import AgentTask
from buzz_core.client.state.relay_state import RelayState
from buzz_core.errors import BuzzError, StorageError
from buzz_core.local import files
from buzz_core.protocol.agents.directory import after_mentions
from buzz_core.protocol.agents.jobs import JobRequest
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.tasks import controls
from buzz_core.protocol.tasks.records import TaskRecord
from buzz_core.text import one_line

_TITLE_CHARACTERS = 80
_BRANCH_WORDS, _BRANCH_CHARACTERS = 4, 32
_FILLER = re.compile(r"an?|the|to|of|in|on|for|and|or|that|this|it|is|please|can|could|you|we")


@dataclass(kw_only=True)
class TaskRegistry:
    config: HarnessConfig
    state: RelayState
    ledger: Ledger

    def __post_init__(self) -> None:
        self.store = CheckoutStore(files.home(), self.config.owner or "", self.config.sandbox)
        self._loaded: WeakValueDictionary[str, AgentTask] = WeakValueDictionary()

    def get(self, task_id: str | None) -> AgentTask | None:
        if task_id is None:
            return None
        if task := self._loaded.get(task_id):
            return task
        stored = self.ledger.task(task_id)
        return self.add(stored) if stored else None

    def add(self, stored: StoredTask) -> AgentTask:
        project = Project(Path(stored.root), Path(stored.folder))
        task = AgentTask(stored, self.store.checkout(stored.record.id, project))
        self._loaded[task.id] = task
        return task

    def unsettled(self) -> list[AgentTask]:
        return [*filter(None, map(self.get, self.ledger.unsettled_tasks()))]

    def with_checkout(self, checkout_id: str) -> AgentTask | None:
        return self.get(self.ledger.task_with_checkout(checkout_id))

    def checkout_of(self, key: ConversationKey) -> Checkout | None:
        task = self.get(key.task)
        return task.checkout if task else None

    def key_of(self, channel: str, thread_root: str | None) -> ConversationKey:
        """Return the owner's conversation in a thread, or else at the top level."""
        task = self.get(thread_root)
        if task and task.record.channel == channel:
            return task.key
        if channel not in self.state.conversations:
            return ConversationKey(channel)
        is_direct = self.state.conversations[channel].is_direct
        if current := self.get(self.ledger.channel(channel).task):
            return current.key
        is_own = self.config.has_thread_sessions and not is_direct
        return ConversationKey(channel, thread_root if is_own else None)

    def start_another(self, channel: str) -> bool:
        """Where answers are in no thread. Return whether requests there are tasks."""
        had_one = self.ledger.channel(channel).task is not None
        self.ledger.update_channel(channel, task=None)
        return had_one or bool(self.config.project and self.state.conversations[channel].is_direct)

    def assign(self, request: AgentRequest, *, is_flat: bool, may_add: bool = True) -> None:
        """`is_flat` is for a request whose channel is one conversation, as a DM is."""
        task_id = self._id_for(request, is_flat)
        task = self.get(task_id)
        project = self._project_for(request, task_id, task)
        is_its_own = task and project and task.checkout.project.root == project.root
        if project and may_add and not (is_its_own or (task and task.checkout.exists)):
            with suppress(StorageError):  # Storing the request fails next, and stops the harness.
                self._begin(request, task_id, project, is_flat)
                is_its_own = True
        request.task = task_id if is_its_own else None
        request.is_by_thread |= bool(request.task) and not is_flat

    def _id_for(self, request: AgentRequest, is_flat: bool) -> str:
        if request.task:
            return request.task
        if job := _separate_job(request):
            return self.id_of(job, request.channel, job)
        root = self.id_of(request.root, request.channel)
        if is_flat and not self.get(root):
            return self.ledger.channel(request.channel).task or root
        return root

    def id_of(self, name: str, channel: str, job: str = "") -> str:
        """Anyone can give any id as a thread's root. If it is another's, this takes a second id."""
        second = hashlib.sha256(f"{name} {channel} {job}".encode()).hexdigest()
        is_taken = any(each != (channel, job) for each in self._users_of(name))
        return second if is_taken or self._users_of(second) else name

    def _users_of(self, task_id: str) -> list[tuple[str, str]]:
        """Return the channel and the job of each task with this id, here or another agent's."""
        if task := self.get(task_id):
            return [(task.record.channel, task.stored.job)]
        users = []
        with suppress(BuzzError):  # Its turn says what is wrong with a damaged one.
            users = [(x.channel, x.job) for x in (y.info for y in self.store.of_task(task_id))]
        return users

    def job_checkouts(self, channel: str) -> list[tuple[Checkout, CheckoutInfo]]:
        """Return those of all the owner's agents on this machine."""
        return [(x, info) for x, info in self.checkouts_in(channel) if info.job]

    def checkouts_in(self, channel: str) -> list[tuple[Checkout, CheckoutInfo]]:
        found = []
        for checkout in self.store.all():
            with suppress(BuzzError):  # It has been deleted meanwhile.
                found.append((checkout, checkout.info))
        return [(checkout, info) for checkout, info in found if info.channel == channel]

    def _project_for(
        self, request: AgentRequest, task_id: str, task: AgentTask | None
    ) -> Project | None:
        """An agent with no repository of its own joins the work that its owner asks it about."""
        own = self.config.project
        if self.config.route_team is not None or not self.config.owner:
            return None
        if task and task.checkout.exists and not request.guests:
            return task.checkout.project
        if own:
            return own
        begun = [each.project for each in self.store.of_task(task_id)]
        if request.job_thread:
            here = self.checkouts_in(request.channel)
            begun += (x.project for x, info in here if info.thread_root == request.job_thread)
        folder = self.config.workdir.resolve()
        return next((x for x in begun if not request.guests or folder == x.folder), None)

    def _begin(self, request: AgentRequest, task_id: str, project: Project, is_flat: bool) -> None:
        assert self.config.owner, "there is no project without one"
        record = TaskRecord(
            id=task_id,
            checkout=self.store.public_id(self.store.checkout(task_id, project)),
            agent=self.config.identity.key,
            owner=self.config.owner,
            channel=request.channel,
            thread_root=None if is_flat else request.root,
            created_at=int(time.time()),
            title=self.title_of(request),
            project_name=one_line(project.name, _TITLE_CHARACTERS),
            comparison=controls.comparison_in(request.event),
        )
        task = self.add(
            StoredTask(
                record=record,
                root=str(project.root),
                folder=str(project.folder),
                title_from=request.id,
                authors={request.id: request.author},
                job=_separate_job(request),
            )
        )
        self.ledger.save_task(task.stored)
        if is_flat and not task.stored.job:
            self.ledger.update_channel(request.channel, task=task_id)
        if request.author == self.config.owner and (model := controls.model_in(request.event)):
            self.ledger.save_choice(task.key, OptionKind.MODEL, model)

    def title_of(self, request: AgentRequest) -> str:
        conversation = self.state.conversations.get(request.channel)
        members = self.state.members_of(conversation) if conversation else ()
        text = request.job.content if request.job else request.text
        lines = after_mentions(text, members).splitlines()
        return one_line(lines[0] if lines else "", _TITLE_CHARACTERS) or "Untitled"


def _separate_job(request: AgentRequest) -> str:
    return request.job.id if request.job and JobRequest.parse(request.job).is_separate else ""


def branch_for(record: TaskRecord) -> str:
    words = [x for x in re.findall(r"[a-z0-9]+", record.title.lower()) if not _FILLER.fullmatch(x)]
    name = "-".join(words[:_BRANCH_WORDS])[:_BRANCH_CHARACTERS].strip("-")
    return f"task/{name or record.id[:8]}"
