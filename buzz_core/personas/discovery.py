"""The agents that other tools keep in a project."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from buzz_core.errors import InvalidInput
from buzz_core.personas import files
from buzz_core.personas.formats import pack
from buzz_core.personas.model import Bundle
from buzz_core.personas.project.loader import Project

_MAX_FOUND = 500
_SUFFIXES = ("agent.json", "agent.png", "team.json", "team.png", "persona.md", "buzzpack")
_PATTERNS = (
    *(".claude/agents/**/*.md", ".github/agents/*.md", ".codex/agents/*.toml"),
    *(".cursor/agents/*.md", ".gemini/agents/*.md"),
    *(".opencode/agent/**/*.md", ".opencode/agents/**/*.md"),
    *(f"{depth}{pack.MANIFEST}" for depth in ("", "*/", "*/*/")),
    *(f"{depth}*.{suffix}" for depth in ("", "*/") for suffix in _SUFFIXES),
)


@dataclass(frozen=True)
class DiscoveredAgent:
    path: str
    bundle: Bundle | None
    problem: str = ""


def find_agents(project: Project) -> list[DiscoveredAgent]:
    """Leave out what sync wrote, and the personas of a pack, which come with it."""
    found = []
    for path in _candidates(project.root)[:_MAX_FOUND]:
        name = path.relative_to(project.root).as_posix()
        is_in_pack = name.endswith(".persona.md") and (path.parent.parent / pack.MANIFEST).exists()
        if name in project.state.files or is_in_pack or path.name.lower() == "readme.md":
            continue
        try:
            bundle = files.read(path)
            found.append(DiscoveredAgent(name.removesuffix(pack.MANIFEST) or "./", bundle))
        except InvalidInput as problem:
            found.append(DiscoveredAgent(name, None, str(problem).replace(f"{project.root}/", "")))
    return found


def _candidates(root: Path) -> list[Path]:
    found = []
    for pattern in _PATTERNS:
        with suppress(OSError):
            found += sorted(x for x in root.glob(pattern) if "node_modules" not in x.parts)
    return found
