"""What a project says of its tasks, in `.buzz.toml` at its root."""

import os
from pathlib import Path
from typing import NamedTuple

from buzz_agents import small_files
from buzz_core import toml_errors
from buzz_core.errors import InvalidInput
from buzz_core.protocol.tasks.checks import MAX_CHECKS, MAX_NAME_CHARACTERS
from buzz_core.text import one_line

NAME = ".buzz.toml"

_EXAMPLE = 'Write it as: setup = "npm ci"'
_CHECKS_EXAMPLE = 'Write a line [checks], and under it one such as: tests = "pytest -q"'


class ProjectSettings(NamedTuple):
    setup_command: str = ""
    checks: tuple[tuple[str, str], ...] = ()
    """Each one's name and command."""
    notes: tuple[str, ...] = ()


def read(root: Path) -> ProjectSettings:
    if not os.path.lexists(path := root / NAME):
        return ProjectSettings()
    if not path.is_file():
        raise InvalidInput(f"{NAME} is not a plain file. Replace it with one, or remove it.")
    import tomllib  # Late: most projects have no such file.

    text = small_files.text_of(path, NAME)
    try:
        found = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        why = one_line(toml_errors.explained(error, text))
        raise InvalidInput(f"{NAME} is not TOML: {why}. {_EXAMPLE}") from None
    if len(settings := {name.lower(): value for name, value in found.items()}) < len(found):
        raise InvalidInput(f"{NAME} has one setting twice, in different letter case. Keep one.")
    command = settings.pop("setup", "")
    if not isinstance(command, str) or "\0" in command:
        raise InvalidInput(f"In {NAME}, setup must be one command in quotes. {_EXAMPLE}")
    checks = _checks_in(settings.pop("checks", {}))
    for name, each in (("setup", command), *checks):
        if "\xa0" in each:  # It looks like a space, and a shell does not take it for one.
            raise InvalidInput(f"In {NAME}, {name} has a no-break space. Type a plain one.")
    # No error, since a teammate's newer version may know them.
    note = f"{NAME} has settings that mean nothing here: {one_line(', '.join(settings))}."
    notes = (f"{note} Only setup and checks are read.",) if settings else ()
    return ProjectSettings(command.strip(), checks, notes)


def _checks_in(table: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(table, dict) or not all(
        isinstance(each, str) and each.strip() and "\0" not in each for each in table.values()
    ):
        raise InvalidInput(f"In {NAME}, each check is a name and a command. {_CHECKS_EXAMPLE}")
    if len(table) > MAX_CHECKS or any(
        not x or one_line(x, MAX_NAME_CHARACTERS) != x for x in table
    ):
        raise InvalidInput(
            f"{NAME} can have {MAX_CHECKS} checks, each with a plain name of at most "
            f"{MAX_NAME_CHARACTERS} characters. Join or rename some."
        )
    return tuple(table.items())
