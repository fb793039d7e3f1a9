"""Print its tables in docs/benchmarks.md.

Name race, scale, memory or huddle to run only that. `scale FOLDER SIZE...` keeps its history.
"""

import sys

import uvloop

from tests.benchmarks.relay import huddle, memory, race, scale

PARTS = {"race": race, "scale": scale, "memory": memory, "huddle": huddle}

for name in sys.argv[1:2] or PARTS:
    uvloop.run(PARTS[name].report(*sys.argv[2:]))
    print(flush=True)
