"""The agent studio."""

from functools import partial
from pathlib import Path

from buzz_agents.hosting.agents import check_folder
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import InvalidInput
from buzz_core.personas.project.loader import root_for
from buzz_tui import paths
from buzz_tui.commands import Room
from buzz_tui.screens.studio.context import StudioContext
from buzz_tui.screens.studio.designer import talk_to_designer
from buzz_tui.screens.studio.overview import StudioScreen
from buzz_tui.widgets.room.pane import Place


def studio(room: Room, folder: str) -> None:
    check_folder(root := paths.parse(folder).absolute() if folder else root_for(Path.cwd()))
    room.app.push_screen(StudioScreen(studio_context(room), root))


def design(room: Room, _: str) -> None:
    talk_to_designer(studio_context(room), root_for(Path.cwd()))


def studio_context(room: Room) -> StudioContext:
    return StudioContext(
        app=room.app,
        workspace=room.workspace,
        agents=room.context.agents,
        window_state=room.context.window_state,
        notifier=room.notifier,
        channel_id=room.panes.conversation.id if room.panes.conversation else None,
        open_dm=room.panes.open_dm,
        open_task=partial(_open_task, room),
    )


async def _open_task(room: Room, conversation: Conversation, text: str) -> None:
    panes = room.panes
    panes.close_overlays()
    panes.open(conversation)
    try:
        message = await room.workspace.send(conversation, text)
    except InvalidInput:  # It never reached the outbox, and must not be lost.
        panes.channel.add_to_draft(Place(conversation), text)
        raise
    if panes.is_at_rest_in(conversation.id) and not conversation.is_direct:
        panes.show_thread(message.id)
