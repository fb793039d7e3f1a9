"""The agents that other tools keep in a project."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from buzz_core.errors import InvalidInput
from buzz_core.personas import files
from buzz_core.personas.formats import pack
from buzz_core.personas.model import Bundle
from buzz_core.personas.project.loader import Project

_MAX_FOUND = 500
_PLACES = (
    *(".claude/agents/**/*.md", ".github/agents/*.md", ".codex/agents/*.toml"),
    *(f"{depth}{pack.MANIFEST}" for depth in ("", "*/", "*/*/")),
    *(
        f"{x}*.{name}"
        for x in ("", "*/")
        for name in ("agent.json", "agent.png", "team.json", "team.png", "persona.md", "buzzpack")
    ),
)


@dataclass(frozen=True)
class DiscoveredAgent:
    path: str
    bundle: Bundle | None
    problem: str = ""


def in_project(project: Project) -> list[DiscoveredAgent]:
    """Leave out what sync wrote, and the personas of a pack, which come with it."""
    found: list[DiscoveredAgent] = []
    for path in list(_candidates(project.root))[:_MAX_FOUND]:
        name = path.relative_to(project.root).as_posix()
        is_in_pack = name.endswith(".persona.md") and (path.parent.parent / pack.MANIFEST).exists()
        if name not in project.state.files and not is_in_pack and path.name.lower() != "readme.md":
            try:
                found.append(
                    DiscoveredAgent(name.removesuffix(pack.MANIFEST) or "./", files.read(path))
                )
            except InvalidInput as problem:
                found.append(
                    DiscoveredAgent(name, None, str(problem).replace(f"{project.root}/", ""))
                )
    return found


def _candidates(root: Path) -> Iterator[Path]:
    for pattern in _PLACES:
        try:
            yield from sorted(x for x in root.glob(pattern) if "node_modules" not in x.parts)
        except OSError:
            continue
