"""Steer my agent's session in this thread or channel, and run its runtime's own commands."""

from collections.abc import Awaitable, Callable
from functools import partial

from buzz_agents.config.runtimes import RUNTIMES
from buzz_core.errors import BuzzError, InvalidInput, NotFound, Unsupported
from buzz_core.protocol.agents.sessions import OptionKind, SessionOption, SessionState
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import one_line
from buzz_tui.commands import Room
from buzz_tui.commands.sending import MessageSender
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.settings import key_of
from buzz_tui.widgets.room.pane import Pane, Place

_ASKING_MODES = {each.asking_mode for each in RUNTIMES}
_NOT_LISTED = "lists its models only as a session starts. Name one, as in /model NAME"


async def model(room: Room, name: str) -> str | None:
    return await _with_agent(room, lambda session: session.switch(OptionKind.MODEL, name))


async def effort(room: Room, name: str) -> str | None:
    return await _with_agent(room, lambda session: session.switch(OptionKind.EFFORT, name))


async def mode(room: Room, name: str) -> str | None:
    return await _with_agent(room, lambda session: session.switch(OptionKind.MODE, name))


async def plan(room: Room, argument: str) -> str | None:
    if argument:
        raise InvalidInput("Send /plan alone, and then say what to plan.")
    return await _with_agent(room, _Session.toggle_planning)


async def run_in_runtime(room: Room, pane: Pane, place: Place, text: str) -> None:
    """Send a command that is not ours to the agent here that has it. A typo is not posted."""
    name = text[1:].split()[0]
    agents = place.listening_agents(room.state)
    for agent in agents:
        try:
            commands = (await _Session(room, agent, place).state()).commands
        except Unsupported:
            why = f"lists no commands. To send it /{name}, mention it first"
            raise room.workspace.agent_activity.sessions.under_buzz.cannot(agent.key, why) from None
        if any(each.name.split()[:1] == [name] for each in commands):
            is_pair = len(place.conversation.channel.participants) == 2
            addressed = text if is_pair else f"@{agent.given_name} {text}"
            MessageSender(room, pane, place, addressed, frozenset([agent.key])).send()
            return
    whose = " or ".join(each.name for each in agents)
    raise InvalidInput(
        f"There is no /{name}, here or in {whose}. To send it as text, put a space before it."
    )


async def _with_agent(
    room: Room, step: Callable[["_Session"], Awaitable[str | None]]
) -> str | None:
    here, state = room.panes.current, room.state
    agents = Place(here, room.panes.active_thread).listening_agents(state)
    agents = agents or Place(here).own_agents(state)
    if not agents:
        raise InvalidInput(f"No agent of yours is here. {key_of('agent')} creates one.")
    place = _place_in_use(room)
    first, *others = sessions = [_Session(room, each, place) for each in agents]
    if not others:
        return await step(first)
    start = room.notifier.in_background(step)
    items = [PickerItem(each.agent.name, partial(start, each)) for each in sessions]
    room.app.push_screen(Picker("Which agent?", items))
    return None


def _place_in_use(room: Room) -> Place:
    """Beside an open thread, the channel's composer still means the channel."""
    channel, thread = room.panes.channel, room.panes.thread.place
    is_in_channel = channel.screen.focused is channel.composer
    return thread if thread and not is_in_channel else Place(room.panes.current)


