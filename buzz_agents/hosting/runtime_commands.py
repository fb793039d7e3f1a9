"""Find the command for a runtime, from its name or from a typed line."""

import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from buzz_agents.config.runtimes import BUILT_IN, RUNTIMES, RuntimeSpec
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.text import one_line

KNOWN = tuple(runtime for runtime in RUNTIMES if runtime is not BUILT_IN)
"""The runtimes that the user installs."""


def installed() -> dict[str, tuple[str, ...]]:
    """Return the command of each runtime on PATH, by name."""
    return {runtime.name: runtime.command for runtime in KNOWN if runtime.find()}


def all_known() -> dict[str, tuple[str, ...]]:
    """Return what another machine may have, installed here or not."""
    return {runtime.name: runtime.command for runtime in KNOWN}


def command_for(name_or_line: str, *, is_remote: bool = False) -> tuple[str, ...]:
    """Return the command of a runtime by its name, or of a typed line."""
    runtime = _named(name_or_line)
    if is_remote:
        return runtime.command if runtime else split_command(name_or_line)
    return known_command(name_or_line) if runtime else parse_command(name_or_line)


def named_or_default(name: str) -> tuple[str, ...]:
    """Return the runtime that a file names, if we know and have it, or else the first found."""
    with suppress(NotFound):
        return known_command(name)
    return next(iter(installed().values()), BUILT_IN.command)


def known_command(name: str) -> tuple[str, ...]:
    runtime = _named(name)
    if runtime is None:
        raise NotFound(f"“{one_line(name, 40)}” is no runtime that is known here.")
    if runtime is not BUILT_IN and not runtime.find():
        raise NotFound(f"{runtime.name} is not installed. To get it: {runtime.how_to_get}")
    return runtime.command


def id_of(command: Sequence[str]) -> str:
    """Return Buzz's name for a runtime. One that was typed as a command has none."""
    runtime = _with_command(command)
    return runtime.id if runtime else ""


def takes_models_of(command: Sequence[str], provider: str) -> bool:
    runtime = _with_command(command)
    return runtime is None or runtime.takes_models_of(provider)


def split_command(line: str) -> tuple[str, ...]:
    """Split a typed command as a shell would, though no shell ever runs it."""
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InvalidInput(f"The command cannot be read: {str(error).lower()}.") from None
    if not words:
        raise InvalidInput("Type the command that starts the runtime, such as “goose acp”.")
    return tuple(words)


def parse_command(line: str) -> tuple[str, ...]:
    """Return a typed command, if this machine has it."""
    words = split_command(line)
    program, *arguments = (str(Path.home() / w[2:]) if w.startswith("~/") else w for w in words)
    if not shutil.which(program):
        raise NotFound(
            f"There is no command “{one_line(program, 80)}”. Install it or fix the path."
        )
    return (str(Path(program).absolute()) if "/" in program else program, *arguments)


def _named(name: str) -> RuntimeSpec | None:
    wanted = name.strip().lower()
    return next((x for x in (BUILT_IN, *KNOWN) if wanted in (x.id, x.name.lower())), None)


def _with_command(command: Sequence[str]) -> RuntimeSpec | None:
    return next((x for x in (BUILT_IN, *KNOWN) if x.command == tuple(command)), None)
