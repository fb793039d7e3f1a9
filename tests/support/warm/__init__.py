"""Start our programs by forking a process that has already imported them.

Imports were two thirds of the suite's time. Each run is still a process of its own, with its own
arguments, variables, folder, streams, signals and exit code. But it is not its launcher's child,
and /proc shows the template's command line. A test of such things is marked `cold`.
"""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_CLIENT = ("filelock", "buzz_core.client")
_PROVIDERS = ("anthropic.resources", "openai.resources", "httpcore2")
_ANYIO = "anyio._backends._asyncio"
# Each program's module, with its command and what it imports only when it is needed.
PROGRAMS = {
    "buzz_agents.cli": ("buzz", (*_CLIENT, "buzz_core.personas")),
    "buzz_agents.harness": ("buzz-acp", (*_CLIENT, "aiohttp.web")),
    "buzz_agents.harness.fork_server": (None, (*_CLIENT, "buzz_agents.harness")),
    "buzz_agents.runtime": ("buzz-agent", (*_PROVIDERS, _ANYIO)),
    "buzz_agents.tools.dev": ("buzz-dev-mcp", ("rich.logging", _ANYIO)),
    "buzz_agents.tools.posting": (None, (*_CLIENT, "rich.logging", _ANYIO)),
    "relay": ("buzz-relay", ("filelock",)),
}
_HERE = Path(__file__).parent


@contextmanager
def warm_python():
    """Yield what to use as `sys.executable`. Our commands lie beside it, as beside the real one."""
    with TemporaryDirectory(prefix="warm") as name, ExitStack() as templates:
        folder, real = Path(name), Path(sys.executable)
        _write_stand_in(folder / real.name, None)
        for module, (command, late_imports) in PROGRAMS.items():
            templates.enter_context(_template(folder, module, late_imports))
            if command:
                _write_stand_in(folder / command, module)
        for other in real.parent.iterdir():
            if not (folder / other.name).exists():
                (folder / other.name).symlink_to(other)
        yield str(folder / real.name)


def pid_behind(pid):
    """The program for which this process stands in, or else the process itself."""
    note = Path(sys.executable).with_name(f"{pid}.pid")
    return int(note.read_text()) if note.exists() else pid


def _write_stand_in(path, module):
    lines = (
        f"#!{sys.executable} -IS",
        f"FOLDER, PYTHON, MODULE = {(str(path.parent), sys.executable, module)!r}",
        (_HERE / "stand_in.py").read_text(),
        "main(FOLDER, PYTHON, MODULE)",
    )
    path.write_text("\n".join(lines))
    path.chmod(0o700)


def _template(folder, module, late_imports):
    """It ends when its input closes."""
    with socket.create_server(str(folder / module), family=socket.AF_UNIX) as listener:
        arguments = (folder, listener.fileno(), module, *late_imports)
        return subprocess.Popen(
            [sys.executable, "-P", _HERE / "template.py", *map(str, arguments)],
            env={"PATH": os.defpath},
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