class _Session:
    def __init__(self, room: Room, agent: Profile, place: Place) -> None:
        self.agent = agent
        self._room = room
        self._sessions = room.workspace.agent_activity.sessions
        self._where = (agent.key, place.conversation.id, place.thread_root)
        self._waiting = f"Waiting for {agent.name}'s runtime to start…"

    async def state(self, *, is_quiet: bool = False) -> SessionState:
        room, name = self._room, self.agent.name
        if room.state.offline_reason:
            raise InvalidInput("You are offline. Try it again later.")
        if not room.state.people.is_present(self.agent.key):
            raise InvalidInput(f"{name} is offline. /start {name} starts it.")
        is_quiet = is_quiet or self.agent.key in self._sessions.under_buzz
        if is_announced := not (is_quiet or self._sessions.known(*self._where)):
            room.notifier.show(self._waiting)
        try:
            return await self._sessions.state(*self._where, may_start=True) or SessionState()
        finally:
            if is_announced:
                room.app.clear_notifications()

    async def switch(self, kind: OptionKind, name: str) -> str | None:
        if not name:
            await self._pick(kind)
            return None
        option = await self._fetch_option(kind, is_quiet=False)
        values = option.values if option else ()
        wanted = name.casefold()
        found = [x for x in values if wanted in (x.value.casefold(), x.name.casefold())][:1]
        found = found or [x for x in values if wanted in f"{x.value} {x.name}".casefold()]
        if len(found) > 1:
            await self._pick(kind, name)
            return None
        # A runtime may take a model that it does not list. If not, the refusal lists them.
        return await self._choose(kind, found[0].value if found else name)

    async def toggle_planning(self) -> str:
        state = await self.state()
        if not state.plan_mode:
            raise NotFound(f"{self.agent.name}'s runtime has no plan mode.")
        modes = self._option(state, OptionKind.MODE)
        others = [x.value for x in modes.values if x.value != state.plan_mode]
        if modes.current != state.plan_mode or not others:
            return await self._choose(OptionKind.MODE, state.plan_mode)
        return await self._choose(OptionKind.MODE, max(others, key=_ASKING_MODES.__contains__))

    async def _pick(self, kind: OptionKind, query: str = "") -> None:
        """The list opens at once, or it would take keys that were meant for the composer."""
        picker = Picker(f"{self.agent.name}'s {kind}", (), empty=self._waiting)
        picker.query_box.value = query
        await self._room.app.push_screen(picker)
        try:
            if (option := await self._fetch_option(kind, is_quiet=True)) is None:
                raise self._sessions.under_buzz.cannot(self.agent.key, _NOT_LISTED)
        except BuzzError:
            picker.leave()
            raise
        choose = self._room.notifier.in_background(self._choose)
        items = [
            PickerItem(
                f"{'●' if each.value == option.current else '○'} {one_line(each.name, 60)}",
                partial(choose, kind, each.value),
                one_line(each.note.removeprefix(f"{each.name} · ")),
                each.value,
            )
            for each in option.values
        ]
        picker.offer(items, next((x for x in items if x.keyword == option.current), None))

    async def _fetch_option(self, kind: OptionKind, *, is_quiet: bool) -> SessionOption | None:
        """`None` for models that Buzz's harness has not listed."""
        try:
            return self._option(await self.state(is_quiet=is_quiet), kind)
        except Unsupported:
            if kind is not OptionKind.MODEL:
                raise
            return self._sessions.under_buzz.models.get(self.agent.key)

    def _option(self, state: SessionState, kind: OptionKind) -> SessionOption:
        option = state.options.get(kind)
        if option is None or not option.values:
            with_model = " with this model" if kind is OptionKind.EFFORT else ""
            raise NotFound(f"{self.agent.name}'s runtime offers no choice of {kind}{with_model}.")
        return option

    async def _choose(self, kind: OptionKind, value: str) -> str:
        agent, channel, thread_root = self._where
        await self._sessions.choose(agent, channel, kind, value, thread_root)
        state, name = self._sessions.known(*self._where) or SessionState(), self.agent.name
        here = "in this thread" if self._where in self._sessions.thread_states else "here"
        if kind is OptionKind.MODE and value == state.plan_mode:
            return f"{name} is in plan mode {here}. /plan ends that."
        option = state.options.get(kind)
        chosen = one_line(option.current_name if option and option.current else value, 60)
        warning = " It may act without asking you." if state.asks is False else ""
        return f"{name}'s {kind} {here} is now {chosen}.{warning}"
