"""The AGENTS.md files and skills of a working folder, for the system prompt."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from buzz_agents.runtime.history import truncate_middle
from buzz_core import yaml_text
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_MAX_BYTES = 128 * 1024
_MAX_SKILLS = 200
_MAX_HEADER_CHARACTERS = 8000
_SKILL_FOLDERS = (".agents/skills", ".goose/skills", ".claude/skills")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---", re.S)


@dataclass(frozen=True)
class SkillHint:
    name: str
    description: str
    path: Path


def skills_for(folder: Path) -> list[SkillHint]:
    """If two skills have the same name, the project's wins over the user's."""
    found: dict[str, SkillHint] = {}
    for root in (*(folder / each for each in _SKILL_FOLDERS), Path.home() / _SKILL_FOLDERS[0]):
        for child in _entries(root)[:_MAX_SKILLS]:
            path = _find_markdown("SKILL.md", child)
            skill = _read_skill(path) if path else None
            if skill:
                found.setdefault(skill.name, skill)
    return list(found.values())


def prompt_section(folder: Path, skills: list[SkillHint]) -> str:
    parts = []
    for each in dict.fromkeys(_instruction_folders(folder)):
        path = _find_markdown("AGENTS.md", each)
        text = _read_text(path) if path else ""
        if text:
            parts.append(f"[Instructions in {path}]\n{text}")
    notes = truncate_middle("\n\n".join(parts), _MAX_BYTES)
    if skills:
        lines = (f"- {skill.name}: {skill.description} ({skill.path})" for skill in skills)
        lead = "When a task fits one of these, read its file first, and do as it says."
        notes += "\n".join(["\n\n[Skills]", lead, *lines])
    return notes.strip()


def _instruction_folders(folder: Path) -> Iterator[Path]:
    """From the most general to the nearest: the user's home, and the repository's root down."""
    above = [folder, *folder.parents]
    depth = next((n for n, each in enumerate(above) if os.path.lexists(each / ".git")), 0)
    yield from (Path.home(), *above[depth::-1])


def _read_skill(path: Path) -> SkillHint | None:
    header = _FRONT_MATTER.match(_read_text(path)[:_MAX_HEADER_CHARACTERS])
    try:
        fields = yaml_text.load_as_text(header[1]) if header else None
    except yaml_text.YamlError:
        fields = None
    if not isinstance(fields, dict):
        log.warning("%s has no YAML between two --- lines at its top, so it is not offered.", path)
        return None
    texts = {name.lower(): value for name, value in fields.items() if isinstance(value, str)}
    name = one_line(texts.get("name") or path.parent.name, 64)
    return SkillHint(name, one_line(texts.get("description", ""), 1024), path)


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _find_markdown(name: str, folder: Path) -> Path | None:
    alike = (each for each in _entries(folder) if each.name.lower() == name.lower())
    # In a cloned repository, that name could be a symbolic link to a private key.
    notes = (each for each in alike if os.path.realpath(each).lower().endswith(".md"))
    return next(filter(os.path.isfile, notes), None)


def _read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(_MAX_BYTES).strip()
    except (OSError, UnicodeDecodeError):
        log.warning("%s cannot be read as UTF-8 text, so it is left out.", path)
        return ""
