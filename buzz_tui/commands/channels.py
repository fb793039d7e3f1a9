"""Create channels, and manage the open one."""

from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import InvalidInput
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.relay_info import ERASURE
from buzz_tui.commands import Room
from buzz_tui.screens.channels.canvas import CanvasScreen
from buzz_tui.screens.channels.forms import ChannelForm, ConfigureForm
from buzz_tui.screens.common.form import Confirm


def canvas(room: Room, _: str) -> None:
    room.app.push_screen(CanvasScreen(room.context, room.panes.current))


def channel(room: Room, name: str) -> None:
    form = ChannelForm(room.workspace, name)
    room.app.push_screen(form, lambda created: room.panes.open(created) if created else None)


def configure(room: Room, _: str) -> None:
    room.app.push_screen(ConfigureForm(room.workspace, _channel(room)))


async def topic(room: Room, text: str) -> None:
    if text:
        await room.workspace.client.update_channel(room.panes.current, ChannelChanges(topic=text))
    else:
        configure(room, "")


def mute(room: Room, _: str) -> str:
    window_state, here = room.context.window_state, room.panes.current
    window_state.set_muted(here.id, here.id not in window_state.muted)
    room.panes.redraw_soon()
    title = room.state.title_of(here)
    if here.id in window_state.muted:
        return f"Muted {title}: no alerts, and only mentions are counted. /mute undoes it."
    return f"Unmuted {title}."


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
    if target.members.get(room.workspace.me) is not Role.OWNER:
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


def _channel(room: Room) -> Conversation:
    if room.panes.current.is_direct:
        raise InvalidInput(
            "That is for channels. A direct message can be muted, or hidden by /leave."
        )
    return room.panes.current


def _open_another(room: Room, left: Conversation) -> None:
    if instead := next((each for each in room.state.joined() if each is not left), None):
        room.panes.open(instead)
