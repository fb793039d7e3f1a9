"""Which tool calls need the client's permission: all but the to-do list and harmless reads."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from buzz_agents.runtime.tools.toolbox import McpTool
from buzz_core.local.files import home
from buzz_core.protocol.chat import media

_KINDS = {
    "shell": "execute",
    "str_replace": "edit",
    "read_file": "read",
    "view_image": "read",
    "todo": "think",
}
_ARTIFACT = re.compile(r"buzz-dev-mcp-\w+/artifacts/[\w.]+")


def kind_of(tool: McpTool) -> str:
    """Return ACP's name for this sort of tool. Another server's `todo` could do anything."""
    return _KINDS.get(tool.spec.name, "other") if tool.server.is_dev_server else "other"


def must_ask(
    tool: McpTool, arguments: dict[str, Any], folder: Path, skill_folders: Sequence[Path]
) -> bool:
    kind = kind_of(tool)
    hints = tool.spec.annotations
    if kind == "other":
        return not (hints and hints.read_only_hint and hints.open_world_hint is False)
    if kind != "read":
        return kind != "think"
    is_picture = tool.spec.name == "view_image"
    source = arguments.get("source" if is_picture else "path")
    workdir = arguments.get("workdir") or "."
    if not isinstance(source, str) or not isinstance(workdir, str) or "\0" in source + workdir:
        return True
    if is_picture and source.startswith(("http://", "https://")):  # A URL can carry a secret out.
        return not (media.name_in(source) and tool.server.environment.get("BUZZ_RELAY_URL"))
    if is_picture and source.startswith("data:"):
        return False
    path = _real(Path(folder, *map(os.path.expanduser, (workdir, source))))
    return not _is_safe_to_read(path, folder, skill_folders)


def _is_safe_to_read(path: Path, folder: Path, skill_folders: Sequence[Path]) -> bool:
    """Keys live outside the working folder, or in hidden files within it."""
    if _ARTIFACT.fullmatch(os.path.relpath(path, _real(Path(tempfile.gettempdir())))):
        return True
    if path.is_relative_to(_real(home())) and not _real(folder).is_relative_to(_real(home())):
        return False
    roots = (root for root in map(_real, (folder, *skill_folders)) if path.is_relative_to(root))
    return any(not any(x.startswith(".") for x in path.relative_to(root).parts) for root in roots)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
