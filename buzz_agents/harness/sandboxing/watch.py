"""Watch a running sandbox: its limits, its runtime's login, and the files that the host runs."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from buzz_agents.harness import processes
from buzz_agents.harness.processes import ProcessTree
from buzz_agents.harness.sandboxing.plan import SandboxPlan
from buzz_agents.harness.sandboxing.unfinished_watch import HostFilesRecord
from buzz_agents.harness.scheduling.request import HEARTBEAT, ConversationKey
from buzz_agents.sandbox.limits import Limits

log = logging.getLogger(__name__)

CHECK_SECONDS = 1


class SandboxWatch:
    def __init__(
        self,
        plan: SandboxPlan,
        tree: ProcessTree,
        limits: Limits,
        record: HostFilesRecord,
        on_set_aside: Callable[[Path, Path], None],
        on_excess: Callable[[str], None],
    ) -> None:
        self._plan, self._tree, self._limits, self._record = plan, tree, limits, record
        self._on_set_aside, self._on_excess = on_set_aside, on_excess
        self.is_outdated = False
        """Whether the owner has changed a file that it protects, so that a new one must start."""
        self.is_in_a_turn = False
        self.is_running_a_tool: Callable[[], bool] = bool
        self.is_held: Callable[[], bool] = bool
        """Whether its runtime has been waiting for the owner since before the last check."""
        self.has_ended_a_tool = False
        """Since the last check. A runtime may use tools between turns."""
        self._runtimes_own: set[int] = set()
        self._switches: dict[psutil.Process, int] = {}
        """For each process that a turn has started, how often it has run."""
        self._latest = HEARTBEAT
        self._started_in: dict[psutil.Process, ConversationKey] = {}
        self._owners_files: set[Path] = set()
        self._checking = asyncio.Lock()

    async def run(self) -> None:
        """Return when the sandbox must end."""
        while not self.is_outdated:
            await asyncio.sleep(CHECK_SECONDS)
            await self.check()

    def begin_turn(self, key: ConversationKey) -> None:
        self._latest = key
        if not self._switches:
            self._runtimes_own = {each.pid for each in self._tree.members()}
        self.is_in_a_turn = True
        self._record.keep(True)

    async def end_turn(self) -> None:
        await self.check(is_thorough=True)
        self.is_in_a_turn = False
        self._update_record()

    def end_detached(self, place: ConversationKey) -> bool:
        """The runtime's children stay, since one may be an MCP server that its session needs."""
        ending = []
        for process, key in self._started_in.items():
            with suppress(psutil.Error):
                # The sandbox's first process adopts those that have lost their parent.
                parent = process.parent()
                if place.includes(key) and parent and parent.ppid() == self._tree.pid:
                    ending += [process, *process.children(recursive=True)]
        processes.end(ending)
        return bool(ending)

    async def check(self, *, is_thorough: bool = False) -> None:
        async with self._checking:
            has_ended_a_tool, self.has_ended_a_tool = self.has_ended_a_tool, False
            is_busy = self.is_in_a_turn or self.is_running_a_tool()
            is_at_work = has_ended_a_tool or (is_busy and not self.is_held())
            is_thorough |= has_ended_a_tool
            try:
                moved, excess = await asyncio.to_thread(self._check, is_thorough, is_at_work)
            except Exception:  # Whatever the cause, it must not go on unwatched.
                log.exception("Could not check its sandbox")
                self.is_outdated = True
                return
            self._update_record()
        for path, new in moved:
            self._on_set_aside(path, new)
        if excess:
            self._on_excess(excess)

    def _update_record(self) -> None:
        is_busy = self.is_in_a_turn or self.is_running_a_tool() or self.has_ended_a_tool
        self._record.keep(is_busy or bool(self._switches))

    def _check(self, is_thorough: bool, is_at_work: bool) -> tuple[list[tuple[Path, Path]], str]:
        self._plan.home.exchange_logins()
        earlier = self._switches
        excess = self._check_processes() if is_at_work or self.is_in_a_turn or earlier else ""
        is_thorough |= bool(earlier) and not self._switches  # The last of them has ended.
        new = [
            (files, path)
            for files in self._plan.host_files
            for path in files.unprotected(is_thorough=is_thorough)
            if path not in self._owners_files
        ]
        # Nothing tells who made a file, so it is the owner's only if nothing inside has run.
        has_run = earlier != {each: _switches_of(each) for each in self._switches}
        may_be_the_agents = is_at_work or has_run or self.has_ended_a_tool
        moved = []
        for files, path in new if may_be_the_agents else ():
            try:
                moved.append((path, files.set_aside(path)))
            except OSError as error:
                log.error("Could not rename %s, which your machine may run: %s", path, error)
                self.is_outdated = True
        has_lost_a_mount = any(files.has_lost_a_mount for files in self._plan.host_files)
        self._owners_files.update(path for _, path in new if not may_be_the_agents)
        self.is_outdated |= has_lost_a_mount or bool(self._owners_files)
        return moved, excess

    def _check_processes(self) -> str:
        """Return which limit they have passed, if any."""
        members = self._tree.members()
        from_turns = [each for each in members if each.pid not in self._runtimes_own]
        self._switches = {each: _switches_of(each) for each in from_turns}
        self._started_in = {each: self._started_in.get(each, self._latest) for each in from_turns}
        ending, why = self._limits.excess(members, from_turns)
        processes.end(ending)
        return why


def _switches_of(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return sum(process.num_ctx_switches())
    return 0
