"""The signed records of a channel's members, and of the roster, whose place is `GLOBAL`.

To sign a list anew at each change would cost the square of its length. So a long list gets a
`MemberChange`, and `relay.member_records` asks for its record later.
"""

from buzz_core.nostr import Event
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members, roster
from buzz_core.protocol.people.member_changes import MemberChange
from buzz_core.protocol.people.members import Role
from relay.state import GLOBAL, ChannelState, Roster
from relay.write.write_context import WriteContext


def record_change(place: str, key: str, role: Role | None, write: WriteContext) -> None:
    kind = Kind.ROSTER if place == GLOBAL else Kind.MEMBERS
    after = write.store.date_in_slot(kind, write.relay_key, place)
    change = MemberChange(place, key, role, after)
    write.store.change_member(change)
    if place == GLOBAL:
        write.outcome.roster = write.store.roster()
    else:
        write.outcome.channel = write.store.channel(place)
    write.emit(change.template(), place)


def record_roster(listed: Roster, write: WriteContext) -> None:
    _sign_roster(listed, write.store.member_changes(GLOBAL), write)


def record_members(state: ChannelState, write: WriteContext, *, is_restated: bool = False) -> None:
    """The caller stores `state`. `is_restated` says that its changes have told all of it."""
    _sign_members(state, write.store.member_changes(state.info.id), write, is_restated=is_restated)


def bring_up_to_date(place: str, write: WriteContext) -> None:
    """It is harmless if several processes ask for this."""
    if not (changes := write.store.member_changes(place)):
        return
    if place == GLOBAL:
        _sign_roster(write.store.roster(), changes, write)
    elif state := write.store.channel(place):
        write.put_state(state)
        _sign_members(state, changes, write, is_restated=True)


def _sign_roster(listed: Roster, changes: list[Event], write: WriteContext) -> None:
    write.store.put_roster(listed)
    write.outcome.roster = listed
    write.emit(roster.record(listed))
    for change in changes:
        write.discard(change)


def _sign_members(
    state: ChannelState, changes: list[Event], write: WriteContext, *, is_restated: bool
) -> None:
    for record in members.records(state.info.id, state.members):
        write.emit(record, state.info.id, is_restated=is_restated)
    for change in changes:
        write.discard(change)
