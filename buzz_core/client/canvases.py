"""List a canvas's revisions, and save it, merging with any newer revision."""

import asyncio
from dataclasses import dataclass

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.workspace import Workspace
from buzz_core.errors import Conflict
from buzz_core.merge import merge
from buzz_core.protocol.chat import canvas, messages
from buzz_core.protocol.chat.canvas import Canvas
from buzz_core.text import printable

MAX_REVISIONS = 200
_TRIES = 3


@dataclass(frozen=True)
class CanvasSaveResult:
    text: str
    base: str | None
    """The revision that `text` now follows."""
    merged_with: str | None = None
    """The name of whoever saved first."""
    conflicts: int = 0
    """If there are any, nothing was saved."""


async def revisions(workspace: Workspace, conversation: Conversation) -> list[Canvas]:
    """Return the newest revisions, newest first."""
    wanted = canvas.revisions(conversation.id, MAX_REVISIONS)
    found: dict[str, Canvas] = {}
    while len(found) < MAX_REVISIONS:  # A relay cuts an answer short if its events are large.
        if not (
            page := [x for x in await workspace.client.http.query(wanted) if x.id not in found]
        ):
            break
        found |= {event.id: Canvas.parse(event) for event in page}
        wanted = wanted.older_than(page[-1])
    return [*found.values()][:MAX_REVISIONS]


async def save(
    workspace: Workspace, conversation: Conversation, text: str, base: str | None
) -> CanvasSaveResult:
    draft = CanvasSaveResult(text, base)
    for _ in range(_TRIES):
        try:
            await workspace.save_canvas(conversation, draft.text, draft.base)
        except Conflict:
            draft = await _merge_with_newest(workspace, conversation, draft)
            if not draft.conflicts:
                continue
        return draft
    raise Conflict("Others keep saving this canvas. Your draft is kept; save it again.")


async def _merge_with_newest(
    workspace: Workspace, conversation: Conversation, draft: CanvasSaveResult
) -> CanvasSaveResult:
    head = await workspace.client.queries.canvas(conversation.id)
    if head is None:
        return CanvasSaveResult(draft.text, None)
    bases = await workspace.client.http.query(messages.by_id(draft.base)) if draft.base else []
    name = workspace.state.people[head.author].name
    was = printable(bases[0].content) if bases else ""
    merged = await asyncio.to_thread(merge, was, draft.text, printable(head.text), name)
    return CanvasSaveResult(merged.text, head.revision, name, merged.conflicts)
