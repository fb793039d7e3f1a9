"""Whether a sandbox can start on this machine, and the one command that mends it if not."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from buzz_agents.sandbox import bubblewrap, seatbelt
from buzz_agents.sandbox.isolation import Isolation
from buzz_agents.sandbox.layout import Access, Layout
from buzz_agents.sandbox.limits import Limits
from buzz_core.text import one_line

ASKS_MEANWHILE = "Until then an agent asks for each action, and a runtime that cannot is refused."

_PROBE_SECONDS = 10
_INSTALLERS = {
    "debian": "sudo apt install bubblewrap",
    "fedora": "sudo dnf install bubblewrap",
    "arch": "sudo pacman -S bubblewrap",
    "suse": "sudo zypper install bubblewrap",
    "alpine": "sudo apk add bubblewrap",
}
_APPARMOR_SETTING = "kernel.apparmor_restrict_unprivileged_userns"
_APPARMOR_REMEDY = "echo {} | sudo tee /etc/apparmor.d/buzz-bwrap && sudo systemctl reload apparmor"
# For each setting that forbids user namespaces when it is 0, a value that allows them.
_NAMESPACE_SETTINGS = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}


class SandboxSupport(msgspec.Struct, frozen=True):
    name: str
    program: str = ""
    problem: str = ""
    """Why none can start."""
    remedy: str = ""
    can_size_tmp: bool = False
    """From bubblewrap 0.7."""

    def __str__(self) -> str:
        return f"No sandbox can start: {self.problem}. {self.remedy}" if self.problem else self.name

    @property
    def can_mount(self) -> bool:
        """Whether a folder can appear at another path inside."""
        return self.program != seatbelt.PROGRAM

    def isolation(self, limits: Limits) -> Isolation:
        if self.program == seatbelt.PROGRAM:
            return seatbelt.Seatbelt()
        tmp_bytes = limits.memory_bytes if self.can_size_tmp else 0
        return bubblewrap.Bubblewrap(self.program, limits.tasks, tmp_bytes)

    def enclosed(self, layout: Layout, folder: Path, command: Sequence[str]) -> list[str]:
        """Return the command that runs this one in a sandbox with no way out."""
        if self.program == seatbelt.PROGRAM:
            return [self.program, *seatbelt.arguments(layout, ()), *command]
        return [self.program, *bubblewrap.arguments(layout, folder), "--", *command]


@cache
def probe() -> SandboxSupport:
    """Start one, since only that tells."""
    if sys.platform == "darwin":
        (layout := Layout()).allow(Path("/"), Access.READ)
        problem = _failure([seatbelt.PROGRAM, *seatbelt.arguments(layout, ()), "/usr/bin/true"])
        remedy = "Start it outside any other sandbox." if problem else ""
        return SandboxSupport("Seatbelt, untested", seatbelt.PROGRAM, problem, remedy)
    name = "bubblewrap"
    # The system's first, since a project's own folder may be on PATH.
    if (
        program := shutil.which("bwrap", path=f"{os.defpath}:{os.environ.get('PATH', '')}")
    ) is None:
        return SandboxSupport(name, "", "bubblewrap is not installed", f"Run: {_installer()}")
    start = [program, "--ro-bind", "/", "/", *bubblewrap.NAMESPACES]
    if not _failure([*start, "--size", "4096", "--tmpfs", "/tmp", "/bin/sh", "-c", ":"]):
        return SandboxSupport(name, program, can_size_tmp=True)
    problem = _failure([*start, "/bin/sh", "-c", ":"])
    return SandboxSupport(name, program, problem, _remedy(program) if problem else "")


def _failure(command: list[str]) -> str:
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return one_line(str(error), 120)
    cause = one_line(result.stderr.partition(". ")[0].partition(", likely")[0], 120).rstrip(".")
    return (cause or f"it exited with code {result.returncode}") if result.returncode else ""


def _installer() -> str:
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        for name in (release["ID"], *release.get("ID_LIKE", "").split()):
            if name in _INSTALLERS:
                return _INSTALLERS[name]
    return _INSTALLERS["debian"]


def _remedy(program: str) -> str:
    if _setting(_APPARMOR_SETTING) == "1":
        profile = f"profile buzz-bwrap {Path(program).resolve()} flags=(unconfined) {{ userns, }}"
        return f"Run: {_APPARMOR_REMEDY.format(shlex.quote(profile))}"
    for name, value in _NAMESPACE_SETTINGS.items():
        if _setting(name) == "0":
            return f"Run: sudo sysctl -w {name}={value}"
    return (
        "In a container that holds nothing else of yours, run: buzz --as-me agents sandbox NAME "
        "container (or give buzz-acp --sandbox container)"
    )


def _setting(name: str) -> str:
    with suppress(OSError):
        return Path("/proc/sys", *name.split(".")).read_text().strip()
    return ""
