"""The AGENTS.md files and skills of a working folder, for the system prompt."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from buzz_agents.runtime.history import truncate_middle
from buzz_core.personas.parsing.field_reader import FieldReader
from buzz_core.personas.parsing.problems import FileProblem
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_MAX_BYTES = 128 * 1024
_MAX_SKILLS = 200
_MAX_HEADER_CHARACTERS = 8000
_SKILL_FOLDERS = (".agents/skills", ".goose/skills", ".claude/skills")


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
            if (path := _find_markdown("SKILL.md", child)) and (skill := _read_skill(path)):
                found.setdefault(skill.name, skill)
    return list(found.values())


def prompt_section(folder: Path, skills: list[SkillHint]) -> str:
    parts = []
    for each in dict.fromkeys(_instruction_folders(folder)):
        if (path := _find_markdown("AGENTS.md", each)) and (text := _read_text(path)):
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
    try:
        head, _ = FieldReader.from_markdown(_read_text(path)[:_MAX_HEADER_CHARACTERS], path)
    except FileProblem as problem:
        log.warning("%s Until then the skill is not offered.", problem)
        return None
    texts = {name.lower(): value for name, value in head.unread.items() if isinstance(value, str)}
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
