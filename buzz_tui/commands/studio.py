"""The agent studio."""

from pathlib import Path

from buzz_agents.hosting.agents import check_folder
from buzz_core.personas.project.loader import root_for
from buzz_tui import paths
from buzz_tui.screens.room.parts import Room
from buzz_tui.screens.studio.designer import talk_to_designer
from buzz_tui.screens.studio.overview import StudioScreen


def studio(room: Room, folder: str) -> None:
    check_folder(root := paths.parse(folder).absolute() if folder else root_for(Path.cwd()))
    room.app.push_screen(StudioScreen(room.studio_context(), root))


def design(room: Room, _: str) -> None:
    talk_to_designer(room.studio_context(), root_for(Path.cwd()))
