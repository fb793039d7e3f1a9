"""What one harness is told at its start."""

from dataclasses import dataclass
from pathlib import Path

from buzz_core.client.identity import Identity
from buzz_core.nostr.address import RelayAddress


@dataclass(frozen=True, kw_only=True)
class Settings:
    relay: RelayAddress
    identity: Identity
    key_file: Path
    owner: str
    command: tuple[str, ...]
    workdir: Path
    state: Path
    system_prompt: str
    idle_timeout: float
    max_turn_duration: float
    approval_timeout: int
