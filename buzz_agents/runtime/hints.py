"""What a folder tells an agent: its AGENTS.md files, and its skills."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from buzz_agents.runtime.history import clipped
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_MAX_BYTES = 128 * 1024
_MAX_SKILLS = 200
_MAX_HEADER_CHARACTERS = 8000
_SKILL_FOLDERS = (".agents/skills", ".goose/skills", ".claude/skills")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---", re.S)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: Path


def skills_for(folder: Path) -> list[Skill]:
    """Of two with one name, the project's own wins."""
    found: dict[str, Skill] = {}
    for root in (*(folder / each for each in _SKILL_FOLDERS), Path.home() / _SKILL_FOLDERS[0]):
        for child in _entries(root)[:_MAX_SKILLS]:
            if (path := _file_called("SKILL.md", child)) and (skill := _skill_in(path)):
                found.setdefault(skill.name, skill)
    return list(found.values())


def section(folder: Path, skills: list[Skill]) -> str:
    paths = filter(
        None, (_file_called("AGENTS.md", each) for each in dict.fromkeys(_chain(folder)))
    )
    parts = [f"[Instructions in {path}]\n{text}" for path in paths if (text := _text_of(path))]
    notes = clipped("\n\n".join(parts), _MAX_BYTES)
    if skills:
        lines = (f"- {skill.name}: {skill.description} ({skill.path})" for skill in skills)
        lead = "When a task fits one of these, read its file first, and do as it says."
        notes += "\n".join(["\n\n[Skills]", lead, *lines])
    return notes.strip()


def _chain(folder: Path) -> Iterator[Path]:
    """From the most general to the nearest: the user's home, and the repository's root down."""
    above = [folder, *folder.parents]
    depth = next((n for n, each in enumerate(above) if os.path.lexists(each / ".git")), 0)
    yield from (Path.home(), *above[depth::-1])


def _skill_in(path: Path) -> Skill | None:
    header = _FRONT_MATTER.match(_text_of(path)[:_MAX_HEADER_CHARACTERS])
    try:
        fields = yaml.load(header[1], yaml.BaseLoader) if header else None  # Every value is text.
    except (yaml.YAMLError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        log.warning("%s has no YAML between two --- lines at its top, so it is not offered.", path)
        return None
    texts = {name.lower(): value for name, value in fields.items() if isinstance(value, str)}
    name = one_line(texts.get("name") or path.parent.name, 64)
    return Skill(name, one_line(texts.get("description", ""), 1024), path)


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _file_called(name: str, folder: Path) -> Path | None:
    alike = (each for each in _entries(folder) if each.name.lower() == name.lower())
    # A cloned repository could link that name to a key.
    notes = (each for each in alike if os.path.realpath(each).lower().endswith(".md"))
    return next(filter(os.path.isfile, notes), None)


def _text_of(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(_MAX_BYTES).strip()
    except (OSError, UnicodeDecodeError):
        log.warning("%s cannot be read as UTF-8 text, so it is left out.", path)
        return ""
