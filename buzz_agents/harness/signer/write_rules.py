"""Which events a sandbox may have signed and published."""

from buzz_agents.harness.guests import Guests
from buzz_agents.harness.signer import role_rules
from buzz_agents.harness.signer.guest_reader import GuestReader
from buzz_agents.harness.signer.guest_visibility import (
    LIST_KINDS,
    GuestVisibility,
    no_memory,
    out_of_reach,
)
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import Refused
from buzz_core.nostr import Event, Filter
from buzz_core.nostr.coordinate import Coordinate
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.chat import dms, media, messages
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.git import repos
from buzz_core.protocol.kinds import (
    ARCHIVE_COMMAND_KINDS,
    CHANNEL_KINDS,
    DELETE_KINDS,
    DM_COMMAND_KINDS,
    GIT_KINDS,
    MODERATION_COMMAND_KINDS,
    RECORD_KINDS,
    RELAY_ONLY_KINDS,
    ROSTER_COMMAND_KINDS,
    WORKFLOW_COMMAND_KINDS,
    Kind,
)

_HARNESS_KINDS = frozenset({Kind.APP_DATA, Kind.USAGE})
"""What a harness stores: its approvals, lease, checkpoint and usage."""
_ADMIN_KINDS = (
    ROSTER_COMMAND_KINDS | MODERATION_COMMAND_KINDS | ARCHIVE_COMMAND_KINDS | {Kind.WORKSPACE_ICON}
)
_SIGNABLE_KINDS = (
    CHANNEL_KINDS
    | RECORD_KINDS
    | GIT_KINDS
    | DM_COMMAND_KINDS
    | _ADMIN_KINDS
    | {Kind.PRESENCE, Kind.TYPING, Kind.REPORT, Kind.PROJECT}
) - (RELAY_ONLY_KINDS | _HARNESS_KINDS | {Kind.PRIVATE_AGENT})
"""No login, heartbeat, observer frame or record of an agent's secrets is among these."""
_OWNERS_KINDS: dict[int, str] = {
    **dict.fromkeys((*WORKFLOW_COMMAND_KINDS, Kind.MASKED_WORKFLOW), "manage workflows"),
    **dict.fromkeys(_ADMIN_KINDS, "manage or moderate the workspace"),
    **dict.fromkeys(LIST_KINDS, "change your lists"),
    **dict.fromkeys((Kind.PROFILE, Kind.ADD_POLICY), "change your profile or add policy"),
    **dict.fromkeys(
        (Kind.MANAGED_AGENT, Kind.PERSONA, Kind.TEAM, Kind.TEAM_CATALOG), "manage agents"
    ),
    Kind.PROJECT: "change your projects",
    Kind.REPORT: "report someone",
}
_MAX_TARGETS = 100


def check_kind(kind: int) -> None:
    if kind not in _SIGNABLE_KINDS:
        raise Refused(
            f"An event of kind {kind} is a login, the harness's own or unknown, so it is not "
            "signed for a sandbox. Use a `buzz` command."
        )


def check_workflow(event: Event) -> None:
    """The relay would make the call, so the proxy would never see its host."""
    if event.kind == Kind.WORKFLOW:
        from buzz_core.workflows.definition import parse  # Late: it loads YAML.

        if any(step.call for step in parse(event.content, tags.channel_of(event) or "").steps):
            raise Refused(
                "A workflow that calls a webhook leaves your sandbox, so you cannot save one. "
                "Post its YAML, and ask your owner to."
            )


async def check_deletion(event: Event, http: HttpClient) -> list[Event]:
    """Refuse to delete what is the harness's own. Return what would be deleted."""
    if event.kind not in DELETE_KINDS:
        return []
    ids = list(filter(is_hex_id, tags.targets_of(event)))
    addresses = [Coordinate.parse(each) for each in messages.addresses_deleted_by(event)]
    if len(ids) + len(addresses) > _MAX_TARGETS:
        raise Refused("That deletes too much at once. Delete one thing at a time.")
    targets = await http.query(messages.by_id(*ids)) if ids else []
    kinds = [each.kind for each in targets] + [each.kind for each in addresses]
    if not _HARNESS_KINDS.isdisjoint(kinds):
        raise Refused("That record is the harness's own, so it cannot be deleted from a sandbox.")
    for each in addresses:
        slot = {"d": [each.name]} if each.name else {}
        targets += await http.query(Filter(kinds=[each.kind], authors=[each.author], tags=slot))
    return targets


def check_kind_for_guests(kind: int) -> None:
    if kind == Kind.MEMORY:
        raise no_memory()
    if kind in _OWNERS_KINDS:
        raise only_for_owner(_OWNERS_KINDS[kind])


def only_for_owner(action: str) -> Refused:
    return Refused(f"You can {action} only in a turn that your owner asked for. Tell the asker so.")


async def check_for_guests(
    event: Event, deleted: list[Event], guests: Guests, reader: GuestReader
) -> None:
    """A turn writes only where its guests can read."""
    visibility = reader.visibility()
    await _check_place(event, deleted, guests, visibility)
    if not await visibility.has_targets(event):
        raise out_of_reach("event")
    for each in deleted:
        check_kind_for_guests(each.kind)
    await role_rules.check(event, deleted, guests, visibility)
    for sha256 in media.files_linked_by(event):  # A link shares the file with the link's readers.
        await reader.check_file(sha256)


async def _check_place(
    event: Event, deleted: list[Event], guests: Guests, visibility: GuestVisibility
) -> None:
    if event.kind == Kind.CREATE_CHANNEL:
        if Channel.created_by(event).is_private:
            raise only_for_owner("create a private channel")
    elif event.kind in DM_COMMAND_KINDS:
        if not await _is_their_dm(event, guests, visibility):
            raise out_of_reach("direct message")
    elif event.kind in DELETE_KINDS:
        if not deleted or await visibility.among(deleted) != deleted:
            raise out_of_reach("event")
    elif event.kind in GIT_KINDS:
        replaced = (
            await visibility.announcements(repos.id_of(event)) if event.kind == Kind.REPO else []
        )
        if len(await visibility.among([event, *replaced])) <= len(replaced):
            raise out_of_reach("repository or its channel")
    elif not await visibility.has(event):
        raise out_of_reach("channel" if tags.channel_of(event) else "event")


async def _is_their_dm(command: Event, guests: Guests, visibility: GuestVisibility) -> bool:
    if command.kind == Kind.OPEN_DM:
        return not guests.channel and dms.invited_by(command) >= set(guests.keys)
    named = command.values(tags.CHANNEL)
    return bool(named) and await visibility.channels(named) == named
