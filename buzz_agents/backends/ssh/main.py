"""The `buzz-backend-ssh` command. It has ssh run the host's own copy, with `--here`."""

import sys

from buzz_agents.backends.protocol import Backend
from buzz_agents.backends.ssh import connection, host
from buzz_agents.backends.ssh.config import SshConfig


def main() -> None:
    deploy = host.deploy if sys.argv[1:] == [connection.ON_THE_HOST] else connection.deploy
    Backend("SSH", "Runs the agent on a host that you reach with ssh.", SshConfig, deploy).serve()
