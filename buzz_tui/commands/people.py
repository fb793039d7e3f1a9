"""Members, their roles, direct messages, and my own profile."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial

from textual.content import Content

from buzz_core.client.presence_sync import SMALL_WORKSPACE
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.relay_state import RelayState
from buzz_core.errors import BuzzError, InvalidInput, Unreachable
from buzz_core.nostr import to_npub
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.people import roster
from buzz_core.protocol.people.members import ADMIN_ROLES, Role
from buzz_core.protocol.people.profiles import Profile
from buzz_core.protocol.relay_info import AGENT_BANS
from buzz_core.text import counted, one_line
from buzz_tui.commands import Room
from buzz_tui.screens.common.form import Confirm, Form
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.moderation.forms import ReportForm, RestrictForm, mark_offline
from buzz_tui.screens.people.audit_trail import AuditTrailScreen
from buzz_tui.screens.people.profile_form import ProfileForm
from buzz_tui.widgets.text import titles

_ROLES = {
    Role.OWNER: "also deletes the channel, and makes owners",
    Role.ADMIN: "also changes settings, and removes members",
    Role.MEMBER: "reads and writes",
    Role.BOT: "a member that is an agent",
    Role.GUEST: "only reads",
}
_STAYS = "What they wrote stays."
_NOBODY = "There is nobody else to choose. /invite brings someone in."


async def dm(room: Room, names: str) -> None:
    people = room.state.people
    if names:
        await room.panes.open_dm([people.find(name) for name in names.split(",") if name.strip()])
    else:
        others = (each for each in people.all_profiles() if each.key != room.workspace.me)
        choose(room, "Write to whom? For a group: /dm Ada, Bo", others, partial(write_to, room))


def members(room: Room, _: str) -> None:
    here = room.panes.current
    title = f"{counted(len(here.members), 'member')} of {titles.heading(room.state, here)}"
    choose(room, title, room.state.members_of(here), partial(show_profile, room), here.members)


async def add(room: Room, who: str) -> None:
    people, here = room.state.people, room.panes.current
    if who:
        await _add(room, here, people.find(who))
    else:
        outsiders = (each for each in people.all_profiles() if each.key not in here.members)
        choose(room, "Add whom?", outsiders, lambda key: room.notifier.run(_add(room, here, key)))


async def people(room: Room, _: str) -> None:
    workspace = room.workspace
    roles = await workspace_roles(room)
    known = workspace.state.people
    keys = {*roles, *known.records}
    # Where deleting an agent does not ban it, it stays listed so that an admin can.
    if workspace.client.relay_info.supports(AGENT_BANS):
        keys = {key for key in keys if not known.is_deleted(key)}
    listed = [known[key] for key in keys if not roles or (known[key].owner or key) in roles]
    show = partial(show_profile, room, roles=roles)
    choose(room, "Everyone in the workspace", listed, show, roles)


def profile(room: Room, _: str) -> None:
    room.app.push_screen(ProfileForm(room.context))


async def status(room: Room, text: str) -> str | None:
    if not text:
        room.app.push_screen(ProfileForm(room.context, at_status=True))
        return None
    await room.workspace.client.set_status(text)
    return "Your status is set. /status changes or clears it."


def write_to(room: Room, key: str) -> None:
    room.notifier.run(dm(room, key))


def show_audit_trail(room: Room, key: str) -> None:
    room.app.push_screen(AuditTrailScreen(room.workspace, room.state.people[key], room.panes.go_to))


async def workspace_roles(room: Room) -> dict[str, Role]:
    """Return the relay's roster, which is empty if it has none or cannot be reached."""
    with suppress(Unreachable):
        for record in await room.workspace.client.http.query(roster.current()):
            return roster.parse(record)
    return {}


def report(room: Room, key: str, message: Message | None = None) -> None:
    if key == room.workspace.me:
        raise InvalidInput("You cannot report yourself, or what you wrote.")
    place = room.state.conversations.get(message.channel) if message else None
    _ask(room, ReportForm(room.workspace, room.state.people[key], message, place))


def show_profile(room: Room, key: str, roles: Mapping[str, Role] | None = None) -> None:
    """Show who someone is, and what I may do about them. `roles` is the relay's roster."""
    _with_presence(room, {key}, partial(_show_profile, room, key, roles))


