"""Which task a place shows, and what a task waits for."""

from operator import itemgetter

from buzz_core.client.state import task_reviews
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.state.tasks import Task
from buzz_core.client.storage.cache import END_OF_TIME
from buzz_core.protocol.agents.approvals import Approval
from buzz_core.protocol.tags import Order
from buzz_core.protocol.tasks.records import TaskState
from buzz_core.review.discussion import Discussion

UNDER_WAY = (TaskState.WORKING, TaskState.QUEUED, TaskState.NEEDS_YOU)


def by_need(state: RelayState) -> list[Task]:
    """Return every task with a state. Another's cannot need me, so my open ones are first."""
    return sorted(state.tasks.all(), key=lambda task: (not task.is_open, task.owner != state.me))


def tasks_of_thread(state: RelayState, channel: str, root: str) -> list[Task]:
    """There is one for each owner whose agents work there. Mine is first, and no job is listed."""
    found = (x for x in state.tasks.in_place(channel, root) if x.state and not x.latest.is_job)
    return sorted(found, key=lambda task: (not task.is_open, task.owner != state.me))


def task_in(
    state: RelayState, conversation: Conversation, root: str | None, at: Order | None = None
) -> Task | None:
    """Return a thread's task, or the one that a direct message has now, or had at a time."""
    if root:
        return next(iter(tasks_of_thread(state, conversation.id, root)), None)
    every = state.tasks.in_place(conversation.id, None) if conversation.is_direct else ()
    begun = [(_start_of(conversation, task), task) for task in every]
    at = at or (END_OF_TIME, 0, "")
    for start, task in sorted(begun, key=itemgetter(0), reverse=True):
        if start <= at:
            is_over = conversation.has_rotated(task.owner, start, at)
            return task if task.state and not is_over else None
    return None


def rivals_of(state: RelayState, task: Task) -> list[Task]:
    """Return its owner's other tasks that were asked the same thing."""
    if not (comparison := task.first.comparison):
        return []
    same = (x for x in state.tasks.all() if x.first.comparison == comparison)
    return [x for x in same if x.owner == task.owner and x.id != task.id and not x.latest.is_job]


def is_stopped(state: RelayState, task: Task) -> bool:
    """Whether an open task has no agent to go on with it. While we are offline, nobody knows."""
    if not task.is_open or state.offline_reason:
        return False
    needed = [task.current] if task.state in UNDER_WAY else task.records
    return not any(state.people.is_present(record.agent) for record in needed)


def is_running(state: RelayState, task: Task) -> bool:
    is_known = not state.offline_reason and not is_stopped(state, task)
    return is_known and task.state is TaskState.WORKING


def approval_of(state: RelayState, task: Task) -> Approval | None:
    record = task.current
    asked = (x for x in state.pending_approvals() if x.agent == record.agent)
    here = (x for x in asked if x.channel == task.channel)
    return next((x for x in here if record.thread_root in (None, x.thread_root)), None)


def discussion_of(state: RelayState, task: Task) -> Discussion:
    remarks = state.tasks.remarks.of(task.latest)
    return task_reviews.discussion_among(state.people, task.records, remarks)


def things_to_fix(state: RelayState, task: Task) -> list[str]:
    """Each is a phrase that its agent can be asked."""
    discussion, pull = discussion_of(state, task), task.pull_request
    waiting = task_reviews.waiting_for_agent(state.people, discussion)
    things = {
        "fix the failing checks": task.checks and task.checks.failed,
        "resolve the conflicts": task.changes.conflicts or needs_its_branch(task),
        "address the review": waiting or discussion.objectors,
        "address the pull request's feedback": pull and pull.has_feedback,
    }
    return [words for words, applies in things.items() if applies]


def needs_its_branch(task: Task) -> bool:
    """Whether it conflicts with its branch, and an update would bring that branch in."""
    return bool((conflict := task.branch_conflict) and conflict.is_checked_out)


def _start_of(conversation: Conversation, task: Task) -> Order:
    return conversation.order_of(task.id) or (task.first.created_at, 0, "")
