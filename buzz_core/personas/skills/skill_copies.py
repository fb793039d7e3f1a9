"""Put a persona's skills where its runtime looks. A skill that a person keeps there stays."""

import hashlib
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from buzz_core.errors import BuzzError
from buzz_core.local.files import writing
from buzz_core.personas.model import Bundle
from buzz_core.personas.parsing import file_tree

PLACES = (".agents/skills", ".claude/skills")
"""The first is for every runtime, and the second for Claude Code."""
_MARK = ".buzz-copy"
"""Holds the hash of the folder as we wrote it."""


def skills_in(bundle: Bundle) -> dict[str, dict[str, bytes]]:
    """Return each skill's files, by its name."""
    skills: dict[str, dict[str, bytes]] = {}
    for path, data in bundle.files.items():
        if path.startswith("skills/") and path.count("/") > 1:
            _, name, rest = path.split("/", 2)
            skills.setdefault(name, {})[rest] = data
    return skills


def copy(bundle: Bundle, workdir: Path, places: Sequence[str]) -> list[str]:
    """Return a warning for each skill that was not copied."""
    skills, warnings = skills_in(bundle), []
    for folder, files in ((workdir / place / x, skills[x]) for place in places for x in skills):
        try:
            _copy_one(files, folder)
        except BuzzError as error:
            warnings.append(str(error))
    return warnings


def remove(names: Iterable[str], workdir: Path) -> None:
    """Take away the copies that an earlier start made of these skills."""
    for folder in (workdir / place / name for name in names for place in PLACES):
        present = {} if folder.is_symlink() else file_tree.FolderTree(folder).files(".")
        if present.pop(_MARK, None) == _hash(present):
            with writing(folder):
                shutil.rmtree(folder)


def _copy_one(files: Mapping[str, bytes], folder: Path) -> None:
    present = file_tree.FolderTree(folder).files(".")
    mark, wanted = present.pop(_MARK, None), {x: files[x] for x in files if x != _MARK}
    if present == wanted:
        return
    if present and (mark != _hash(present) or folder.is_symlink()):
        raise BuzzError(f"{folder} is a person's own, so the persona's skill is not copied there.")
    with writing(folder):
        if present:
            shutil.rmtree(folder)
    for path, data in (wanted | {_MARK: _hash(wanted)}).items():
        file_tree.save(folder / path, data)


def _hash(files: Mapping[str, bytes]) -> bytes:
    return hashlib.sha256(msgspec.json.encode(files, order="sorted")).hexdigest().encode()