def _show_profile(room: Room, key: str, roles: Mapping[str, Role] | None) -> None:
    workspace = room.workspace
    member = workspace.state.people[key]
    channel_roles = room.panes.conversation.members if room.panes.conversation else {}
    my_role = (roles or {}).get(workspace.me)
    details = [
        Content(_summary(room.state, member, (roles or channel_roles).get(key))),
        Content(one_line(member.about, 260)),
        Content.styled(to_npub(key), "$quiet"),
    ]
    items = [
        PickerItem("Edit your profile", partial(profile, room, ""))
        if key == workspace.me
        else PickerItem("Write a direct message", partial(write_to, room, key)),
        PickerItem("List all that they have signed", partial(show_audit_trail, room, key)),
        PickerItem("Copy their public key", partial(room.copy, to_npub(key))),
        *_channel_items(room, member, moderates=my_role in ADMIN_ROLES),
    ]
    if key != workspace.me:
        items.append(PickerItem("Report them to the admins", partial(report, room, key)))
    if roles and my_role in ADMIN_ROLES and key != workspace.me:
        if my_role is Role.OWNER or roles.get(key) not in ADMIN_ROLES:
            restrict = partial(_restrict, room, member)
            items.append(PickerItem("Time them out", partial(restrict, bans=False)))
            items.append(PickerItem("Ban from the workspace", partial(restrict, bans=True)))
        if key in roles and not member.owner:
            remove = partial(_confirm_removal, room, member)
            items.append(PickerItem("Remove from the workspace", remove))
    intro = Content("\n").join(filter(None, details))
    room.app.push_screen(Picker(member.name, items, filters=False, intro=intro))


def _channel_items(room: Room, member: Profile, *, moderates: bool) -> Iterator[PickerItem]:
    here, workspace, key = room.panes.conversation, room.workspace, member.key
    if here is None or here.is_direct:
        return
    name = f"#{here.channel.label}"
    if key not in here.members:
        yield PickerItem(f"Add to {name}", lambda: room.notifier.run(_add(room, here, key)))
        return
    if here.can_manage:
        change = partial(room.notifier.in_background(workspace.client.add_member), here, key)
        roles = [PickerItem(x.value, partial(change, x), note) for x, note in _ROLES.items()]
        picker = partial(Picker, f"{member.name}'s role in {name}", roles, filters=False)
        yield PickerItem(f"Change their role in {name}", lambda: room.app.push_screen(picker()))
    if key != workspace.me and (here.can_manage or moderates or member.owner == workspace.me):
        remove = partial(workspace.client.remove_member, here, key)
        form = partial(Confirm, f"Remove {member.name} from {name}?", _STAYS, "Remove", remove)
        yield PickerItem(f"Remove from {name}", lambda: room.app.push_screen(form()))


def _confirm_removal(room: Room, member: Profile) -> None:
    async def remove() -> None:
        await room.workspace.client.http.publish(roster.remove(member.key))
        mark_offline(room.state, member.key)
        room.notifier.show(f"Removed {member.name} from the workspace.")

    warning = f"They and their agents are cut off at once. {_STAYS}"
    question = f"Remove {member.name} from the workspace?"
    room.app.push_screen(Confirm(question, warning, "Remove", remove))


def _restrict(room: Room, member: Profile, *, bans: bool) -> None:
    _ask(room, RestrictForm(room.workspace, member, bans=bans))


def _ask(room: Room, form: Form[str]) -> None:
    room.app.push_screen(form, lambda said: room.notifier.show(said) if said else None)


async def _add(room: Room, here: Conversation, key: str) -> None:
    member = room.state.people[key]
    if key in here.members:
        raise InvalidInput(f"{member.name} is here already.")
    if here.is_direct:  # Its history stays with those who had it.
        await room.panes.open_dm([*here.members, key])
    else:
        await room.workspace.client.add_member(here, key, Role.BOT if member.owner else Role.MEMBER)


def choose(
    room: Room,
    title: str,
    among: Iterable[Profile],
    take: Callable[[str], object],
    roles: Mapping[str, Role] | None = None,
) -> None:
    state, roles, listed = room.state, roles or {}, list(among)

    def show() -> None:
        listed.sort(key=lambda x: (not state.people.is_present(x.key), x.name.casefold()))
        items = [
            PickerItem(x.name, partial(take, x.key), _summary(state, x, roles.get(x.key)))
            for x in listed
        ]
        room.app.push_screen(Picker(title, items, empty="Nobody matches." if items else _NOBODY))

    _with_presence(room, {x.key for x in listed}, show)


def _with_presence(room: Room, keys: set[str], show: Callable[[], None]) -> None:
    """In a large workspace, first ask who of those that we do not follow is online."""
    state, presence = room.state, room.workspace.client.sync.presence
    unfollowed = (keys & state.people.records.keys()) - presence.followed

    async def fetch_and_show() -> None:
        with suppress(BuzzError):
            await presence.fetch(unfollowed)
        show()

    if unfollowed and len(state.people.records) > SMALL_WORKSPACE and not state.offline_reason:
        room.notifier.run(fetch_and_show())
    else:
        show()


def _summary(state: RelayState, member: Profile, role: Role | None) -> str:
    presence = "● online" if state.people.is_present(member.key) else "○ offline"
    notes = (
        "✗ deleted" if state.people.is_deleted(member.key) else presence,
        titles.agent_label(state, member),
        "" if role is None or (role is Role.BOT and member.owner) else role.value,
        state.people.status_text(member.key),
    )
    return " · ".join(filter(None, notes))
