"""One command with its proxy and its signer, from its start to the end of its last process."""

import asyncio
import logging
import secrets
import shutil
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from buzz_agents import shims
from buzz_agents.checkouts.in_use import InUseLock
from buzz_agents.config import providers
from buzz_agents.harness import processes
from buzz_agents.harness.config import environment
from buzz_agents.harness.config.environment import ServerVariables
from buzz_agents.harness.config.harness_config import HarnessConfig, McpServer
from buzz_agents.harness.processes import ProcessTree
from buzz_agents.harness.sandboxing import blocked, shell_home
from buzz_agents.harness.sandboxing.access import Approvals, SandboxAccess
from buzz_agents.harness.sandboxing.plan import SandboxPlan, SandboxPurpose
from buzz_agents.harness.sandboxing.servers import SandboxServers
from buzz_agents.harness.sandboxing.unfinished_watch import HostFilesRecord, RenamedFile
from buzz_agents.harness.sandboxing.watch import CHECK_SECONDS, SandboxWatch
from buzz_agents.harness.scheduling.request import HEARTBEAT, ConversationKey
from buzz_agents.harness.signer import Signer
from buzz_agents.harness.state.term import LeaseTerm
from buzz_agents.sandbox import variables as sandbox_variables
from buzz_agents.sandbox.isolation import LOOPBACK, Isolation, Stream
from buzz_agents.sandbox.layout import Layout
from buzz_agents.sandbox.limits import Limits
from buzz_agents.sandbox.proxy import Proxy
from buzz_core.client.live_client import LiveClient
from buzz_core.local.files import private_folder
from buzz_core.nostr import Template
from buzz_core.protocol.agents.permits import PermitKind

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class SandboxContext:
    """What all of a harness's sandboxes share."""

    config: HarnessConfig
    client: LiveClient
    term: LeaseTerm
    approvals: Approvals
    tag_post: Callable[[Template], Template] = lambda post: post
    renamed_at_start: list[RenamedFile] = field(default_factory=list)
    """The owner is asked about these in the first turn that has a request."""


