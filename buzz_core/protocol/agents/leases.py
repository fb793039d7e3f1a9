"""Which of the harnesses that run one key answers. All of it is encrypted to the agent itself.

The lease is NIP-78 application data, written only when it changes hands. Heartbeats are ephemeral,
so a harness that holds it or waits for it stores nothing. Buzz's relay takes both.
"""

from enum import StrEnum
from typing import Annotated

import msgspec

from buzz_core.nostr import Filter, Keys, Template, nip44
from buzz_core.protocol.kinds import Kind

HEARTBEAT_KIND = 24290
TIMEOUT_SECONDS, MIN_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS = 15, 1, 3600

_LABEL = "buzz-tui:lease"


class LeaseClaim(msgspec.Struct, frozen=True, kw_only=True):
    launch: str
    """Random for each process."""
    folder: str
    """Differs between a folder and its copy."""
    where: str
    """The machine and the folder, for a person to read."""
    timeout: Annotated[float, msgspec.Meta(ge=MIN_TIMEOUT_SECONDS, le=MAX_TIMEOUT_SECONDS)]
    """After this many seconds with no heartbeat, another may take over."""
    is_released: bool = False

    def encrypt(self, keys: Keys) -> Template:
        content = nip44.encrypt_json(self, keys, keys.public)
        return Template(Kind.APP_DATA, content, (("d", _LABEL), ("t", _LABEL)))


class LeaseState(StrEnum):
    ACTIVE = "active"
    STANDBY = "standby"
    LEAVING = "leaving"


class LeaseHeartbeat(msgspec.Struct, frozen=True):
    launch: str
    where: str
    state: LeaseState

    def encrypt(self, keys: Keys) -> Template:
        return Template(HEARTBEAT_KIND, nip44.encrypt_json(self, keys, keys.public))


def claim_of(agent: str) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], authors=[agent], tags={"d": [_LABEL]})


def heartbeats_of(agent: str) -> Filter:
    return Filter(kinds=[HEARTBEAT_KIND], authors=[agent], limit=0)
