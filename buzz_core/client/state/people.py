"""Names, owners and presence."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from buzz_core.errors import InvalidInput, InvalidKey, NotFound
from buzz_core.nostr import Event, parse_public_key, to_npub
from buzz_core.nostr.event import keep_newest
from buzz_core.protocol.agents import directory
from buzz_core.protocol.agents.gates import Gate
from buzz_core.protocol.chat.presence import PresenceStatus
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import names, profiles
from buzz_core.protocol.people.profiles import Profile

_LIKE_A_KEY = re.compile(r"(?i)(nsec|npub)1[0-9a-z]{20}|[0-9a-f]{32}")
_BADGE_CHARACTERS = 13
_BADGE_DIGITS = 10  # The hex digits that those characters of an npub stand for.


class People:
    def __init__(self) -> None:
        self.records: dict[str, Event] = {}
        self.statuses: dict[str, PresenceStatus] = {}
        self.owners: dict[str, str] = {}
        """Each agent's owner."""
        self.status_records: dict[str, Event] = {}
        self.timed_out: set[str] = set()
        """Those of my agents that have reported a moderator's timeout."""
        self._profiles: dict[str, Profile] = {}
        self._shown: dict[str, Profile] = {}
        self._by_skeleton: defaultdict[str, set[str]] = defaultdict(set)
        self._by_key_prefix: defaultdict[str, set[str]] = defaultdict(set)
        self._agent_records: dict[tuple[str, str], Event] = {}

    def __getitem__(self, key: str) -> Profile:
        """A name that could be mistaken gets its badge here, so no caller can forget it."""
        if key not in self._shown:
            known = self._profiles.get(key)
            self._shown[key] = self._with_badge(known) if known else Profile.unknown(key)
        return self._shown[key]

    def _with_badge(self, profile: Profile) -> Profile:
        alike = (
            key
            for skeleton in names.skeletons_of(profile.name)
            for key in self._by_skeleton[skeleton]
        )
        is_shared = any(key != profile.key and not self.is_deleted(key) for key in alike)
        if not is_shared and (profile.owner or not names.imitates_badge(profile.name)):
            return profile
        npub = to_npub(profile.key)
        # A prefix can be brute-forced, so it serves only while no other key shares it.
        if len(self._by_key_prefix[profile.key[:_BADGE_DIGITS]]) == 1:
            npub = npub[:_BADGE_CHARACTERS]
        return replace(profile, name=f"{profile.name} {names.badge(npub)}")

    def apply(self, record: Event) -> bool:
        """Apply a profile, a status or an owner's record of an agent. Return whether it is new."""
        if record.kind == Kind.MANAGED_AGENT:
            self._shown.clear()
            key = (record.pubkey, directory.subject_of(record))
            return keep_newest(self._agent_records, key, record)
        if record.kind == Kind.PROFILE:
            return self._apply_profile(record)
        is_status = profiles.is_status(record)
        return is_status and keep_newest(self.status_records, record.pubkey, record)

    def _apply_profile(self, record: Event) -> bool:
        if not keep_newest(self.records, record.pubkey, record):
            return False
        if previous := self._profiles.get(record.pubkey):
            for skeleton in names.skeletons_of(previous.name):
                self._by_skeleton[skeleton].discard(record.pubkey)
        profile = self._profiles[record.pubkey] = Profile.parse(record)
        for skeleton in names.skeletons_of(profile.name):
            self._by_skeleton[skeleton].add(record.pubkey)
        self.owners.pop(record.pubkey, None)
        if profile.owner:
            self.owners[record.pubkey] = profile.owner
        self._by_key_prefix[record.pubkey[:_BADGE_DIGITS]].add(record.pubkey)
        self._shown.clear()
        return True

    def status_text(self, key: str) -> str:
        record = self.status_records.get(key)
        return profiles.status_in(record) if record else ""

    def all_profiles(self) -> list[Profile]:
        return [self[key] for key in self.records if not self.is_deleted(key)]

    def agent_record(self, agent: str, owner: str | None = None) -> Event | None:
        known = self._profiles.get(agent)
        if known and not owner:
            owner = known.owner
        return self._agent_records.get((owner or "", agent))

    def gate_of(self, agent: str, owner: str | None = None) -> Gate | None:
        """Return whom an agent answers, if its owner has signed a record that says."""
        record = self.agent_record(agent, owner)
        return directory.gate_of(record) if record else None

    def is_deleted(self, agent: str) -> bool:
        record = self.agent_record(agent)
        return record is not None and directory.is_deleted(record)

    def keys_named(self, name: str) -> list[str]:
        name = names.folded(name).strip().lstrip("@").casefold()
        return [
            x.key
            for x in self.all_profiles()
            if name in (names.folded(x.name).casefold(), names.folded(x.given_name).casefold())
        ]

    def find(self, name_or_key: str) -> str:
        """Return the key of the one person or agent with this name."""
        try:
            return parse_public_key(name_or_key)
        except InvalidKey:
            if _LIKE_A_KEY.search(name_or_key):  # It may be a secret, so it is not repeated.
                raise InvalidInput(
                    "That is no public key. One is 64 hex digits, or 63 characters starting npub1."
                ) from None
            name = profiles.clean_name(names.without_badge(name_or_key))
        keys = self.keys_named(name_or_key) or self.keys_named(name)
        if len(keys) > 1:
            some = " or ".join(map(to_npub, keys[:3]))
            raise InvalidInput(
                f"{len(keys)} people are called {name}. Give the npub of one: {some}"
            )
        if not keys:
            import difflib  # Late: every `buzz` command loads this module.

            close = difflib.get_close_matches(name, [self[key].name for key in self.records], n=1)
            remedy = (
                f"Did you mean “{close[0]}”?" if close else "Check the name, or give their npub."
            )
            raise NotFound(f"Nobody here is called {name}. {remedy}")
        return keys[0]

    def find_agent_of(self, owner: str, name_or_key: str) -> str:
        """Return the key of one of my agents, wherever it runs."""
        mine = [agent for agent in self.agents() if agent.owner == owner]
        named = [agent.key for agent in mine if agent.key in self.keys_named(name_or_key)]
        key = named[0] if len(named) == 1 else self.find(name_or_key)
        if self[key].owner != owner:
            yours = ", ".join(agent.name for agent in mine) or "none yet"
            raise NotFound(f"{self[key].name} is no agent of yours. Yours: {yours}.")
        return key

    def update_statuses(self, statuses: Mapping[str, PresenceStatus]) -> bool:
        """Return whether any has changed."""
        offline = PresenceStatus.OFFLINE
        changed = {key: x for key, x in statuses.items() if x != self.statuses.get(key, offline)}
        self.statuses.update(changed)
        return bool(changed)

    def is_present(self, key: str) -> bool:
        return self.statuses.get(key, PresenceStatus.OFFLINE) is not PresenceStatus.OFFLINE

    def agents(self) -> list[Profile]:
        owned = (self[key] for key in self.owners if not self.is_deleted(key))
        return sorted(owned, key=lambda profile: (profile.name.casefold(), profile.key))