class Sandbox:
    """Where the agent has none, this still gives the command a signer, and ends its processes."""

    process: asyncio.subprocess.Process
    tree: ProcessTree

    def __init__(self, sandbox_context: SandboxContext, purpose: SandboxPurpose) -> None:
        self._config = config = sandbox_context.config
        self._approvals = sandbox_context.approvals
        self._renamed_at_start = sandbox_context.renamed_at_start
        self.purpose = purpose
        self.access = SandboxAccess(config, sandbox_context.approvals)
        self.run_folder = config.run_folder / secrets.token_hex(4)
        """For files that the command only reads."""
        self.on_excess: Callable[[str], None] = lambda why: None
        self._limits = Limits.of(config.settings.memory_limit, config.settings.process_limit)
        support = config.sandbox
        self._isolation = support.isolation(self._limits) if support else Isolation()
        self.servers = SandboxServers(self._isolation)
        self.why_ended = ""
        """If it has ended its own command."""
        self._signer = Signer(
            sandbox_context.client,
            config.owner,
            sandbox_context.term,
            purpose.guests,
            self.access.push_refusal,
            self._request_access,
            is_sandboxed=config.is_sandboxed,
            asker=lambda: self.access.asker(),
            tag_post=sandbox_context.tag_post,
            delegates_to=config.settings.delegates_to,
        )
        self._signer_port = self._isolation.reserve_port() if purpose.is_the_agent else 0
        self.mcp_servers: list[McpServer] = []
        self._proxy = Proxy(self.access.is_open, self.access.host_refusal)
        self._watch: SandboxWatch | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._open = AsyncExitStack()
        self._open.callback(self._isolation.close)
        self._open.callback(shutil.rmtree, self.run_folder, ignore_errors=True)
        self.seconds_held: Callable[[], float] = float

    @property
    def own_processes(self) -> int:
        return self._isolation.own_processes

    async def start(self, output: Stream, more_variables: Mapping[str, str] | None = None) -> None:
        """Raise `OSError` if the command cannot start. Call `close` in any case."""
        config, purpose = self._config, self.purpose
        private_folder(self.run_folder)
        if purpose.checkout and (hold := InUseLock.take(purpose.checkout)):
            self._open.callback(hold.close)
        layout, inherited, local = Layout(), environment.inherited_variables(), []
        common: dict[str, str] = {}
        if config.sandbox:
            plan = await asyncio.to_thread(SandboxPlan, config, purpose, self.run_folder)
            self.access.plan, proxy_port = plan, self._isolation.reserve_port()
            record = HostFilesRecord(self.run_folder, plan.host_files)
            record.keep(True)
            common = sandbox_variables.for_sandbox(plan.home.path, proxy_port)
            layout, inherited, local = (
                plan.layout,
                plan.variables | common,
                self.access.local_addresses(),
            )
            common |= plan.for_servers | ({"PS1": shell_home.PROMPT} if purpose.shell else {})
        marker = "" if self.own_processes else secrets.token_hex(8)
        common |= {processes.MARKER: marker} if marker else {}
        identity = self._signer.variables(self._signer_port) | environment.key_variables(config)
        variables = environment.for_runtime(config, purpose.guests, inherited, self.run_folder)
        variables = environment.with_identity(
            variables | common, identity if purpose.is_the_agent else {}
        )
        variables |= more_variables or {}
        for name in providers.SECRET_VARIABLES if purpose.runtime is None else ():
            variables.pop(name, None)
        self.mcp_servers = environment.mcp_servers(config, ServerVariables(common, identity))
        command = list(purpose.command)
        if purpose.runtime:
            self._isolation.companion = shims.command_of("buzz_agents.cli.preloaded")
            command += environment.mcp_arguments(self.mcp_servers, purpose.runtime, self.run_folder)
        ports = [each.on_loopback for each in local]
        ports += [(LOOPBACK, x) for x in purpose.shell.agents_ports] if purpose.shell else []
        self.process = await self._isolation.start(
            command, layout, purpose.folder(config), variables, output, ports
        )
        self.tree = ProcessTree.of(self.process.pid, marker)
        self._open.push_async_callback(self._end_processes)
        with suppress(OSError):  # It has exited, and its caller will say with what.
            if purpose.is_the_agent:
                await self._signer.start(await self._isolation.listen(LOOPBACK, self._signer_port))
                self._open.push_async_callback(self._signer.close)
            if self.access.plan:
                self._open.push_async_callback(self._proxy.close)
                self._proxy.serve(await self._isolation.listen(LOOPBACK, proxy_port))
                await self._start_watching(self.access.plan, record)

    async def is_up_to_date(self) -> bool:
        """Call before a turn. The owner may have changed the files that it protects."""
        if self._watch:
            await self._watch.check(is_thorough=True)
        return not (self._watch and self._watch.is_outdated)

    @asynccontextmanager
    async def turn(self, key: ConversationKey = HEARTBEAT) -> AsyncIterator[None]:
        """What changes meanwhile is taken as the agent's doing."""
        if self.purpose.checkout:
            await self.servers.begin(self.tree, has_runtime=self.purpose.runtime is not None)
        if self._watch is None:
            yield
            return
        self._watch.begin_turn(key)
        while self._renamed_at_start and self.access.asker():
            self.access.report_set_aside(*self._renamed_at_start.pop())
        try:
            await self._apply_rules()
            yield
        finally:
            await self._watch.end_turn()

    def end_detached(self, place: ConversationKey) -> bool:
        """End what earlier turns there have left running on its own. Return whether any had."""
        return self._watch is not None and self._watch.end_detached(place)

    def note_result(self, call: blocked.ToolOutput) -> None:
        if self._watch:
            self._watch.has_ended_a_tool = True
        self.access.report_blocked(call)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self._open.aclose()

    async def _end_processes(self) -> None:
        is_hook = self.purpose.is_the_agent and not self.purpose.runtime
        is_finished_hook = is_hook and self.process.returncode is not None
        if self.access.plan or not is_finished_hook:  # With no sandbox, a hook may start a service.
            self.tree.end()
        if self._watch:
            await self._watch.check(is_thorough=True)

    async def _start_watching(self, plan: SandboxPlan, record: HostFilesRecord) -> None:
        watch = SandboxWatch(
            plan, self.tree, self._limits, record, self.access.report_set_aside, self._tell_excess
        )
        self._watch = watch
        watch.is_held = lambda: self.seconds_held() > 2 * CHECK_SECONDS
        watch.is_running_a_tool = lambda: bool(self.access.running_commands())
        self._approvals.on_rules_changed.append(self._rules_changed)
        self._open.callback(self._approvals.on_rules_changed.remove, self._rules_changed)
        await self._apply_rules()

        async def end_when_outdated() -> None:
            await watch.run()
            log.info("Its sandbox no longer protects all that it should, so it starts anew.")
            self.why_ended = "a file that its sandbox protects was replaced"
            self.tree.end()

        self._spawn(end_when_outdated())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _rules_changed(self) -> None:
        if not self.purpose.permits <= self._approvals.granted(self.access.asker()):
            self.why_ended = "a rule for a path or a variable was revoked"
            self.tree.end()  # A running turn is tried again.
        self._spawn(self._apply_rules())

    async def _apply_rules(self) -> None:
        self._proxy.cut(self.access.may_reach)
        for address in self.access.local_addresses() if self._isolation.has_own_loopback else ():
            if not self._proxy.forwards(address):
                try:
                    self._proxy.serve(await self._isolation.listen(*address.on_loopback), address)
                except OSError as error:
                    log.warning("Cannot open %s in its sandbox: %s", address, error.strerror)

    async def _request_access(self, kind: str, target: str, why: str) -> str:
        answer = await self.access.request(PermitKind(kind), target.strip(), why)
        await self._apply_rules()
        return answer

    def _tell_excess(self, why: str) -> None:
        log.warning("Ended a process in its sandbox: %s.", why)
        self.on_excess(why)
