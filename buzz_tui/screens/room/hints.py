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
    special = [
        *(("upvote", "downvote") if post.message.takes_votes else ()),
        *(("save",) if post.message.files else ()),
    ]
    special += ("cancel",) if post.open_jobs else ()
    special += ("edit", "delete") if post.message.author == me else ()
    linked = code_links.of_message(conversation, post.message)[:1]
    opening = [hint("links", f"open {code_links.noun(link)}") for link in linked]
    usual = ("copy", *["links"] * (not linked), "author", "trail", "inspect")
    return [*opening, *map(hint, ("reply", "react", *special, *usual))]
