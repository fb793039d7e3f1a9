"""Settings, the command palette, help and quitting."""

from functools import partial

from buzz_tui import actions
from buzz_tui.commands import Room, run
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.window import help as sections
from buzz_tui.screens.window.settings import SettingsScreen
from buzz_tui.settings import current
from buzz_tui.widgets.room.approval_card import ApprovalCard
from buzz_tui.widgets.room.sidebar import Sidebar
from buzz_tui.widgets.timeline.view import Timeline

_HELP: dict[type, str] = {
    Timeline: sections.ON_MESSAGE,
    Sidebar: sections.MOVING,
    ApprovalCard: sections.APPROVAL,
}


def settings(room: Room, _: str) -> None:
    screen = SettingsScreen(room.context.settings, room.apply_settings)
    room.app.push_screen(screen, lambda _: room.panes.restyle())


def commands(room: Room, _: str) -> None:
    perform = partial(room.notifier.in_background(run), room)
    timeline = room.app.focused if isinstance(room.app.focused, Timeline) else None
    items = []
    if timeline and (post := timeline.selected):
        for each in actions.ON_MESSAGE:
            choose = partial(timeline.post_message, Timeline.Chosen(timeline, post, each.name))
            key = current().key_of(each.name)
            is_taken = key in map(current().key_of, timeline.task_keys)
            items.append(PickerItem(each.summary, choose, "" if is_taken else key, each.name))
    for each in actions.ACTIONS:
        has_key = each in actions.ANYWHERE or (timeline and timeline.task_keys)
        note = f"{current().key_of(each.name) if has_key else '':<7} /{each.name}"
        items.append(PickerItem(each.summary, partial(perform, each.name), note, each.name))
    room.app.push_screen(Picker("Commands", items))


def help(room: Room, _: str) -> None:
    first = _HELP.get(type(room.app.focused), sections.WRITING)
    if first == sections.ON_MESSAGE and room.panes.active.shown_task:
        first = sections.IN_A_TASK
    room.app.push_screen(sections.HelpScreen(first, room.workspace.identity.keys.npub))


def quit(room: Room, _: str) -> None:
    room.leave(None)
