"""The `buzz-backend-ssh` command. It has ssh run the host's own copy, with `--here`."""

import sys

from buzz_agents.backends.protocol import Backend
from buzz_agents.backends.ssh import connection, host
from buzz_agents.backends.ssh.config import SshConfig

_MAX_PACK_BYTES = 20_000_000


def main() -> None:
    side = host if sys.argv[1:] == [connection.ON_THE_HOST] else connection
    about = "Runs the agent on a host that you reach with ssh."
    Backend("SSH", about, SshConfig, side.deploy, side.remove, _MAX_PACK_BYTES).serve()
