"""Report someone to the workspace's admins, and be one of them."""

import asyncio
from functools import partial
from pathlib import Path

from buzz_core.client.api.moderation import ModerationApi, NotAModerator
from buzz_core.errors import InvalidInput, UnknownKind, Unsupported
from buzz_core.protocol import workspace_icon
from buzz_core.protocol.people.members import ADMIN_ROLES
from buzz_tui import paths
from buzz_tui.commands import Room, people
from buzz_tui.screens.common.picker import FilePicker, Picker, PickerItem
from buzz_tui.screens.moderation.overview import ModerationScreen
from buzz_tui.settings import key_of


def report(room: Room, who: str) -> None:
    if who:
        people.report(room, room.state.people.find(who))
    else:
        others = (x for x in room.state.people.all_profiles() if x.key != room.workspace.me)
        title = f"Report whom? For a message, select it and press {key_of('flag')}"
        people.choose(room, title, others, partial(people.report, room))


async def moderation(room: Room, _: str) -> str | None:
    try:
        cases = await ModerationApi(room.workspace.client.http).open_cases()
    except NotAModerator:
        return (
            "Moderation is for the workspace's owner and admins. To tell them of a message, "
            f"select it and press {key_of('flag')}. For a person, use /report."
        )
    room.app.push_screen(ModerationScreen(room.workspace, cases, room.panes.go_to, room.notifier))
    return None


async def icon(room: Room, source: str) -> str | None:
    roles = await people.workspace_roles(room)
    if roles and roles.get(room.workspace.me) not in ADMIN_ROLES:
        raise InvalidInput("Only the workspace's owner and admins can change its icon.")
    if source:
        return await _set_icon(room, source if "://" in source else paths.parse(source))
    choose = partial(room.notifier.in_background(_set_icon), room)
    files = partial(FilePicker, "Choose a picture", choose)
    items = [
        PickerItem("Choose a picture…", lambda: room.app.push_screen(files())),
        PickerItem("Clear it", partial(choose, "")),
    ]
    room.app.push_screen(Picker("The workspace's icon, in Block's apps", items, filters=False))
    return None


async def _set_icon(room: Room, source: Path | str) -> str:
    from buzz_tui.screens.moderation.icon import data_url  # Late: it loads Pillow.

    url = await asyncio.to_thread(data_url, source) if isinstance(source, Path) else source
    try:
        await room.workspace.client.http.publish(workspace_icon.set_to(url))
    except UnknownKind:
        raise Unsupported("This relay keeps no icon. Ask its owner to update it.") from None
    return "Set the icon. Block's apps show it." if url else "Cleared the icon."
