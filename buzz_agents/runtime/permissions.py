"""Which tool calls the client is asked about. All are, but those that can do and reveal little."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from buzz_agents.runtime.toolbox import Offered
from buzz_core.local.files import home
from buzz_core.protocol import media

_KINDS = {
    "shell": "execute",
    "str_replace": "edit",
    "read_file": "read",
    "view_image": "read",
    "todo": "think",
}
_ARTIFACT = re.compile(r"buzz-dev-mcp-\w+/artifacts/[\w.]+")


def kind_of(offered: Offered) -> str:
    """Return ACP's name for this sort of tool. Another server's `todo` could do anything."""
    return _KINDS.get(offered.tool.name, "other") if offered.server.is_ours else "other"


def must_ask(
    offered: Offered, arguments: dict[str, Any], folder: Path, skills: Sequence[Path]
) -> bool:
    kind, hints = kind_of(offered), offered.tool.annotations
    if kind == "other":
        return not (hints and hints.read_only_hint and hints.open_world_hint is False)
    if kind != "read":
        return kind != "think"
    is_picture = offered.tool.name == "view_image"
    source, workdir = (
        arguments.get("source" if is_picture else "path"),
        arguments.get("workdir") or ".",
    )
    if not isinstance(source, str) or not isinstance(workdir, str) or "\0" in source + workdir:
        return True
    if is_picture and source.startswith(("http://", "https://")):  # A URL can carry a secret out.
        return not (media.name_in(source) and offered.server.environment.get("BUZZ_RELAY_URL"))
    if is_picture and source.startswith("data:"):
        return False
    return not _is_open(
        _real(Path(folder, *map(os.path.expanduser, (workdir, source)))), folder, skills
    )


def _is_open(path: Path, folder: Path, skills: Sequence[Path]) -> bool:
    """Keys live outside the working folder, or in hidden files within it."""
    if _ARTIFACT.fullmatch(os.path.relpath(path, _real(Path(tempfile.gettempdir())))):
        return True
    if path.is_relative_to(_real(home())) and not _real(folder).is_relative_to(_real(home())):
        return False
    roots = (root for root in map(_real, (folder, *skills)) if path.is_relative_to(root))
    return any(not any(x.startswith(".") for x in path.relative_to(root).parts) for root in roots)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
