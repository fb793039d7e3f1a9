"""Hold a sandbox's processes to a number and to an amount of memory."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from buzz_core.text import size_label

if TYPE_CHECKING:
    import psutil


class Limits(msgspec.Struct, frozen=True):
    memory_bytes: int
    processes: int

    @classmethod
    def of(cls, memory_mb: int, processes: int) -> "Limits":
        """With no figure, memory is half of the machine's."""
        return cls(
            memory_mb * 10**6 or os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2,
            processes,
        )

    @property
    def tasks(self) -> int:
        """For the kernel, which counts threads too. It stops a fork bomb between two checks."""
        return 4 * self.processes + 1024

    def excess(
        self, processes: Sequence["psutil.Process"], from_turns: Sequence["psutil.Process"]
    ) -> tuple[list["psutil.Process"], str]:
        """Return the processes to end, and why."""
        if len(processes) > self.processes:
            return [*from_turns], f"its commands ran over {self.processes:,} processes"
        sizes = {each: _own_memory(each) for each in processes}
        if sum(sizes.values()) > self.memory_bytes:
            largest = max(sizes, key=sizes.__getitem__)
            return [largest], f"its processes used over {size_label(self.memory_bytes)} of memory"
        return [], ""


def _own_memory(process: "psutil.Process") -> int:
    import psutil  # Late: the client imports this module, and needs no process.

    with suppress(psutil.Error):
        memory = process.memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))
    return 0
