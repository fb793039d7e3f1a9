"""The keys worth showing for whatever has the focus, the most useful first."""

from textual.widget import Widget

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Post
from buzz_tui.settings import hint
from buzz_tui.widgets.common.bars import Hint
from buzz_tui.widgets.room.approval_card import ApprovalCard
from buzz_tui.widgets.room.sidebar import Sidebar
from buzz_tui.widgets.text import code_links
from buzz_tui.widgets.timeline.view import Timeline


def hints_for(focused: Widget | None, conversation: Conversation | None, me: str) -> list[Hint]:
    if isinstance(focused, ApprovalCard):
        hints = [("y", "allow")] if focused.can_agree else []
        reading = ("↑↓", "scroll") if focused.is_seen else ("space", "read on")
        hints += [("n", "deny"), reading, ("esc", "later")]
    elif isinstance(focused, Timeline):
        return [
            *_on_message(focused.selected, conversation, me),
            ("esc", "write"),
            ("?", "all keys"),
        ]
    elif isinstance(focused, Sidebar):
        hints = [("↑↓", "move"), ("enter", "open"), ("esc", "write")]
    else:
        hints = [*map(hint, ("jump", "thread", "commands", "search", "canvas"))]
        hints += [hint("newline", "new line"), *map(hint, ("agents", "studio", "code", "editor"))]
    return [*hints, hint("help"), hint("quit")]


def _on_message(post: Post | None, conversation: Conversation | None, me: str) -> list[Hint]:
    if post is None or conversation is None:
        return []
    if post.outbox_entry:
        return [hint("edit"), hint("delete", "discard"), hint("copy")]
    message = post.message
    names = ["reply", "react"]
    if message.takes_votes:
        names += ["upvote", "downvote"]
    if message.files:
        names.append("save")
    if post.open_jobs:
        names.append("cancel")
    if message.author == me:
        names += ["edit", "delete"]
    last = [hint("author"), hint("trail"), hint("inspect")]
    if links := code_links.of_message(conversation, message):
        opening = hint("links", f"open {code_links.noun(links[0])}")
        return [opening, *map(hint, names), hint("copy"), *last]
    return [*map(hint, names), hint("copy"), hint("links"), *last]
