"""A turn uses the agent's role in a channel or a repository only if each guest holds it too."""

from collections.abc import Collection, Mapping, Sequence

from buzz_agents.harness.guests import Guests
from buzz_agents.harness.signer.guest_visibility import GuestVisibility
from buzz_core.errors import Refused
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.git import assignments, repos, tickets
from buzz_core.protocol.git.assignments import Assignments
from buzz_core.protocol.git.repos import Repo, RepoName
from buzz_core.protocol.git.tickets import Ticket
from buzz_core.protocol.kinds import DELETE_KINDS, STATUS_KINDS, TICKET_KINDS, Kind
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import ADMIN_ROLES, Role

_OWNERS = frozenset({Role.OWNER})


async def check(
    event: Event, deleted: Sequence[Event], guests: Guests, visibility: GuestVisibility
) -> None:
    if assignments.is_change(event):
        await _check_assignment(event, guests, visibility)
    for announcement in await _repos_to_maintain(event, deleted, guests, visibility):
        await _check_maintainers(Repo.parse(announcement), guests, visibility)
    for channel in event.values(tags.CHANNEL):
        roles = await visibility.roles_in(channel)
        if (needed := _roles_needed(event, deleted, roles)) is None:
            continue
        if guests.channel or any(roles.get(key) not in needed for key in guests.keys):
            who = "its owner" if needed == _OWNERS else "its owner or an admin"
            raise Refused(
                f"In this channel that is for {who}, and whoever asked for this turn is not. "
                "Tell them so."
            )


async def _check_assignment(note: Event, guests: Guests, visibility: GuestVisibility) -> None:
    """The agent may take an issue itself, or give it up."""
    if (named := tags.people_of(note)) == [note.pubkey]:
        return
    for id_ in tags.targets_of(note):
        if (issue := await visibility.event(id_)) and issue.kind in TICKET_KINDS:
            state = Assignments(Ticket.parse(issue))
            if guests.channel or not all(state.may(key, named) for key in guests.keys):
                raise Refused(
                    "Only the issue's author and the repository's owner can assign others, and "
                    "whoever asked for this turn is neither. Tell them so."
                )


async def _repos_to_maintain(
    event: Event, deleted: Sequence[Event], guests: Guests, visibility: GuestVisibility
) -> list[Event]:
    """Return the announcements of the repositories whose maintainers alone may do this."""
    if event.kind == Kind.REPO:
        return [
            x
            for x in await visibility.announcements(repos.id_of(event))
            if x.pubkey == event.pubkey
        ]
    if event.kind not in STATUS_KINDS and event.kind != Kind.PULL_UPDATE:
        return [each for each in deleted if each.kind == Kind.REPO]
    ticket = await visibility.event(tickets.ticket_of(event))
    name = RepoName.in_event(ticket) if ticket else None
    if not (ticket and name) or ticket.pubkey == event.pubkey:
        return []
    if not guests.channel and set(guests.keys) == {ticket.pubkey}:
        return []
    return [each for each in await visibility.announcements(name.id) if each.pubkey == name.owner]


async def _check_maintainers(repo: Repo, guests: Guests, visibility: GuestVisibility) -> None:
    roles = await visibility.roles_in(repo.channel) if repo.channel else {}
    maintainers = {repo.owner, *repo.maintainers}
    if repo.channel:  # As in relay/git/permissions.py.
        maintainers &= {key for key, role in roles.items() if role is not Role.GUEST}
        maintainers |= {key for key, role in roles.items() if role in ADMIN_ROLES}
    if guests.channel or not maintainers.issuperset(guests.keys):
        raise Refused(
            "That is for the repository's maintainers, and whoever asked for this turn is not "
            "one. Tell them so."
        )


def _roles_needed(
    event: Event, deleted: Sequence[Event], roles: Mapping[str, Role]
) -> Collection[Role] | None:
    """This mirrors relay/policy/channels.py."""
    if event.kind == Kind.DELETE_CHANNEL:
        return _OWNERS
    if event.kind == Kind.EDIT_CHANNEL:
        return ADMIN_ROLES if ChannelChanges.parse(event).needs_admin else None
    if event.kind in DELETE_KINDS:
        is_own = all(each.pubkey == event.pubkey for each in deleted)
        return None if is_own and not messages.gives_public_reason(event) else ADMIN_ROLES
    if event.kind not in (Kind.ADD_MEMBER, Kind.REMOVE_MEMBER):
        return None
    subject = members.subject_of(event)
    held, asked = roles.get(subject), members.role_asked_by(event)
    if event.kind == Kind.ADD_MEMBER:
        is_welcome = (held, asked) == (Role.GUEST, Role.MEMBER)
        if is_welcome or asked in (None, held) or (held is None and asked not in ADMIN_ROLES):
            return None
    elif subject == event.pubkey:
        return None
    return _OWNERS if Role.OWNER in (held, asked) else ADMIN_ROLES
