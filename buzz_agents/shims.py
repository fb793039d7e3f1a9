"""Small scripts that put our programs on a PATH.

Our own bin folder would do, but it would also hide the project's `python`.
"""

import shlex
import sys
from pathlib import Path

from buzz_core.local.files import write_private

PROGRAMS = {
    "buzz": "buzz_agents.cli",
    "buzz-agent": "buzz_agents.runtime",
    "buzz-dev-mcp": "buzz_agents.tools.dev",
}


def command_of(module: str) -> tuple[str, ...]:
    # -P keeps a project's own modules from being imported in place of ours.
    return (sys.executable, "-P", "-m", module)


def write_launcher(path: Path, module: str) -> None:
    write_script(path, f'exec {shlex.join(command_of(module))} "$@"')


def write_script(path: Path, line: str) -> None:
    write_private(path, f"#!/bin/sh\n{line}\n".encode())
    path.chmod(0o700)
