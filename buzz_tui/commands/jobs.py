"""List or cancel the jobs in the open or selected thread, or else in the whole channel."""

from functools import partial

from rich.text import Text

from buzz_core.client.state import task_progress
from buzz_core.client.state.progress import ProgressState
from buzz_core.client.state.tasks import Task
from buzz_core.protocol.agents.directory import CommandVerb
from buzz_core.protocol.agents.jobs import Job
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import counted, one_line, printable
from buzz_tui import clock
from buzz_tui.commands import Room
from buzz_tui.commands.task import TaskActions
from buzz_tui.screens.common.form import Confirm
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.common.viewer import Viewer
from buzz_tui.widgets.room.job_tree import JobTreeRenderer, flatten
from buzz_tui.widgets.text import origins, task_words

_LABEL_CHARACTERS = 40
_CANCELLABLE = (
    *(ProgressState.WORKING, ProgressState.ASKING),
    *(ProgressState.QUEUED, ProgressState.DELAYED, ProgressState.PAUSED),
)


def jobs(room: Room, _: str) -> str | None:
    where, roots = _in_view(room)
    if not roots:
        return f"There are no jobs in {where}."

    def lines(width: int) -> list[Text]:
        return JobTreeRenderer(room.state, roots, width).in_full()

    text = printable("\n".join(line.plain.rstrip() for line in lines(100)))
    detail = f"in {where}, as of {clock.time_label(int(clock.now()))}"
    room.app.push_screen(Viewer("Jobs", detail, lines, text))
    return None


def cancel(room: Room, _: str) -> str | None:
    where, roots = _in_view(room)
    still_open = [each for each in flatten(roots) if each.job.ending is None]
    items = [
        PickerItem(
            _label(room, each.job, "  " * len(each.above)),
            partial(_confirm, room, each.job),
            f"{each.job.state}  {clock.duration_label(each.job.seconds(clock.now()))}",
        )
        for each in still_open
    ]
    people = room.state.people
    on_a_job = {each.job.details.assignee for each in still_open}
    tasks = _tasks_in_view(room)
    items += [
        PickerItem(
            one_line(task_words.title_of(room.state, task), _LABEL_CHARACTERS),
            partial(TaskActions(room, task).start, "cancel"),
            f"{people[task.current.agent].name} · {task.state}",
        )
        for task in tasks
    ]
    listed = {*on_a_job, *(task.current.agent for task in tasks)}
    turns = {people[x]: root for x, root in _turns_in_view(room).items() if x not in listed}
    items += [
        PickerItem(f"{agent.name}'s turn", partial(_confirm_turn, room, agent, root), "working")
        for agent, root in turns.items()
        if agent.owner == room.workspace.me
    ]
    if len(items) == 1:
        items[0].pick()
    elif items:
        room.app.push_screen(Picker("Cancel which?", items))
    elif agent := next(iter(turns), None):
        return f"Only {people[agent.owner or ''].name} can cancel {agent.name}'s turn."
    else:
        return f"There is nothing to cancel in {where}."
    return None


def _in_view(room: Room) -> tuple[str, list[Job]]:
    trees = room.panes.current.jobs
    if root := room.panes.active_thread:
        return "this thread", trees.roots(root)
    roots = (job for thread in trees.threads() for job in trees.roots(thread))
    return "this channel", sorted(roots, key=lambda job: job.request.created_at)


def _tasks_in_view(room: Room) -> list[Task]:
    """Return my tasks that are under way. One whose thread has open jobs is cancelled by those."""
    here, root = room.panes.current, room.panes.active_thread
    mine = (x for x in room.state.tasks.all() if x.owner == room.workspace.me)
    busy = (x for x in mine if x.channel == here.id and x.state in task_progress.UNDER_WAY)
    in_view = (x for x in busy if here.is_direct or root in (None, x.latest.thread_root))
    return [x for x in in_view if not here.jobs.open_in(x.latest.thread_root or "")]


def _turns_in_view(room: Room) -> dict[str, str | None]:
    """Return the agents that owe an answer, each with its thread. A selection picks one."""
    people, panes = room.state.people, room.panes
    # From the channel, only its typing shows that an agent is at work on a reply.
    typing = {} if panes.thread.place else panes.current.typing()
    turns = [(key, root) for key, root in typing.items() if people[key].owner]
    turns += [
        (progress.agent, post.message.root)
        for post, progress in panes.agent_progress()
        if progress.state in _CANCELLABLE
    ]
    if panes.selected:
        return {key: root for key, root in turns if root == panes.active_thread}
    return dict(turns)


def _label(room: Room, job: Job, indent: str = "", limit: int = _LABEL_CHARACTERS) -> str:
    name = room.state.people[job.details.assignee].name if job.details.assignee else "nobody"
    return indent + one_line(f"{name}: {job.details.task}", limit - len(indent))


def _confirm(room: Room, job: Job) -> None:
    words = _label(room, job, limit=200)
    if below := sum(each.job.ending is None for each in flatten(job.children)):
        words += f"\n\nThis also cancels {counted(below, 'open job')} under it."
    act = partial(room.workspace.cancel_job, room.panes.current, job)
    question = "Cancel this job?"
    room.app.push_screen(Confirm(question, words, "Cancel job", act, cancel_label="keep it"))


def _confirm_turn(room: Room, agent: Profile, root: str | None) -> None:
    channel = room.panes.current.id
    where = origins.place(room.state, channel, root)
    keeps_queue = agent.key in room.workspace.agent_activity.sessions.under_buzz
    queued = "stays" if keeps_queue else "is dropped too"
    words = f"In {where}.\nWhat it has queued here {queued}. Nothing is undone."
    act = partial(room.workspace.command, channel, agent.key, CommandVerb.CANCEL, root)
    question = f"Cancel {agent.name}'s turn?"
    room.app.push_screen(Confirm(question, words, "Cancel turn", act, cancel_label="keep it"))
