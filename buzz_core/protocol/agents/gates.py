"""Whose messages an agent answers."""

from enum import StrEnum

import msgspec


class RespondTo(StrEnum):
    OWNER_ONLY = "owner-only"
    ALLOWLIST = "allowlist"
    ANYONE = "anyone"
    NOBODY = "nobody"


class Gate(msgspec.Struct, frozen=True):
    mode: RespondTo = RespondTo.OWNER_ONLY
    allowlist: frozenset[str] = frozenset()

    @property
    def is_shared(self) -> bool:
        return self.mode in (RespondTo.ALLOWLIST, RespondTo.ANYONE)

    def in_a_dm(self) -> "Gate":
        """Anyone can open a DM with an agent, out of its owner's sight, so there it is closed."""
        return Gate() if self.is_shared else self

    def admits(self, author: str, owner: str) -> bool:
        """For anyone but another agent of the same owner."""
        if self.mode is RespondTo.NOBODY:
            return False
        return author == owner or self.mode is RespondTo.ANYONE or author in self._allowed_keys

    def admits_sibling(self, its_gate: "Gate | None") -> bool:
        """An agent passes on what it is told, so its gate must be no wider than this one."""
        if self.mode in (RespondTo.ANYONE, RespondTo.NOBODY):
            return self.mode is RespondTo.ANYONE
        if its_gate is None or its_gate.mode is RespondTo.ANYONE:
            return False
        return its_gate._allowed_keys <= self._allowed_keys

    @property
    def _allowed_keys(self) -> frozenset[str]:
        return self.allowlist if self.mode is RespondTo.ALLOWLIST else frozenset()
