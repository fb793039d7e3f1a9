"""Start and stop an agent: take its lease, connect, and run a `Harness` while it holds it."""

import asyncio
import logging
import shutil
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from typing import Any, TypeVar

from buzz_agents.harness.approvals.rules import RuleBook
from buzz_agents.harness.config import environment
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.harness import Harness
from buzz_agents.harness.sandboxing import unfinished_watch
from buzz_agents.harness.sandboxing.sandbox import SandboxContext
from buzz_agents.harness.sandboxing.unfinished_watch import RenamedFile
from buzz_agents.harness.state.checkpoint_sync import CheckpointSync
from buzz_agents.harness.state.lease import Lease
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import LeaseTerm
from buzz_agents.harness.tasks import adoption
from buzz_agents.harness.turn import hooks
from buzz_agents.harness.wiring import HarnessParts
from buzz_agents.sandbox.support import ASKS_MEANWHILE
from buzz_core.client.live_client import LiveClient
from buzz_core.client.transport import failures
from buzz_core.errors import Banned, BuzzError
from buzz_core.local.keyfile import ensure_keys
from buzz_core.local.process_lock import ProcessLock
from buzz_core.protocol import tags
from buzz_core.protocol.agents import permits
from buzz_core.protocol.agents.jobs import ENDINGS
from buzz_core.protocol.chat import channels, presence
from buzz_core.protocol.kinds import DELETE_KINDS, MESSAGE_KINDS, Kind
from buzz_core.text import one_line

log = logging.getLogger(__name__)

T = TypeVar("T")

_GUEST_SECONDS = 90 * 86400
_RULES_SECONDS = 3
_BANNED = (
    "The relay has banned this agent's key or its owner's, so it stops. If its owner deleted it, "
    "create a new agent. Otherwise start it again once the ban has ended or been lifted."
)


def run_agent(config: HarnessConfig, prepare: Callable[[], None] | None = None) -> None:
    """Run until a signal or `!shutdown`. `prepare` is called once the agent's folder is locked."""
    lock = ProcessLock(config.state)
    with (
        lock.claim("This agent is already running on this machine. Stop that one first."),
        closing(Ledger(config.state / "ledger.db")) as ledger,
    ):
        if environment.key_variables(config):
            ensure_keys(config.key_file, config.identity.keys)
        # Left by a harness that was killed, they could still answer what is about to be retried.
        for process_tree in ledger.process_trees():
            process_tree.end()
            ledger.forget_process_tree(process_tree)
        renamed = unfinished_watch.finish(config)
        shutil.rmtree(config.run_folder, ignore_errors=True)
        for home in config.state.glob("guests/*/home"):
            if time.time() - home.stat().st_mtime > _GUEST_SECONDS:
                shutil.rmtree(home.parent, ignore_errors=True)
        if prepare:
            prepare()
        try:
            asyncio.run(_run(config, lock, ledger, renamed))
        except Banned:
            # It exits with 0, since a supervisor would start it again for ever after a failure.
            lock.keep_stopped()
            print(f"buzz-acp: {_BANNED}", file=sys.stderr)


async def _run(
    config: HarnessConfig, lock: ProcessLock, ledger: Ledger, renamed: list[RenamedFile]
) -> None:
    stopping = asyncio.Event()
    lease = Lease(config, ledger, config.settings.takeover_timeout)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, stopping.set)
    async with lease.connected():
        while not stopping.is_set():
            if (term := await _until_any(lease.acquire(lock.announce_ready), stopping)) is None:
                return
            await _serve(config, lock, ledger, renamed, term, stopping)
            if not term.lost.is_set() or lock.is_kept_stopped():
                return


