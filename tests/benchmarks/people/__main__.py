"""Many people on one relay: who is online, the roster, and several processes."""

import asyncio
import resource
import sys

from tests.benchmarks.people import cluster, online, roster

PARTS = {"online": online.main, "roster": roster.main, "cluster": cluster.main}

if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 16_384), most_files))
    for name in sys.argv[1:] or PARTS:
        asyncio.run(PARTS[name]())
