"""Create channels, and manage the open one."""

from functools import partial

from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import InvalidInput
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.chat.preferences import MUTES, STARS, FlagList
from buzz_core.protocol.relay_info import ERASURE
from buzz_core.text import one_line
from buzz_tui.commands import Room
from buzz_tui.screens.channels.canvas import CanvasScreen
from buzz_tui.screens.channels.forms import ChannelForm, ConfigureForm
from buzz_tui.screens.common.form import Confirm
from buzz_tui.screens.common.picker import Picker, PickerItem


def canvas(room: Room, _: str) -> None:
    room.app.push_screen(CanvasScreen(room.context, room.panes.current))


def channel(room: Room, name: str) -> None:
    form = ChannelForm(room.workspace, name)
    room.app.push_screen(form, lambda created: room.panes.open(created) if created else None)


def configure(room: Room, _: str) -> None:
    room.app.push_screen(ConfigureForm(room.workspace, _channel(room)))


async def topic(room: Room, text: str) -> None:
    if text and not room.state.is_member(room.panes.current):
        raise InvalidInput("Only its members can set the topic. /join it first.")
    if text:
        await room.workspace.client.update_channel(room.panes.current, ChannelChanges(topic=text))
    else:
        configure(room, "")


def mute(room: Room, _: str) -> str:
    title = room.state.title_of(room.panes.current)
    if _toggle(room, MUTES):
        return f"Muted {title}: no alerts, and only mentions are counted. /mute undoes it."
    return f"Unmuted {title}."


def star(room: Room, _: str) -> str:
    title = room.state.title_of(room.panes.current)
    return f"Starred {title}." if _toggle(room, STARS) else f"Unstarred {title}."


async def section(room: Room, name: str) -> str | None:
    here, preferences = _channel(room), room.workspace.preferences

    async def move(name: str) -> str:
        await preferences.move_to_section(here.id, name)
        now = preferences.sections.of_channel(here.id)
        where = f"in {one_line(now.name, 40)}" if now else "in no section"
        starred = " It is listed under Starred until you /star it again."
        return f"It is {where}.{starred * preferences.has(STARS, here.id)}"

    if name:
        return await move(name)
    choose, now = room.notifier.in_background(move), preferences.sections.of_channel(here.id)
    others = (each.name for each in preferences.sections.sections if each != now)
    items = [PickerItem(one_line(each, 40), partial(choose, each)) for each in others]
    ask = partial(room.prompt, "New section", "Name", "Move", move)
    items.append(PickerItem("A new section…", ask))
    items += [PickerItem("No section", partial(choose, ""))] if now else []
    room.app.push_screen(Picker(f"Move #{here.channel.label} to", items))
    return None


async def join(room: Room, _: str) -> str | None:
    if room.state.is_member(room.panes.current):
        return "You are in it already."
    await room.workspace.client.join(room.panes.current)
    return None


async def leave(room: Room, _: str) -> None:
    left = room.panes.current
    await room.workspace.client.leave(left)
    _open_another(room, left)


async def archive(room: Room, _: str) -> None:
    changes = ChannelChanges(archived=not room.panes.current.channel.archived)
    await room.workspace.client.update_channel(_channel(room), changes)


def destroy(room: Room, _: str) -> None:
    target = _channel(room)
    if not target.is_mine:
        raise InvalidInput("Only its owner can delete a channel. /leave takes you out of it.")

    async def delete() -> None:
        await room.workspace.client.delete_channel(target)
        _open_another(room, target)

    kept = (
        "The relay erases them after a week."
        if room.workspace.client.relay_info.supports(ERASURE)
        else "This relay may keep them on its disk."
    )
    warning = f"Its messages and canvas go for everyone, for good. {kept} /archive would keep them."
    name = target.channel.label
    room.app.push_screen(Confirm(f"Delete #{name}?", warning, "Delete", delete, name_to_type=name))


def _toggle(room: Room, which: FlagList) -> bool:
    preferences, id_ = room.workspace.preferences, room.panes.current.id
    preferences.change(which, id_, is_set=not preferences.has(which, id_))
    return preferences.has(which, id_)


def _channel(room: Room) -> Conversation:
    if room.panes.current.is_direct:
        raise InvalidInput(
            "That is for channels. A direct message can be starred, muted, or hidden by /leave."
        )
    return room.panes.current


def _open_another(room: Room, left: Conversation) -> None:
    if instead := next((each for each in room.state.joined() if each is not left), None):
        room.panes.open(instead)
