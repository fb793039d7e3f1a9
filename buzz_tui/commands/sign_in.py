"""Sign in to the runtime of one of my agents, in the terminal."""

from functools import partial

from buzz_agents.hosting import launcher, sign_in
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_core.client.state.entries import Post
from buzz_core.client.state.progress import ProgressState
from buzz_core.errors import BuzzError, NotFound
from buzz_core.text import one_line
from buzz_tui import terminal
from buzz_tui.commands import Room
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.common.viewer import Viewer
from buzz_tui.settings import key_of
from buzz_tui.widgets.text.markdown import code_lines


async def login(room: Room, name: str) -> str | None:
    agents = [room.context.agents.named(name)] if name else _agents_in_view(room)
    if len(agents) == 1:
        return await _choose_method(room, agents[0])
    choose = room.notifier.in_background(_choose_method)
    items = [PickerItem(each.name, partial(choose, room, each)) for each in agents]
    room.app.push_screen(Picker("Sign in for which agent?", items))
    return None


def _agents_in_view(room: Room) -> list[AgentConfig]:
    """Return mine that failed here, or else those in this thread, in this channel, or anywhere."""
    panes, people = room.panes, room.state.people
    here, root = panes.conversation, panes.active_thread
    entries = here.thread(root) if here and root else ()
    messages = [each.message for each in entries if isinstance(each, Post)]
    for keys in (
        {x.agent for _, x in panes.agent_progress() if x.state is ProgressState.FAILED},
        {key for message in messages for key in (message.author, *message.mentions)},
        set(here.members if here else ()),
    ):
        if found := [agent for agent in room.context.agents.all() if agent.key in keys]:
            return found
        if mine := [people[key].name for key in keys if people[key].owner == room.workspace.me]:
            raise NotFound(f"{mine[0]} is kept on another machine. Use /login there.")
    if found := room.context.agents.all():
        return found
    raise NotFound("No agent runs from this machine. Only an agent's owner can sign it in.")


async def _choose_method(room: Room, agent: AgentConfig) -> str | None:
    if agent.place:
        folder = room.context.agents.folder_of(agent.key)
        where, line = sign_in.remote_steps(agent, agent.place, folder)
        text = f"{one_line(where, 400)}\n\n{one_line(line, 4000)}"
        room.app.push_screen(Viewer("Sign in", agent.name, partial(code_lines, text, ""), line))
        return None
    room.notifier.show(f"Asking {agent.name}'s runtime how to sign in…")
    methods = await sign_in.methods(agent)
    if not methods:
        return f"{agent.name}'s runtime offers no way to sign in. Set its API key instead."
    follow = partial(room.notifier.in_background(_follow), room, agent)
    items = [
        PickerItem(one_line(x.name), partial(follow, x.id), one_line(x.description or ""))
        for x in methods
    ]
    room.app.clear_notifications()
    room.app.push_screen(Picker(f"Sign in for {agent.name}", items, filters=False))
    return None


async def _follow(room: Room, agent: AgentConfig, method_id: str) -> str:
    command = terminal.pausing_on_failure(sign_in.command(agent, method_id))
    if await terminal.run_in_terminal(room.app, command, launcher.inherited_variables()):
        raise BuzzError(f"{agent.name} was not signed in. /login tries again.")
    sign_in.note_success(room.context.agents.folder_of(agent.key))
    return f"{agent.name} uses this sign-in from its next turn. {key_of('review')} asks again."
