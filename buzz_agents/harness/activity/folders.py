"""The paths that a runtime names: how to show them, and where their files are on the host."""

import os
from dataclasses import dataclass
from pathlib import Path

from buzz_agents.harness.approvals import edits


@dataclass(frozen=True)
class RuntimePaths:
    """No path is resolved on the host, where a task's paths lead to its owner's own files."""

    folder_inside: Path
    root_inside: Path
    root_outside: Path

    def path_of(self, *parts: str) -> Path:
        is_from_home = parts[-1].startswith("~/")
        return Path(
            os.path.normpath(Path(parts[-1]) if is_from_home else Path(self.folder_inside, *parts))
        )

    def label(self, path: Path) -> str:
        is_inside = path.is_relative_to(self.root_inside)
        return os.path.relpath(path, self.folder_inside) if is_inside else str(path)

    def with_short_paths(self, text: str) -> str:
        folder = self.folder_inside
        return text.replace(f"{folder}/", "") if folder.name else text

    def read(self, path: Path) -> str | None:
        """Return `None` if it is not there. Raise `UnclearEdit` if it may not be read as text."""
        try:
            return edits.read_text(self.root_outside, str(path.relative_to(self.root_inside)))
        except (OSError, ValueError):
            raise edits.UnclearEdit from None