async def _serve(
    config: HarnessConfig,
    lock: ProcessLock,
    ledger: Ledger,
    renamed: list[RenamedFile],
    term: LeaseTerm,
    stopping: asyncio.Event,
) -> None:
    """Answer until it is stopped, or loses the lease."""
    kinds = {Kind.EDIT, Kind.JOB_REQUEST, *ENDINGS, *DELETE_KINDS, *MESSAGE_KINDS}
    kinds.update(*(rule.kinds for rule in config.rules))

    async def connect() -> LiveClient:
        return await stack.enter_async_context(
            LiveClient.connect(config.relay, config.identity, kinds)
        )

    async def run_hook(client: LiveClient, hook: str) -> None:
        if hook in config.hooks:
            rules = RuleBook(config, ledger)
            with suppress(BuzzError, TimeoutError):  # It may need none.
                async with asyncio.timeout(_RULES_SECONDS):
                    wanted = permits.rules_of(config.owner or "", client.me)
                    rules.take(await client.http.query_all(wanted))
            alone = hooks.RulesOnlyApprovals(rules)
            await hooks.run(
                SandboxContext(config=config, client=client, term=term, approvals=alone), hook
            )

    async def start() -> tuple[LiveClient, Harness]:
        client = await (connect() if term.is_at_launch else failures.retry_until_online(connect))
        if not config.settings.no_presence:
            await stack.enter_async_context(_showing_presence(client, term))
        started = tags.next_timestamp()
        checkpoint_sync = CheckpointSync(
            client=client, ledger=ledger, budget=config.budget, term=term
        )
        _warn(config)
        await checkpoint_sync.restore()
        await adoption.adopt(config, client, ledger)
        await _join(client, config.joins)
        await run_hook(client, "on_start")
        parts = HarnessParts(
            config=config,
            client=client,
            ledger=ledger,
            checkpoint_sync=checkpoint_sync,
            term=term,
            started=started,
            renamed_at_start=renamed,
        )
        return client, Harness(parts)

    async with AsyncExitStack() as stack:
        # A start is cancelled, or a slow hook would outlive a harness that is then killed.
        if (running := await _until_any(start(), stopping, term.lost)) is None:
            return
        client, harness = running
        lock.announce_ready()
        log.info("Online at %s as %s", config.relay, config.identity.keys.npub)
        for event in (stopping, term.lost):
            waiting = asyncio.create_task(event.wait())
            waiting.add_done_callback(lambda _: harness.stop())
            stack.callback(waiting.cancel)
        try:
            await harness.run()
        finally:
            try:
                await run_hook(client, "on_stop")
            except BuzzError as error:
                log.warning("%s", error)
        if harness.was_shut_down_by_owner:
            lock.keep_stopped()


@asynccontextmanager
async def _showing_presence(client: LiveClient, term: LeaseTerm) -> AsyncIterator[None]:
    """Show as online, and at the end as offline unless another harness may have taken over."""
    client.sync.shows_presence = True
    try:
        await client.send_ephemeral(presence.announce(presence.PresenceStatus.ONLINE))
        yield
    finally:
        client.sync.shows_presence = term.is_confirmed


async def _until_any(work: Coroutine[Any, Any, T], *events: asyncio.Event) -> T | None:
    """Return what `work` does, or cancel it if one of the events comes first."""
    task = asyncio.create_task(work)
    waits = [asyncio.create_task(event.wait()) for event in events]
    await asyncio.wait([task, *waits], return_when=asyncio.FIRST_COMPLETED)
    for each in (task, *waits):
        each.cancel()
    await asyncio.wait([task])
    return None if task.cancelled() else task.result()


async def _join(client: LiveClient, names: tuple[str, ...]) -> None:
    for name in names:
        try:
            if (conversation := client.state.named(name)) is None:
                raise channels.not_found(name)
            await client.join(conversation)
        except BuzzError as error:
            log.warning("It subscribes to #%s, but is not in it. %s", one_line(name), error)


def _warn(config: HarnessConfig) -> None:
    if not config.owner:
        log.warning("It has no owner, so it answers nothing. Set BUZZ_AUTH_TAG or --agent-owner.")
    if config.lacks_sandbox:
        log.warning("%s", config.support)
        log.warning(ASKS_MEANWHILE)
    elif not config.is_sandboxed:
        log.warning(
            "Its sandbox is off: what it runs can read and change all that this account can."
        )
    if config.never_asks and not config.is_sandboxed:
        log.warning("It asks no permission: whoever it answers can run anything as this account.")
    if config.gate.is_shared:
        log.warning("Others can give it work, on this machine and at its owner's cost.")
