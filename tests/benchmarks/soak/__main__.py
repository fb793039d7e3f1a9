"""Print the soak's tables in docs/benchmarks.md. It exits with 1 after a violation."""

import asyncio
import shutil
import sys
import tempfile
import time
from pathlib import Path

import click

from tests.benchmarks.soak import processes
from tests.benchmarks.soak.checks import Checks, half_changes
from tests.benchmarks.soak.faults import SHARES, Faults
from tests.benchmarks.soak.scene import scene_in
from tests.benchmarks.soak.work import Work

_PATIENCE_SECONDS = 60
_PROGRESS_SECONDS = 60
_EXIT_SECONDS = 10


async def soak(folder, total, per_second, tasks, seed):
    """Print what was done, and return the violations."""
    processes.adopt_orphans()
    violations = []
    try:
        async with scene_in(folder) as scene:
            work, began = Work(scene, seed), time.monotonic()
            faults, checks = Faults(scene, work, seed), Checks(scene, work)
            working = asyncio.create_task(work.run(tasks))
            watching = asyncio.create_task(_watch(scene, work, faults, violations))
            await faults.inject(total, per_second)
            seconds = time.monotonic() - began
            violations += await _finish(work, working)
            watching.cancel()
            violations += await checks.violations()
    finally:
        violations += (f"Process left: {x}" for x in await processes.end_those_left(_EXIT_SECONDS))
    _print_tables(scene, faults, checks, seconds)
    return list(dict.fromkeys(violations))


async def _watch(scene, work, faults, violations):
    while True:
        for _ in range(_PROGRESS_SECONDS):
            await asyncio.sleep(1)
            violations += half_changes(scene.project)
            processes.collect_orphans({each.child.pid for each in scene.programs})
        progress = f"{faults.counts.total()} faults, {work.steps} steps of work"
        print(f"{progress}. In flight: {', '.join(sorted(work.in_flight))}", file=sys.stderr)


async def _finish(work, working):
    """Wait for as long as the work gets on, and return what is then left."""
    work.is_ending, steps = True, None
    while not working.done() and steps != work.steps:
        steps = work.steps
        await asyncio.wait([working], timeout=_PATIENCE_SECONDS)
    if not working.cancel():
        working.result()
    return [f"Never finished: {each}" for each in work.in_flight]


def _print_tables(scene, faults, checks, seconds):
    print(f"{faults.counts.total():,} faults in {seconds:.0f} seconds.\n")
    victims = list(dict.fromkeys(victim for shares in SHARES.values() for victim in shares))
    print(f"| Fault | {' | '.join(victims)} | all |\n|{'---|' * (len(victims) + 2)}")
    for kind in SHARES:
        counts = [faults.counts[kind, victim] for victim in victims]
        print(f"| {kind} | {' | '.join(f'{x:,}' if x else '' for x in (*counts, sum(counts)))} |")
    rows = {f"{kind}, {how}": count for (kind, how), count in faults.details.items() if how}
    for program in scene.programs:
        rows |= {f"{program.name} exited: {line}": n for line, n in program.exits.items()}
    print("\n| | Count |\n|---|---|")
    for name, count in (*sorted(checks.done.items()), *sorted(rows.items())):
        print(f"| {name} | {count:,} |")


@click.command(help=__doc__)
@click.option("--faults", type=click.IntRange(1), default=10_000, show_default=True)
@click.option("--seed", default=1, show_default=True, help="For the faults and the work.")
@click.option("--per-second", default=18.0, show_default=True, help="Attempts at a fault.")
@click.option("--tasks", default=5, show_default=True, help="How many are open at once.")
@click.option("--keep", is_flag=True, help="Keep the logs and stores, as after a violation.")
def main(faults, seed, per_second, tasks, keep):
    folder = Path(tempfile.mkdtemp(prefix="soak"))
    violations = asyncio.run(soak(folder, faults, per_second, tasks, seed))
    print(f"\nViolations: {len(violations)}", *violations, sep="\n")
    if violations or keep:
        print(f"The logs and stores are in {folder}")
    else:
        shutil.rmtree(folder)
    sys.exit(bool(violations))


if __name__ == "__main__":
    main()
