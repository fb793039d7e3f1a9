"""Names, owners and presence."""

import difflib
import re

from buzz_core.errors import InvalidInput, InvalidKey, NotFound
from buzz_core.nostr import Event, parse_public_key, to_npub
from buzz_core.protocol import agents, profiles
from buzz_core.protocol.gates import Gate
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.presence import Status
from buzz_core.protocol.profiles import Profile

_LIKE_A_KEY = re.compile(r"(?i)(nsec|npub)1[0-9a-z]{20}|[0-9a-f]{32}")


class People:
    def __init__(self) -> None:
        self.records: dict[str, Event] = {}
        self.statuses: dict[str, Status] = {}
        self.status_records: dict[str, Event] = {}
        self._profiles: dict[str, Profile] = {}
        self._agent_records: dict[tuple[str, str], Event] = {}

    def __getitem__(self, key: str) -> Profile:
        if key not in self._profiles:
            self._profiles[key] = Profile.unknown(key)
        return self._profiles[key]

    def take(self, record: Event) -> bool:
        """Take in a profile, a status or an owner's record of an agent. Say whether it was news."""
        if record.kind == Kind.MANAGED_AGENT:
            return self._learn_agent(record)
        if record.kind == Kind.PROFILE:
            return self._learn_profile(record)
        return profiles.is_status(record) and self._learn_status(record)

    def _learn_profile(self, record: Event) -> bool:
        if not record.supersedes(self.records.get(record.pubkey)):
            return False
        self.records[record.pubkey] = record
        self._profiles[record.pubkey] = Profile.parse(record)
        return True

    def _learn_status(self, record: Event) -> bool:
        is_news = record.supersedes(self.status_records.get(record.pubkey))
        if is_news:
            self.status_records[record.pubkey] = record
        return is_news

    def status_text(self, key: str) -> str:
        record = self.status_records.get(key)
        return profiles.status_in(record) if record else ""

    def everyone(self) -> list[Profile]:
        return [self[key] for key in self.records if not self.is_deleted(key)]

    def _learn_agent(self, record: Event) -> bool:
        key = (record.pubkey, agents.subject_of(record))
        is_news = record.supersedes(self._agent_records.get(key))
        if is_news:
            self._agent_records[key] = record
        return is_news

    def agent_record(self, agent: str, owner: str | None = None) -> Event | None:
        return self._agent_records.get((owner or self[agent].owner or "", agent))

    def gate_of(self, agent: str, owner: str | None = None) -> Gate | None:
        """Return whom an agent answers, if its owner has signed a record that says."""
        record = self.agent_record(agent, owner)
        return agents.gate_of(record) if record else None

    def is_deleted(self, agent: str) -> bool:
        record = self.agent_record(agent)
        return record is not None and agents.is_deleted(record)

    def called(self, name: str) -> list[str]:
        name = name.strip().lstrip("@").casefold()
        return [each.key for each in self.everyone() if each.name.casefold() == name]

    def find(self, name_or_key: str) -> str:
        """Return the key of the one person or agent with this name."""
        try:
            return parse_public_key(name_or_key)
        except InvalidKey:
            if _LIKE_A_KEY.search(name_or_key):  # It may be a secret, so it is not repeated.
                raise InvalidInput(
                    "That is no public key. One is 64 hex digits, or 63 characters starting npub1."
                ) from None
            name = profiles.clean_name(name_or_key)
        keys = self.called(name)
        if len(keys) > 1:
            some = " or ".join(map(to_npub, keys[:3]))
            raise InvalidInput(
                f"{len(keys)} people are called {name}. Give the npub of one: {some}"
            )
        if not keys:
            close = difflib.get_close_matches(name, [self[key].name for key in self.records], n=1)
            remedy = (
                f"Did you mean “{close[0]}”?" if close else "Check the name, or give their npub."
            )
            raise NotFound(f"Nobody here is called {name}. {remedy}")
        return keys[0]

    def is_present(self, key: str) -> bool:
        return self.statuses.get(key, Status.OFFLINE) is not Status.OFFLINE

    def agents(self) -> list[Profile]:
        owned = (profile for profile in self.everyone() if profile.owner)
        return sorted(owned, key=lambda profile: (profile.name.casefold(), profile.key))
