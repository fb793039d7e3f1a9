"""The notice that `buzz` prints while its relay is slow, and the error when it gives up."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from buzz_agents.cli.common import output
from buzz_core.client.transport import failures, slow_relay
from buzz_core.errors import AgentSilent, Unreachable
from buzz_core.nostr.address import RelayAddress

_SLOW_START_SECONDS = 5


@contextmanager
def report_slow_relay(relay: RelayAddress) -> Iterator[None]:
    """Say once that the relay is slow. If it cannot be reached, say what may have arrived."""
    watcher = slow_relay.SlowRelayWatcher(_notify_once(f"Waiting for the relay at {relay}…"))
    token = slow_relay.watcher.set(watcher)
    try:
        yield
    except AgentSilent:
        raise
    except Unreachable as error:
        if watcher.unanswered_writes:
            raise failures.outcome_unknown(relay) from None
        if watcher.accepted_writes:
            outcome = "A change had arrived before that, so look before you repeat it."
        else:
            outcome = "Nothing was changed on it."
        raise Unreachable(f"{error} {outcome}") from None
    finally:
        slow_relay.watcher.reset(token)


@contextmanager
def report_slow_start() -> Iterator[None]:
    timer = threading.Timer(_SLOW_START_SECONDS, _notify_once("Waiting for your relay to start…"))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _notify_once(message: str) -> Callable[[], None]:
    context = click.get_current_context(silent=True)
    is_sent = False

    def notify() -> None:
        nonlocal is_sent
        if context and not is_sent:  # Completion has no context, and must print nothing.
            is_sent = True
            with context.scope(cleanup=False):
                output.write_notice("waiting", message)

    return notify
