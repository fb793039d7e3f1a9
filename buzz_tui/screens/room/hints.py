"""The keys worth showing for whatever has the focus, the most useful first."""

from textual.widget import Widget

from buzz_core.client.state import task_progress
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Post, StepLine
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.state.tasks import Task
from buzz_tui import settings
from buzz_tui.current_huddle import CurrentHuddle
from buzz_tui.settings import hint
from buzz_tui.widgets.common.bars import Hint
from buzz_tui.widgets.room.approval_card import ApprovalCard
from buzz_tui.widgets.room.pane import Pane
from buzz_tui.widgets.room.sidebar import Sidebar
from buzz_tui.widgets.text import code_links
from buzz_tui.widgets.timeline.steps import StepExpansion, can_open
from buzz_tui.widgets.timeline.view import Timeline

_LABELS = {"diff": "review", "undo": "undo turn", "open": "editor", "readers": "share"}
_WHILE_WRITING = 3


def key_hints(
    state: RelayState, focused: Widget | None, pane: Pane, huddle: CurrentHuddle
) -> list[Hint]:
    task = pane.shown_task
    if isinstance(focused, ApprovalCard):
        hints = [("space", "read on"), ("↑↓", "scroll")] if focused.max_scroll_y else []
        hints.append(("esc", "later"))  # The card has the keys that answer it.
    elif isinstance(focused, Timeline):
        return [*_timeline_hints(state, focused, pane), ("esc", "write"), ("?", "all keys")]
    elif isinstance(focused, Sidebar):
        hints = [("↑↓", "move"), ("enter", "open"), ("esc", "write")]
    elif pane.place and (call := huddle.call_in(pane.place.conversation.id)):
        hints = [hint("huddle", "back"), *[hint("mic")] * call.has_microphone]
        hints += [hint("thread")] if call.roster.agents else []
        hints += [("/call", "an agent"), ("/hangup", ""), ("/captions", ""), ("/devices", "")]
    elif task:
        names = [x for x in _task_actions(state, task) if x != "readers"][:_WHILE_WRITING]
        hints = [hint(x) if x == "cancel" else (f"/{x}", "") for x in names]
        hints += [("↑", "steps"), hint("tasks"), hint("jump")]
    else:
        hints = [*map(hint, ("jump", "agents", "studio", "code", "tasks", "commands", "thread"))]
        hints += [hint("search"), hint("canvas"), hint("newline", "new line"), hint("editor")]
        hints = (
            [hint("huddle"), ("/hangup", ""), *hints] if huddle.call else [*hints, hint("huddle")]
        )
    return [*hints, hint("help"), hint("quit")]


def task_hints(state: RelayState, task: Task) -> list[Hint]:
    return [hint(name, _LABELS.get(name, "")) for name in _task_actions(state, task)]


def _task_actions(state: RelayState, task: Task) -> list[str]:
    changes, is_mine = task.changes, task.is_open and task.owner == state.me
    can_steer = is_mine and not task_progress.is_stopped(state, task)
    is_under_way = task.state in task_progress.UNDER_WAY
    applies = {
        "compare": task.is_open and task_progress.rivals_of(state, task),
        "diff": changes.file_count and (task.is_open or changes.diff),
        "cancel": can_steer and is_under_way,
        "fix": is_mine and not is_under_way and task_progress.things_to_fix(state, task),
        "land": can_steer and changes.file_count and not is_under_way,
        "checks": task.is_open and task.checks,
        "revert": task.owner == state.me and not task.is_open and _can_be_reverted(task),
        "forward": can_steer and any(set(x.ports) - set(x.forwarded) for x in task.records),
        "readers": can_steer,
        "undo": can_steer and changes.undo and not is_under_way,
        "redo": can_steer and changes.redo and not is_under_way,
        "discard": can_steer and not is_under_way,
        "shell": is_mine,
        "open": is_mine,
    }
    return [name for name, does in applies.items() if does]


def _can_be_reverted(task: Task) -> bool:
    return bool(task.landing and not (task.landing.remote or task.landing.reverted_by))


def _timeline_hints(state: RelayState, timeline: Timeline, pane: Pane) -> list[Hint]:
    chosen, task = timeline.cursor, pane.shown_task
    on_task = task_hints(state, task) if task and timeline.task_keys else []
    if isinstance(chosen, StepLine):
        opening = timeline.opening_of(chosen)
        toggle = ("enter", "open" if opening is StepExpansion.CLOSED else "close")
        hints = [toggle] if can_open(chosen) else []
        return [
            *hints,
            *([hint("whole")] if opening is StepExpansion.END else []),
            *on_task,
            hint("copy"),
        ]
    if chosen is None or pane.place is None:
        return on_task
    hints = _message_hints(chosen, pane.place.conversation, state.me)
    if not timeline.task_keys:
        return hints
    taken = set(map(settings.key_of, timeline.task_keys))
    hints = [("del", x[1]) if x == hint("delete") else x for x in hints]
    return [
        *on_task,
        *(x for x in hints if x[0] not in taken and x[1] in ("delete", "edit", "copy")),
    ]


def _message_hints(post: Post, conversation: Conversation, me: str) -> list[Hint]:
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
    if message.author != me:
        last.insert(1, hint("flag", "report"))
    if links := code_links.of_message(conversation, message):
        opening = hint("links", f"open {code_links.noun(links[0])}")
        return [opening, *map(hint, names), hint("copy"), *last]
    return [*map(hint, names), hint("copy"), hint("links"), *last]
