"""Tell from a tool's output what the sandbox kept from it. The kernel reports that to nobody."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from buzz_agents.checkouts.source.project import find_project
from buzz_agents.sandbox.layout import Access, Layout
from buzz_core.protocol.agents.permits import Permit, PermitKind

_MAX_CHARACTERS = 8000
_MAX_FOUND = 3
_WRAPPED = re.compile(r"(?m)^(.{80})\n")
"""Gemini CLI gives the rows of a terminal."""
_TRACKS_A_BRANCH = re.compile(r"\bgit (push|checkout|switch|branch)\b")
"""These try to write git's settings, and work without."""
_UNWRITABLE = re.compile(r"(?i)read-only file ?system|EROFS|resource busy|EBUSY|not permitted")
_ABSENT = re.compile(r"(?i)no such file|ENOENT|does not exist|not found|permission denied")
_REFUSED = re.compile(r"(?i)connection refused|ECONNREFUSED|(failed to|couldn.t) connect")
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1)\D{1,30}?(\d{2,5})\b")
_PATH = re.compile(
    r"(?<![\w:/])(?:~|\.[\w.-]*|[\w-]+)?(?:/[^\s/'\"`‘’“”:,;()\\]+)+|(?<!\w)\.\w[\w.-]+"
)
_SYSTEM = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/var/lib")
"""Programs try these all the time, so only the model's own request for one is put to the owner."""


class ToolOutput(NamedTuple):
    action: str
    """Its command, or else its title."""
    output: str
    paths: list[str]
    """Those that a tool for files says it is about."""
    is_edit: bool


def permits_needed(
    call: ToolOutput, layout: Layout, as_outside: Callable[[str], Path]
) -> list[Permit]:
    """Only what is there outside, so a plain typing mistake asks nobody."""
    output = call.output[-_MAX_CHARACTERS:]
    output += "\n" + _WRAPPED.sub(r"\1", output)
    found = []
    for text, is_write in _failed_paths(call, output):
        with suppress(OSError, ValueError):
            found.append(_permit_for(as_outside(text), is_write, layout))
    if "not a git repository" in output and (project := find_project(as_outside("."))):
        found.append(_permit_for(project.root, False, layout))
    if _REFUSED.search(output):
        ports = {*map(int, _LOCAL_PORT.findall(f"{call.action[:_MAX_CHARACTERS]} {output}"))}
        found += (Permit(PermitKind.HOST, f"localhost:{x}") for x in sorted(ports & _listening()))
    return list(dict.fromkeys(filter(None, found)))[:_MAX_FOUND]


def _failed_paths(call: ToolOutput, output: str) -> Iterator[tuple[str, bool]]:
    for line in output.splitlines():
        if ".git/config" in line and _TRACKS_A_BRANCH.search(call.action):
            continue
        is_write = bool(_UNWRITABLE.search(line))
        if is_write or _ABSENT.search(line):
            named = call.paths or [x.rstrip(".") for x in _PATH.findall(line)[-1:]]
            yield from ((path, is_write or call.is_edit) for path in named)


def _permit_for(path: Path, is_write: bool, layout: Layout) -> Permit | None:
    is_system = any(path.is_relative_to(each) for each in _SYSTEM)
    if is_system:
        return None
    if not is_write:
        is_hidden = path.exists() and layout.access_to(path) is Access.HIDDEN
        return Permit(PermitKind.READ, str(path)) if is_hidden else None
    place = path if path.exists() else path.parent
    is_closed = place.exists() and layout.access_to(place) is not Access.WRITE
    return Permit(PermitKind.WRITE, str(place)) if is_closed else None


def _listening() -> set[int]:
    with suppress(psutil.Error):
        sockets = psutil.net_connections("tcp")
        return {x.laddr.port for x in sockets if x.laddr and x.status == psutil.CONN_LISTEN}
    return set()
