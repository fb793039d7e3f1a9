"""Workflows."""

from buzz_tui.commands import Room
from buzz_tui.screens.workflows.overview import WorkflowList


def workflows(room: Room, _: str) -> None:
    room.app.push_screen(WorkflowList(room.context, room.panes.go_to_review, room.panes.current))
