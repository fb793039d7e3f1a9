"""Which workspace is meant when no relay is named, by `buzz-tui` and `buzz --as-me` alike."""

from pathlib import Path

import msgspec

from buzz_agents.hosting.own_relay import has_own_workspace
from buzz_core.local.stores import Document

WINDOW_FILE = "window.json"
OWN_WORKSPACE = "own"
"""Stands in for a URL in `last_channels`."""


class VisitedRelays(Document):
    """The part of the window's file that lists relays."""

    last_channels: dict[str, str] = msgspec.field(default_factory=dict)
    """By relay URL. The relay that was used last comes last."""


def default_relay(home: Path) -> str | None:
    """Return `None` for your own workspace or, if you have none, the relay that you used last.

    Someone who has only ever been a guest would take a new, empty workspace for a loss.
    """
    if has_own_workspace(home):
        return None
    visited = VisitedRelays.load(home / WINDOW_FILE) or VisitedRelays()
    joined = [url for url in visited.last_channels if url != OWN_WORKSPACE]
    return joined[-1] if joined else None
