"""What `buzz` says while its relay is silent, and when it gives up."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from buzz_agents.cli.common import output
from buzz_core.client.transport import failures, slow_relay
from buzz_core.errors import Unreachable
from buzz_core.nostr.address import RelayAddress

_SLOW_START_SECONDS = 5


@contextmanager
def watching(relay: RelayAddress) -> Iterator[None]:
    """Say once that the relay is slow. If it cannot be reached, say what may have arrived."""
    watcher = slow_relay.SlowRelayWatcher(_notice(f"Waiting for the relay at {relay}…"))
    token = slow_relay.watcher.set(watcher)
    try:
        yield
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
def starting() -> Iterator[None]:
    timer = threading.Timer(_SLOW_START_SECONDS, _notice("Waiting for your relay to start…"))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _notice(message: str) -> Callable[[], None]:
    context, is_said = click.get_current_context(silent=True), False

    def say() -> None:
        nonlocal is_said
        if context and not is_said:  # Completion has no context, and must print nothing.
            is_said = True
            with context.scope(cleanup=False):
                output.remark("waiting", message)

    return say
