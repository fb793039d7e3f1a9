"""Drafts whose channel or thread has gone. They join the refused messages under /unsent."""

from collections.abc import Collection

from buzz_tui.context import Context
from buzz_tui.storage.window_state import Draft


def rescue_drafts(context: Context, still_open: Collection[str]) -> None:
    workspace, memory = context.workspace, context.memory
    for place in memory.places_with_drafts():
        channel, _, root = place.partition("/")
        conversation = workspace.state.conversations.get(channel)
        is_gone = (
            conversation.was_deleted(root) if conversation else channel in workspace.state.lost
        )
        if is_gone and place not in still_open:
            draft = memory.draft(place)
            text, files = memory.with_links(draft.text), tuple(draft.files.values())
            workspace.set_aside(channel, root or None, text, files)
            memory.keep_draft(place, Draft())
