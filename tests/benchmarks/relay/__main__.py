"""Print its tables in docs/benchmarks.md. Name race, scale or memory to run only those."""

import sys

import uvloop

from tests.benchmarks.relay import memory, race, scale

PARTS = {"race": race, "scale": scale, "memory": memory}

for name in sys.argv[1:] or PARTS:
    uvloop.run(PARTS[name].report())
    print(flush=True)
