"""One change to a long list of members, which our relay signs in place of the whole list.

The list's record follows within seconds, or before anyone reads it, and then replaces the changes.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from buzz_core.nostr import Event, Template
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.members import ROLES_BY_NAME, Role

LONG_LIST = 100
"""A list of more members than this is changed that way."""
KINDS = (Kind.MEMBER_CHANGE, Kind.ROSTER_CHANGE)


class MemberChange(NamedTuple):
    channel: str
    """Empty for the roster."""
    key: str
    role: Role | None
    """`None` removes the key."""
    after: int = 0
    """The date of the list's record that it follows."""

    @classmethod
    def parse(cls, event: Event) -> Self:
        after = event.value("after") or ""
        return cls(
            event.value("d") or "",
            event.value("member") or "",
            ROLES_BY_NAME.get(event.value("role") or ""),
            int(after) if after.isdecimal() and len(after) < 20 else 0,
        )

    def template(self) -> Template:
        fields = tags.optional(d=self.channel or None, role=self.role.value if self.role else None)
        kind = Kind.MEMBER_CHANGE if self.channel else Kind.ROSTER_CHANGE
        return tags.stamped(kind, "", ("member", self.key), ("after", str(self.after)), *fields)


def applied(members: Mapping[str, Role], changes: Iterable[MemberChange]) -> dict[str, Role]:
    changed = dict(members)
    for change in changes:
        if change.role:
            changed[change.key] = change.role
        else:
            changed.pop(change.key, None)
    return changed
