"""The NIP-11 document in which a relay describes itself."""

from typing import Any

import msgspec

STOCK_NAME = "Buzz relay"
"""What a relay is called until its operator names it."""

LIVE_DIRECTORY = "buzz-tui/live-directory"
"""A subscription to channel records that names no channel gets them as they change."""

GENEROUS_RATE = "buzz-tui/generous-rate"
"""A client need not pace its subscriptions."""

MANY_CHANNELS = "buzz-tui/many-channels"
"""Filters take `with_channel` and `accepted_after`, and `/query` takes 128 of them."""

JOBS = "buzz-tui/jobs"
WORKFLOW_RUNS = "buzz-tui/workflow-runs"
"""Runs are readable as events, and approvals work."""

WORKFLOW_SECRETS = "buzz-tui/workflow-secrets"
"""A workflow's calls can use values that nobody can read back."""

GIT_RULES = "buzz-tui/git-rules"
"""Only its author or a maintainer can set a ticket's status, so every stored status counts."""

MERGES = "buzz-tui/merges"
"""The relay merges a pull request, within protections that can require approvals and checks."""

AGENT_BANS = "buzz-tui/agent-bans"
"""An owner's record that an agent is deleted bans the agent's key."""

ERASURE = "buzz-tui/erasure"
"""What is deleted is erased from the relay's disk."""

CHECKED_MEMORY = "buzz-tui/checked-memory"
"""A write to memory is refused if the revision that it names is no longer the newest."""

PRESENCE_REPORTS = "buzz-tui/presence-reports"
"""A subscription can follow changes of status in place of heartbeats."""

REMINDERS = "nip-er"
"""Private reminders are stored, and only their author can read them."""

EXTENSIONS = (
    REMINDERS,
    CHECKED_MEMORY,
    LIVE_DIRECTORY,
    GENEROUS_RATE,
    MANY_CHANNELS,
    PRESENCE_REPORTS,
    JOBS,
    MERGES,
    WORKFLOW_RUNS,
    WORKFLOW_SECRETS,
    GIT_RULES,
    AGENT_BANS,
    ERASURE,
    "buzz-tui/invite-management",
    "buzz-tui/private-media",
)


class RelayInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str | None = None
    description: str | None = None
    icon: str | None = None
    software: str | None = None
    version: str | None = None
    key: str | None = msgspec.field(name="self", default=None)
    former_keys: list[str] = []
    """Ours lists the keys that it has replaced. They say that it is the same relay, and no more."""
    supported_nips: list[int | str] = []
    supported_extensions: list[str] | None = None
    limitation: dict[str, Any] | None = None

    @property
    def frame_bytes(self) -> int:
        """The longest frame that it takes. Buzz's relays have always taken the default."""
        limit = (self.limitation or {}).get("max_message_length")
        return limit if isinstance(limit, int) else 65_536

    @property
    def subscriptions(self) -> int:
        """How many a socket may have."""
        limit = (self.limitation or {}).get("max_subscriptions")
        return limit if isinstance(limit, int) else 1024

    @property
    def is_ours(self) -> bool:
        """For what our relay has always done and Buzz's does not, which has no name of its own."""
        return any(name.startswith("buzz-tui/") for name in self.supported_extensions or ())

    def supports(self, extension: str) -> bool:
        return extension in (self.supported_extensions or ())
