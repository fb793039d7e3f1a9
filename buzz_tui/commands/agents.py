"""Create, start and stop my agents, and unblock a message that one has not answered."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from buzz_agents.hosting.agent_config import AgentConfig
from buzz_core.client.state.entries import Post
from buzz_core.client.state.progress import AgentProgress, ProgressState
from buzz_core.protocol.agents.directory import CommandVerb
from buzz_core.protocol.people.members import Role
from buzz_tui import commands
from buzz_tui.commands import Room, people
from buzz_tui.screens.agents.actions import start_agent
from buzz_tui.screens.agents.forms import AgentForm
from buzz_tui.screens.agents.overview import AgentsScreen
from buzz_tui.screens.agents.permits import RuleList
from buzz_tui.screens.agents.rules import LimitsForm
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.settings import key_of
from buzz_tui.widgets.timeline.progress import remedy_for


def agents(room: Room, key: str) -> None:
    def export(agent: AgentConfig) -> None:
        # Late: the formats are slow to load, and few who open this screen need them.
        from buzz_agents.hosting.from_persona import bundle_of
        from buzz_tui.screens.studio.import_export import ExportForm

        load = partial(bundle_of, room.context.agents, agent)
        room.app.push_screen(ExportForm(agent.name, load, Path.cwd(), has_memory=True))

    room.app.push_screen(AgentsScreen(room.context, room.notifier, export, key))


def agent(room: Room, name: str) -> None:
    def created(new: AgentConfig | None) -> None:
        if new:
            room.notifier.run(start(room, new.name))

    room.app.push_screen(AgentForm(room.context, room.panes.current, name), created)


def review(room: Room, _: str) -> str | None:
    """Act on the selected message, or else the card, or a blocked message."""
    state, panes = room.state, room.panes
    blocked = next((each for each in panes.agent_progress() if remedy_for(state, each[1])), None)
    if blocked and blocked[0] == panes.selected:
        _resolve(room, *blocked)
    elif request := panes.active.card.request:
        panes.approval_flow.begin(request)
    elif blocked:
        _resolve(room, *blocked)
    elif state.pending_approvals() or state.workflow_approvals.waiting() or state.pending_drafts():
        return f"Nothing waits for you here. {key_of('inbox')} shows what waits elsewhere."
    else:
        return "Nothing is waiting for you."
    return None


def _resolve(room: Room, post: Post, progress: AgentProgress) -> None:
    if progress.state is not ProgressState.ASKING:
        room.notifier.run(_unblock(room, post, progress))
        return
    for approval in room.state.pending_approvals():
        if (approval.agent, approval.thread_root) == (progress.agent, post.message.root):
            room.panes.approval_flow.begin(approval)
            return


def rules(room: Room, name: str) -> None:
    key = room.state.people.find_agent_of(room.state.me, name) if name else None
    room.workspace.agent_activity.sessions.under_buzz.refuse(key or "", "has no rules")
    room.app.push_screen(RuleList(room.context, key))


async def start(room: Room, name: str) -> str | None:
    if chosen := _agent_or_ask(room, "start", name):
        return await start_agent(room.context.agents, room.notifier, chosen)
    return None


async def stop(room: Room, name: str) -> str | None:
    if chosen := _agent_or_ask(room, "stop", name):
        await room.context.agents.stop(chosen)
        return f"{chosen.name} is stopped. /start {chosen.name} brings it back."
    return None


async def _unblock(room: Room, post: Post, progress: AgentProgress) -> str | None:
    workspace, here = room.workspace, room.panes.current
    agent = workspace.state.people[progress.agent]
    message = post.message
    hosted = room.context.agents.get(agent.key)

    def ask_again() -> None:
        root = None if here.is_direct and not message.thread else message.root
        workspace.post(here, message.text, root, [agent.key], message.files)

    if progress.state is ProgressState.NOT_A_MEMBER:
        await workspace.client.add_member(here, agent.key, Role.BOT)
    elif progress.state is ProgressState.FAILED:
        ask_again()
    elif progress.state in (ProgressState.PAUSED, ProgressState.DELAYED):
        await workspace.command(here.id, agent.key, CommandVerb.RESUME, message.root)
    elif agent.owner != workspace.me:
        verb = "let me talk to" if progress.state is ProgressState.NOT_ALLOWED else "start"
        await people.dm(room, agent.owner or "")
        room.panes.active.add_to_draft(None, f"Could you {verb} {agent.name}?", last=True)
    elif hosted is None:
        remedy = "Raise its budget" if progress.state is ProgressState.OVER_BUDGET else "Start it"
        return f"{agent.name} is kept on another machine. {remedy} there."
    elif progress.state is ProgressState.OVER_BUDGET:
        _raise_budget(room, hosted, ask_again)
    else:
        await start_agent(room.context.agents, room.notifier, hosted)
    return None


def _raise_budget(room: Room, agent: AgentConfig, ask_again: Callable[[], None]) -> None:
    def closed(is_saved: bool | None) -> None:
        if is_saved and agent.place:
            room.notifier.show(f"That applies after /stop {agent.name} and /start {agent.name}.")
        elif is_saved:
            ask_again()

    room.app.push_screen(LimitsForm(room.context.agents, agent), closed)


def _agent_or_ask(room: Room, command: str, name: str) -> AgentConfig | None:
    """With no name, ask which agent, and then do the command again."""
    if name:
        return room.context.agents.named(name)
    again = partial(room.notifier.in_background(commands.run), room, command)
    items = [PickerItem(each.name, partial(again, each.name)) for each in room.context.agents.all()]
    empty = "Nothing matches." if items else "No agent runs from this machine."
    room.app.push_screen(Picker(f"{command.title()} which agent?", items, empty=empty))
    return None
