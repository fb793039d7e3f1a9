"""The `buzz-acp` command."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec
from click.core import ParameterSource

from buzz_agents.harness.acp import processes
from buzz_agents.harness.acp.runtime import Runtime
from buzz_agents.harness.acp.sessions import Offer
from buzz_agents.harness.config import environment, options
from buzz_agents.harness.config.flags import all_flags
from buzz_agents.harness.config.settings import HarnessConfig, Permissions
from buzz_agents.harness.harness import Harness
from buzz_agents.harness.state.checkpoint_sync import CheckpointSync
from buzz_agents.harness.state.lease import Lease
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import Term
from buzz_agents.harness.turn import hooks
from buzz_core import __version__
from buzz_core.client.live_client import LiveClient
from buzz_core.client.transport import failures
from buzz_core.errors import Banned, BuzzError, InvalidInput
from buzz_core.local.keyfile import ensure_keys
from buzz_core.local.process_lock import ProcessLock
from buzz_core.protocol import channels, leases, presence, tags
from buzz_core.protocol.jobs import ENDINGS
from buzz_core.protocol.kinds import DELETE_KINDS, MESSAGE_KINDS, Kind
from buzz_core.text import one_line

if TYPE_CHECKING:
    from buzz_agents.harness.config.persona import PersonaConfig

log = logging.getLogger(__name__)

T = TypeVar("T")

_BANNED = (
    "The relay has banned this agent's key, so it stops. Its owner deleted it, or an admin banned "
    "it. Create a new agent, or ask an admin to lift the ban."
)


@click.group(
    invoke_without_command=True,
    context_settings={
        "auto_envvar_prefix": "BUZZ_ACP",
        "help_option_names": ["-h", "--help"],
        "show_default": True,
    },
)
@all_flags
@click.option(
    "--takeover-timeout",
    default=leases.TIMEOUT_SECONDS,
    type=click.FloatRange(leases.MIN_TIMEOUT_SECONDS, leases.MAX_TIMEOUT_SECONDS),
    help="Seconds that it may be silent before a standby with the same key takes over.",
)
@click.version_option(__version__, prog_name="buzz-acp")
@click.pass_context
def buzz_acp(context: click.Context, /, **flags: Any) -> None:
    """Run an agent: hand its mentions to an ACP runtime, which answers with `buzz`.

    Each flag also has a variable: BUZZ_ACP_IDLE_TIMEOUT for --idle-timeout.
    """
    context.obj = flags
    if context.invoked_subcommand:
        return
    # A container's first process ignores a signal for which it has no handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    if context.get_parameter_source("private_key_file") is ParameterSource.COMMANDLINE:
        if context.get_parameter_source("private_key") is ParameterSource.COMMANDLINE:
            raise InvalidInput("Give --private-key or --private-key-file, not both.")
        flags["private_key"] = None  # A flag beats a variable.
    casting = _casting(context, flags)
    settings = options.settings_from(flags)
    settings = casting.applied_to(settings) if casting else settings
    instance = ProcessLock(settings.state)
    with (
        instance.claim("This agent is already running on this machine. Stop that one first."),
        closing(Ledger(settings.state / "ledger.db")) as ledger,
    ):
        ensure_keys(settings.key_file, settings.identity.keys)
        # Left by a harness that was killed, they could still answer what is about to be retried.
        for family in ledger.families():
            processes.end(family.members())
            ledger.forget_family(family)
        if casting:
            casting.unpack(settings)
        try:
            asyncio.run(_run(settings, instance, ledger, flags["takeover_timeout"]))
        except Banned:
            # With 0, since a supervisor would start it again for ever after a failure.
            instance.keep_stopped()
            click.echo(f"buzz-acp: {_BANNED}", err=True)


@buzz_acp.command()
@click.option("--agent-command", help="The ACP runtime.")
@click.option("--agent-args", help="Its arguments, separated by commas.")
@click.option("--json", "as_json", is_flag=True)
@click.pass_obj
def models(flags: dict[str, Any], /, as_json: bool, **runtime: str | None) -> None:
    """List the models that a runtime offers."""

    async def ask() -> dict[str, str]:
        given = {name: value for name, value in runtime.items() if value is not None}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(environment.WITHHELD)}
        process = await Runtime.start(options.runtime_command(flags | given), Path.cwd(), inherited)
        try:
            await process.introduce()
            opened = await process.ask("session/new", {"cwd": str(Path.cwd()), "mcpServers": []})
            return Offer.of(opened).model_names()
        finally:
            await process.stop()

    names = asyncio.run(ask())
    if as_json:
        click.echo(msgspec.json.encode([{"id": id_, "name": names[id_]} for id_ in names]))
    else:
        lines = (one_line(f"{id_}: {name}") for id_, name in names.items())
        click.echo("\n".join(lines) or "This runtime offers no choice of model.")


def _casting(context: click.Context, flags: dict[str, Any]) -> "PersonaConfig | None":
    if flags["persona_pack"] is None:
        if flags["persona_name"]:
            raise InvalidInput("--persona-name needs --persona-pack.")
        return None
    from buzz_agents.harness.config.persona import (
        PersonaConfig,  # Late: it costs memory that most never need.
    )

    casting = PersonaConfig(flags)
    if casting.command and context.get_parameter_source("agent_command") is ParameterSource.DEFAULT:
        flags["agent_command"] = casting.command
    return casting


def main() -> None:
    try:
        buzz_acp(prog_name="buzz-acp")
    except BuzzError as error:
        sys.exit(f"buzz-acp: {error}")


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
