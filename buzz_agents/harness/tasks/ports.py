"""Report the ports that each task listens on, and forward them to this machine's loopback."""

import asyncio
import errno
import getpass
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from buzz_agents.checkouts.in_use import InUseLock
from buzz_agents.harness.acp.pool import RuntimePool
from buzz_agents.harness.sandboxing.servers import SandboxServers
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.task import AgentTask
from buzz_agents.sandbox.connections import PortForward
from buzz_agents.sandbox.hosts import Address
from buzz_agents.sandbox.isolation import LOOPBACK
from buzz_core.errors import BuzzError, InvalidInput, NotFound

_TICK_SECONDS = 0.5
_LOOKING_SHARE = 0.05
"""Of its time, at most this goes into looking for ports."""
_MAX_TICK_SECONDS = 3


@dataclass
class _ServingTask:
    """A task in which something listens or is forwarded."""

    task: AgentTask
    hold: InUseLock
    forwards: dict[int, PortForward] = field(default_factory=dict)
    served_by: dict[int, SandboxServers] = field(default_factory=dict)
    """A forward lasts as long as its sandbox, so that a server can restart."""

    def follow(self, by_port: dict[int, SandboxServers], sandboxes: list[SandboxServers]) -> None:
        known = self.served_by | by_port
        self.served_by = {x: known[x] for x in self.forwards if known.get(x) in sandboxes}
        for port, forward in list(self.forwards.items()):
            if port not in self.served_by:
                self.forwards.pop(port).close()
            elif forward.is_in_use:
                self.served_by[port].connected_at = time.monotonic()


@dataclass
class _Shell:
    task: AgentTask
    servers: SandboxServers
    reserved: set[int]
    """Ports that its sandbox has listened on from its start, and that have no forward yet."""
    forwards: dict[int, PortForward] = field(default_factory=dict)
    """From its own loopback to the agent's servers."""


