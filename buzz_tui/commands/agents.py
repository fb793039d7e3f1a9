"""My agents."""

from functools import partial

from buzz_agents.hosting.agents import Agent
from buzz_core.errors import NotFound
from buzz_core.protocol import profiles
from buzz_tui.screens.agent_form import AgentForm
from buzz_tui.screens.picker import Item, Picker
from buzz_tui.screens.room.view import RoomView
from buzz_tui.settings import key_of


def agent(room: RoomView, name: str) -> None:
    def created(new: Agent | None) -> None:
        if new:
            room.attempt(start(room, new.name))

    room.app.push_screen(AgentForm(room.context.agents, room.here, name), created)


def review(room: RoomView, _: str) -> str | None:
    if not room.front.card.display:
        return "No agent is waiting for your approval."
    room.set_focus(room.front.card)
    return None


async def start(room: RoomView, name: str) -> str | None:
    if chosen := _named(room, "start", name):
        await room.context.agents.start(chosen)
        return f"{chosen.name} is ready. Mention it with @{chosen.name}."
    return None


async def stop(room: RoomView, name: str) -> str | None:
    if chosen := _named(room, "stop", name):
        await room.context.agents.stop(chosen)
        return f"{chosen.name} is stopped. /start {chosen.name} brings it back."
    return None


def _named(room: RoomView, command: str, name: str) -> Agent | None:
    """With no name, ask which agent, and then do the command again."""
    mine = room.context.agents.all()
    if mine and not name:

        def again(name: str) -> None:
            room.attempt(room.perform(command, name))

        items = [Item(each.name, partial(again, each.name)) for each in mine]
        room.app.push_screen(Picker(f"{command.title()} which agent?", items))
        return None
    for each in mine:
        if each.name.casefold() == profiles.clean_name(name).casefold():
            return each
    yours = ", ".join(each.name for each in mine) or f"none yet; {key_of('agent')} creates one"
    raise NotFound(f"No agent of that name runs from this machine. Yours: {yours}.")
