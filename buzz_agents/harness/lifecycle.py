"""Start and stop an agent: take its lease, connect, and run a `Harness` while it holds it."""

import asyncio
import logging
import signal
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, closing
from typing import Any, TypeVar

from buzz_agents.harness.acp import processes
from buzz_agents.harness.config.settings import HarnessConfig, Permissions
from buzz_agents.harness.harness import Harness
from buzz_agents.harness.state.checkpoint_sync import CheckpointSync
from buzz_agents.harness.state.lease import Lease
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import Term
from buzz_agents.harness.turn import hooks
from buzz_core.client.live_client import LiveClient
from buzz_core.client.transport import failures
from buzz_core.errors import Banned, BuzzError
from buzz_core.local.keyfile import ensure_keys
from buzz_core.local.process_lock import ProcessLock
from buzz_core.protocol import channels, presence, tags
from buzz_core.protocol.jobs import ENDINGS
from buzz_core.protocol.kinds import DELETE_KINDS, MESSAGE_KINDS, Kind
from buzz_core.text import one_line

log = logging.getLogger(__name__)

T = TypeVar("T")

_BANNED = (
    "The relay has banned this agent's key, so it stops. Its owner deleted it, or an admin banned "
    "it. Create a new agent, or ask an admin to lift the ban."
)


def run_agent(
    config: HarnessConfig, takeover_timeout: float, prepare: Callable[[], None] | None = None
) -> None:
    """Run until a signal or `!shutdown`. `prepare` is called once the agent's folder is locked."""
    lock = ProcessLock(config.state)
    with (
        lock.claim("This agent is already running on this machine. Stop that one first."),
        closing(Ledger(config.state / "ledger.db")) as ledger,
    ):
        ensure_keys(config.key_file, config.identity.keys)
        # Left by a harness that was killed, they could still answer what is about to be retried.
        for family in ledger.families():
            processes.end(family.members())
            ledger.forget_family(family)
        if prepare:
            prepare()
        try:
            asyncio.run(_run(config, lock, ledger, takeover_timeout))
        except Banned:
            # It exits with 0, since a supervisor would start it again for ever after a failure.
            lock.keep_stopped()
            print(f"buzz-acp: {_BANNED}", file=sys.stderr)


async def _run(
    settings: HarnessConfig, instance: ProcessLock, ledger: Ledger, timeout: float
) -> None:
    stopping, lease = asyncio.Event(), Lease(settings, ledger, timeout)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, stopping.set)
    async with lease.connected():
        while not stopping.is_set():
            if (term := await _unless(lease.acquire(instance.announce_ready), stopping)) is None:
                return
            await _serve(settings, instance, ledger, term, stopping)
            if not term.lost.is_set() or instance.is_kept_stopped():
                return


async def _serve(
    settings: HarnessConfig,
    instance: ProcessLock,
    ledger: Ledger,
    term: Term,
    stopping: asyncio.Event,
) -> None:
    """Answer until it is stopped, or loses the lease."""
    kinds = {Kind.EDIT, Kind.JOB_REQUEST, *ENDINGS, *DELETE_KINDS, *MESSAGE_KINDS}
    kinds.update(*(rule.kinds for rule in settings.rules))

    async def connect() -> LiveClient:
        return await stack.enter_async_context(
            LiveClient.connect(settings.relay, settings.identity, kinds)
        )

    async def start() -> Harness:
        member = await (connect() if term.is_at_launch else failures.retry_until_online(connect))
        if not settings.no_presence:
            await stack.enter_async_context(_present(member, term))
        started, keeper = (
            tags.next_timestamp(),
            CheckpointSync(member, ledger, settings.budget, term),
        )
        _warn(settings)
        await keeper.restore()
        await _join(member, settings.joins)
        await hooks.run(settings, "on_start")
        return Harness(settings, member, ledger, keeper, term, started)

    async with AsyncExitStack() as stack:
        # A start is cancelled, or a slow hook would outlive a harness that is then killed.
        if (harness := await _unless(start(), stopping, term.lost)) is None:
            return
        instance.announce_ready()
        log.info("Online at %s as %s", settings.relay, settings.identity.keys.npub)
        for event in (stopping, term.lost):
            waiting = asyncio.create_task(event.wait())
            waiting.add_done_callback(lambda _: harness.stop())
            stack.callback(waiting.cancel)
        try:
            await harness.run()
        finally:
            try:
                await hooks.run(settings, "on_stop")
            except BuzzError as error:
                log.warning("%s", error)
        if harness.shut_down_by_owner:
            instance.keep_stopped()


@asynccontextmanager
async def _present(member: LiveClient, term: Term) -> AsyncIterator[None]:
    """Show as online, and at the end as offline unless another harness may have taken over."""
    member.sync.shows_presence = True
    try:
        await member.signal(presence.announce(presence.PresenceStatus.ONLINE))
        yield
    finally:
        member.sync.shows_presence = term.is_confirmed


async def _unless(work: Coroutine[Any, Any, T], *events: asyncio.Event) -> T | None:
    """Return what `work` does, or cancel it if one of the events comes first."""
    task = asyncio.create_task(work)
    waits = [asyncio.create_task(event.wait()) for event in events]
    await asyncio.wait([task, *waits], return_when=asyncio.FIRST_COMPLETED)
    for each in (task, *waits):
        each.cancel()
    await asyncio.wait([task])
    return None if task.cancelled() else task.result()


async def _join(member: LiveClient, names: tuple[str, ...]) -> None:
    for name in names:
        try:
            if (conversation := member.state.named(name)) is None:
                raise channels.not_found(name)
            await member.join(conversation)
        except BuzzError as error:
            log.warning("It subscribes to #%s, but is not in it. %s", one_line(name), error)


def _warn(settings: HarnessConfig) -> None:
    if not settings.owner:
        log.warning("It has no owner, so it answers nothing. Set BUZZ_AUTH_TAG or --agent-owner.")
    if settings.permissions is Permissions.BYPASS:
        log.warning("It asks no permission: whoever it answers can run anything as this account.")
    if settings.gate.is_shared:
        log.warning("Others can give it work, on this machine and at its owner's cost.")