@dataclass(kw_only=True)
class TaskPorts:
    pool: RuntimePool
    registry: TaskRegistry
    reporter: TaskReporter
    on_use: Callable[[], None]
    """Called again and again while a shell is open or a server listens."""

    def __post_init__(self) -> None:
        self.woken = asyncio.Event()
        self._serving: dict[str, _ServingTask] = {}
        self._shells: list[_Shell] = []
        self._looking = asyncio.Lock()
        self._is_stopped = False

    async def run(self) -> None:
        while True:
            self.woken.clear()
            started = time.monotonic()
            await self.look()
            if self._shells or self._serving:
                self.on_use()
            if self._shells or self.pool.task_slots():
                pause = (time.monotonic() - started) / _LOOKING_SHARE
                await asyncio.sleep(min(max(_TICK_SECONDS, pause), _MAX_TICK_SECONDS))
            else:
                await self.woken.wait()

    async def look(self) -> None:
        async with self._looking:
            for slot in self.pool.task_slots():
                if slot.sandbox:
                    await slot.sandbox.servers.look(None if slot.lent_to else slot.used_at)
            for shell in list(self._shells):
                await shell.servers.look()
                await self._lead_to_agent(shell)
            self.update()

    def update(self) -> None:
        """Call when a sandbox has ended."""
        by_task = self._by_task()
        for task_id in {*self._serving, *by_task}:
            self._update(task_id, by_task.get(task_id, []))

    def stop(self) -> None:
        self._is_stopped = True
        self.update()

    def of_agent(self, task: AgentTask) -> list[int]:
        return sorted({port for each in self._agents(task.id) for port in each.hosts})

    @contextmanager
    def with_shell(
        self, task: AgentTask, servers: SandboxServers, reserved: list[int]
    ) -> Iterator[None]:
        self._shells.append(shell := _Shell(task, servers, set(reserved)))
        self.woken.set()
        try:
            yield
        finally:
            self._shells.remove(shell)
            for forward in shell.forwards.values():
                forward.close()
            self.update()

    async def forward(self, task: AgentTask, typed: str) -> str:
        """Return where the port can be reached, in words for the owner."""
        if not (typed.isascii() and typed.isdigit() and 0 < (port := int(typed[:6])) < 2**16):
            raise InvalidInput("A port is a number from 1 to 65535.")
        await self.look()
        if (servers := self._listening(task.id, port)) is None or task.id not in self._serving:
            others = ", ".join(map(str, task.record.ports[:10]))
            raise NotFound(
                f"Nothing in that task listens on port {port}{f', only on {others}' * bool(others)}"
                ". Ask me to start the server and leave it running, or start it in "
                f"`buzz --as-me tasks shell {task.id[:8]}`."
            )
        if not servers.has_own_network:
            return f"It needs no forwarding. {_how_to_reach(Address(servers.hosts[port], port))}"
        serving, servers.connected_at = self._serving[task.id], time.monotonic()
        try:
            if port not in serving.forwards:
                connect = partial(self._connect, task.id, port)
                serving.forwards[port] = PortForward(self._new_listener(), connect)
            local = serving.forwards[port].port
            self.update()
            (await servers.new_socket(socket.AF_INET)).close()
        except OSError as error:
            if broken := serving.forwards.pop(port, None):
                broken.close()
                self.update()
            raise BuzzError(
                f"Cannot forward port {port}: {error.strerror or 'no answer'}. "
                "End the server with !cancel, or leave its shell, and start it again."
            ) from None
        return f"Port {port} is forwarded. {_how_to_reach(Address(LOOPBACK, local))}"

    def _new_listener(self) -> socket.socket:
        """Never on the server's own number, at which the owner's clients expect their own."""
        sandboxes = filter(None, (slot.sandbox for slot in self.pool.task_slots()))
        granted = {x.port for each in sandboxes for x in each.access.local_addresses()}
        with ExitStack() as passed_over:
            while (listener := socket.create_server((LOOPBACK, 0))).getsockname()[1] in granted:
                passed_over.enter_context(listener)
        return listener

    def _update(self, task_id: str, sandboxes: list[SandboxServers]) -> None:
        serving = self._serving.get(task_id)
        by_port = {port: each for each in reversed(sandboxes) for port in each.hosts}
        if serving is None and by_port and (task := self.registry.get(task_id)):
            if hold := InUseLock.take(task.checkout):
                serving = self._serving[task_id] = _ServingTask(task, hold)
            elif task.checkout.exists:  # Another agent is looking at whether it can go.
                return
        if by_port and (serving is None or serving.hold.is_lost):
            for each in self._agents(task_id):
                each.end()
            by_port, sandboxes = {}, []
        if serving is None:
            return
        serving.follow(by_port, sandboxes)
        if not (by_port or serving.forwards):
            self._serving.pop(task_id).hold.close()
        task, ports = serving.task, tuple(sorted(by_port))
        forwarded = {x: serving.forwards[x].port for x in ports if x in serving.forwards}
        if (ports, forwarded) != (task.record.ports, task.record.forwarded):
            self.reporter.update(task, ports=ports, forwarded=forwarded, is_stored=False)
            self.reporter.update_state(task)

    async def _lead_to_agent(self, shell: _Shell) -> None:
        """A port that the shell has taken for a server of its own stays that server's."""
        if not shell.servers.has_own_network:
            return
        wanted, shell.reserved = {*self.of_agent(shell.task), *shell.reserved}, set()
        for port in shell.forwards.keys() - wanted:
            shell.forwards.pop(port).close()
        for port in wanted - shell.forwards.keys() - shell.servers.hosts.keys():
            with suppress(OSError):
                listener = await shell.servers.listen(LOOPBACK, port)
                connect = partial(self._connect, shell.task.id, port, is_to_agent=True)
                shell.forwards[port] = PortForward(listener, connect)
                if shell not in self._shells:
                    shell.forwards.pop(port).close()
        for port, forward in shell.forwards.items():
            if forward.is_in_use and (servers := self._listening(shell.task.id, port, True)):
                servers.connected_at = time.monotonic()

    async def _connect(self, task_id: str, port: int, is_to_agent: bool = False) -> socket.socket:
        if servers := self._listening(task_id, port, is_to_agent):
            return await servers.connect(port)
        raise OSError(errno.ECONNREFUSED, "nothing listens there")

    def _listening(self, task_id: str, port: int, is_agents: bool = False) -> SandboxServers | None:
        sandboxes = self._agents(task_id) if is_agents else self._by_task().get(task_id, [])
        return next((each for each in sandboxes if port in each.hosts), None)

    def _agents(self, task_id: str) -> list[SandboxServers]:
        return [slot.sandbox.servers for slot in self.pool.slots_of(task_id) if slot.sandbox]

    def _by_task(self) -> dict[str, list[SandboxServers]]:
        """Where two have the same port, the first counts."""
        found: dict[str, list[SandboxServers]] = defaultdict(list)
        for shell in self._shells:
            found[shell.task.id].append(shell.servers)
        for slot in self.pool.task_slots():
            if slot.sandbox and slot.last_used_by.task:
                found[slot.last_used_by.task].append(slot.sandbox.servers)
        return {} if self._is_stopped else found


def _how_to_reach(address: Address) -> str:
    login = socket.gethostname()
    with suppress(KeyError, OSError):  # A container's account may have no name.
        login = f"{getpass.getuser()}@{login}"
    tunnel = f"ssh -N -L {address.port}:{address.authority} {login}"
    return f"Open http://{address.authority}/ on my machine. From another, first run: {tunnel}"
