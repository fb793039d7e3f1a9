"""List my tasks, and begin another in a direct message."""

from buzz_core.client.state.tasks import Task
from buzz_core.errors import InvalidInput, Unreachable
from buzz_core.protocol.agents.directory import CommandVerb
from buzz_tui.commands import Room
from buzz_tui.commands.task import TaskActions
from buzz_tui.screens.tasks.overview import TasksScreen
from buzz_tui.settings import key_of
from buzz_tui.widgets.room.pane import Place


def tasks(room: Room, _: str) -> None:
    def act(task: Task, name: str) -> None:
        TaskActions(room, task).start(name)

    room.app.push_screen(TasksScreen(room.workspace, room.panes.go_to_task, act))


async def new(room: Room, argument: str) -> str:
    here = room.panes.current
    if not here.is_direct:
        raise InvalidInput("In a channel each thread is a task. Mention an agent to begin one.")
    if argument:
        raise InvalidInput("Send /new alone, and then say what to do.")
    if not (agents := Place(here).own_agents(room.state)):
        raise InvalidInput("No agent of yours is here. Only its owner can give it a fresh start.")
    if room.state.offline_reason:
        raise Unreachable("You are offline. Try it again later.")
    last = room.panes.channel.shown_task
    for agent in agents:
        await room.workspace.command(here.id, agent.key, CommandVerb.ROTATE)
    if all(x.key in room.workspace.agent_activity.sessions.under_buzz for x in agents):
        return "Your next message begins a fresh session. Buzz's harness has no tasks."
    kept = (
        f" The last one is kept, and {key_of('tasks')} lists it." if last and last.is_open else ""
    )
    return f"Your next message begins a new task.{kept}"
