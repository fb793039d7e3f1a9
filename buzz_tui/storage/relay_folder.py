"""Join what was stored under several URLs of one relay."""

from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from buzz_agents.hosting.workspaces import folder_of
from buzz_core.client.storage.outbox import Outbox
from buzz_core.local.files import lock_at, writing
from buzz_core.nostr.address import RelayAddress
from buzz_tui.storage.window_state import WindowState

_OUTBOX = "outbox.db"


def merge_aliases(
    relay: RelayAddress | None, me: str, home: Path, window_state: WindowState
) -> None:
    """Merge the agents, unsent messages and last channel of all of a relay's URLs."""
    if relay and not relay.pin:  # Only by its pin is another's relay known at another URL.
        return
    from buzz_agents.hosting import relay_aliases  # Late: it loads all of an agent's settings.

    relay_aliases.update_agent_urls(relay, me, home)
    for url in window_state.other_relays():
        if relay_aliases.is_url_of(url, relay, me, home):
            former = RelayAddress.parse(url)
            _move_outbox(folder_of(former, me, home), folder_of(relay, me, home))
            window_state.last_channel = (
                window_state.last_channel or WindowState(home, former).last_channel
            )
            window_state.save()
            window_state.forget_relay(url)


def _move_outbox(source: Path, target: Path) -> None:
    if source == target or not (source / _OUTBOX).exists():
        return
    with (
        writing(source),
        lock_at(source / ".moving.lock"),
        closing(Outbox(source / _OUTBOX)) as old,
        closing(Outbox(target / _OUTBOX)) as new,
    ):
        for entry in old.entries():
            unsealed = replace(entry, event=None)
            number = new.add(unsealed)
            if entry.event:  # It may have arrived, so it must stay the same event.
                new.set_event(replace(unsealed, number=number), entry.event)
            old.remove(entry)
