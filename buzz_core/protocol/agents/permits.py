"""What an owner can permit an agent, and the rules that keep permitting it.

A rule is NIP-78 data that the owner signs and encrypts to the agent. So it holds on any disk and
machine, can be made while the agent is stopped, and nobody else can widen it. The owner replaces
the event to revoke it.
"""

import secrets
import time
from enum import StrEnum
from typing import Annotated, Self

import msgspec

from buzz_core.nostr import Event, Filter, Keys, Template, nip44
from buzz_core.nostr.event import HexId, Timestamp
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind

LABEL = "buzz-tui:rule"
THREAD_RULE_SECONDS = 30 * 86400


class PermitKind(StrEnum):
    COMMAND = "command"
    """The target is one whole command line."""
    PROGRAM = "program"
    """The target is the first words of a command, such as `git status`."""
    EDIT = "edit"
    """Files in the agent's folder, hidden ones excepted. It has no target."""
    TOOL = "tool"
    HOST = "host"
    """The target is a host, with `:PORT` unless that is 443 or 80."""
    READ = "read"
    WRITE = "write"
    VARIABLE = "variable"
    PUSH = "push"
    """The target is a repository's link. With none, it is any repository."""


_WORDS = {
    PermitKind.COMMAND: "run {}",
    PermitKind.PROGRAM: "run {} …",
    PermitKind.EDIT: "edit files in its folder",
    PermitKind.TOOL: "use the tool {}",
    PermitKind.HOST: "reach {}",
    PermitKind.READ: "read {}",
    PermitKind.WRITE: "change {}",
    PermitKind.VARIABLE: "read the variable {}",
    PermitKind.PUSH: "push to {}",
}


class Permit(msgspec.Struct, frozen=True, order=True):
    kind: PermitKind
    target: str = ""

    def __str__(self) -> str:
        """It follows "may". The target is the agent's text, so show it through `visible`."""
        return _WORDS[self.kind].format(self.target or "any repository")


class PermitRule(msgspec.Struct, frozen=True):
    id: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{8}\Z")]
    agent: HexId
    permits: tuple[Permit, ...]
    made_at: Timestamp
    channel: str | None = None
    thread_root: HexId | None = None
    """With `channel`, the one thread in which it holds. With none it holds everywhere."""
    is_revoked: bool = False

    @classmethod
    def new(
        cls,
        agent: str,
        permits: tuple[Permit, ...],
        channel: str | None = None,
        thread_root: str | None = None,
    ) -> Self:
        return cls(secrets.token_hex(4), agent, permits, int(time.time()), channel, thread_root)

    @property
    def is_active(self) -> bool:
        has_lapsed = self.thread_root and time.time() > self.made_at + THREAD_RULE_SECONDS
        return not (self.is_revoked or has_lapsed)

    def holds_in(self, thread_root: str | None) -> bool:
        return self.is_active and self.thread_root in (None, thread_root)

    @classmethod
    def decrypt(cls, event: Event, reader: Keys) -> Self | None:
        """As its owner or its agent. The caller checks that the owner wrote the event."""
        rule = nip44.decrypt_json(event, reader, cls, recipient=event.value(tags.PERSON))
        return rule if rule and event.value("d") == rule._slot else None

    def encrypt(self, owner: Keys) -> Template:
        """A revocation is dated after the rule, even within one second."""
        fields = (("d", self._slot), ("t", LABEL), (tags.PERSON, self.agent))
        template = Template(Kind.APP_DATA, nip44.encrypt_json(self, owner, self.agent), fields)
        return template.replacing(self.made_at + 1 if self.is_revoked else None)

    @property
    def _slot(self) -> str:
        return f"{LABEL}:{self.agent}:{self.id}"


def rules_of(owner: str, agent: str | None = None) -> Filter:
    wanted = {"t": [LABEL]} | ({tags.PERSON: [agent]} if agent else {})
    return Filter(kinds=[Kind.APP_DATA], authors=[owner], tags=wanted)
