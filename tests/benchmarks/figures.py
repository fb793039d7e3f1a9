"""What several benchmarks measure."""

import statistics
from pathlib import Path

import psutil


def cpu_seconds(*pids, with_ended_children=False):
    fields = 4 if with_ended_children else 2
    return sum(sum(psutil.Process(pid).cpu_times()[:fields]) for pid in pids)


def tree_cpu_seconds(pid):
    """Of a process and of its children that still run."""
    return cpu_seconds(pid, *(each.pid for each in psutil.Process(pid).children(recursive=True)))


def peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def p95(values):
    return statistics.quantiles(values, n=20)[-1]
