"""The sandbox on macOS. No test has run it there."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from buzz_agents.sandbox.isolation import Isolation, Stream, spawn
from buzz_agents.sandbox.layout import Access, Layout

PROGRAM = "/usr/bin/sandbox-exec"

# No keychain, pasteboard, Apple events or Launch Services: each would be a way out.
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow ipc-posix-sem ipc-posix-shm)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.trustd.agent")
  (global-name "com.apple.PowerManagement.control"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow network-bind network-inbound (local ip "localhost:*"))
"""
_RULES = {
    Access.WRITE: "(allow file-read* file-write* (subpath {0}))",
    Access.READ: "(allow file-read* (subpath {0})) (deny file-write* (subpath {0}))",
    Access.HIDDEN: "(deny file-read-data file-write* (subpath {0}))",
}


class Seatbelt(Isolation):
    async def start(
        self,
        command: Sequence[str],
        layout: Layout,
        folder: Path,
        variables: Mapping[str, str],
        output: Stream,
        local_ports: Sequence[tuple[str, int]] = (),
    ) -> asyncio.subprocess.Process:
        ports = [port for _, port in (*self._listeners, *local_ports)]
        return await spawn(
            [PROGRAM, *arguments(layout, ports), *command], folder, variables, output
        )


def arguments(layout: Layout, ports: Iterable[int]) -> list[str]:
    """The last rule that matches decides. Paths go as parameters, so none can alter the profile."""
    rules = [f'(allow network-outbound (remote ip "localhost:{port}"))' for port in ports]
    paths: list[Path] = []

    def parameter(path: Path) -> str:
        paths.append(path)
        return f'(param "P{len(paths)}")'

    limited = [path for path, access in layout.in_order() if access is not Access.WRITE]
    rules += (_RULES[access].format(parameter(path)) for path, access in layout.in_order())
    # Renaming a folder would take what is in it from under its rule.
    for above in dict.fromkeys(each for path in limited for each in path.parents):
        if layout.access_to(above) is Access.WRITE:
            rules.append(f"(deny file-write-unlink (literal {parameter(above)}))")
    definitions = [f"-DP{number}={path}" for number, path in enumerate(paths, 1)]
    return ["-p", _BASE + "\n".join(rules), *definitions, "--"]
