"""Stop a local agent from connecting to another program that has taken its relay's port."""

import os
from pathlib import Path

from buzz_core.errors import Unreachable
from buzz_core.nostr.address import RelayAddress

VARIABLE = "BUZZ_OWN_RELAY_FOLDER"


def is_own(relay: RelayAddress) -> bool:
    """Whether this process was launched for its owner's relay, which `check` then holds it to."""
    return relay.is_localhost and bool(os.environ.get(VARIABLE))


def check(relay: RelayAddress) -> None:
    """Any program can claim the relay's public key, but only yours can hold its folder's lock."""
    if not is_own(relay):
        return
    from buzz_core.local.process_lock import ProcessLock  # Late: only a local agent needs it.

    running = ProcessLock(Path(os.environ[VARIABLE])).running()
    if not (running and running.ready):
        raise Unreachable("Your workspace's relay is not running. Open buzz-tui to start it.")
