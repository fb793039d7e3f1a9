"""Workflows."""

from buzz_tui.screens.room.view import RoomView
from buzz_tui.screens.workflows.overview import WorkflowList


def workflows(room: RoomView, _: str) -> None:
    room.app.push_screen(WorkflowList(room, room.here))
