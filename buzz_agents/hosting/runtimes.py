"""The ACP runtimes that we know how to find."""

import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from buzz_agents.hosting import built_in
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.text import one_line


@dataclass(frozen=True)
class RuntimeInfo:
    name: str
    commands: tuple[tuple[str, ...], ...]
    how_to_get: str

    def is_called(self, name: str) -> bool:
        return name.strip().lower() in (self.name.lower(), self.name.lower().split()[0])

    def find(self) -> tuple[str, ...] | None:
        return next((command for command in self.commands if shutil.which(command[0])), None)


KNOWN = (
    RuntimeInfo(
        "Claude Code",
        (("claude-agent-acp",), ("claude-code-acp",)),
        "npm i -g @agentclientprotocol/claude-agent-acp",
    ),
    RuntimeInfo("Codex", (("codex-acp",),), "npm i -g @agentclientprotocol/codex-acp"),
    RuntimeInfo("goose", (("goose", "acp"),), "see github.com/block/goose"),
)


def installed() -> dict[str, tuple[str, ...]]:
    """Return the command of each runtime on PATH, by name."""
    return {runtime.name: command for runtime in KNOWN if (command := runtime.find())}


def anywhere() -> dict[str, tuple[str, ...]]:
    """Return what another machine may have, installed here or not."""
    return {runtime.name: runtime.find() or runtime.commands[0] for runtime in KNOWN}


def command_for(runtime: str, *, is_remote: bool = False) -> tuple[str, ...]:
    """Return the command of a runtime by its name, or of a typed line."""
    if is_remote:
        known = next((anywhere()[x.name] for x in KNOWN if x.is_called(runtime)), None)
        return known or (built_in.COMMAND if _is_known(runtime) else split_command(runtime))
    return known_command(runtime) if _is_known(runtime) else parse_command(runtime)


def nearest_to(wish: str) -> tuple[str, ...]:
    """Return the runtime that a file names, if we know and have it, or else the first found."""
    with suppress(NotFound):
        return known_command(wish)
    return next(iter(installed().values()), built_in.COMMAND)


def id_of(command: Sequence[str]) -> str:
    """Return Buzz's name for a runtime. One that was typed as a command has none."""
    names = {each: known.name for known in KNOWN for each in known.commands}
    return (
        names.get(tuple(command), built_in.COMMAND[0] * (tuple(command) == built_in.COMMAND))
        .lower()
        .split(" ")[0]
    )


def takes_models_of(command: Sequence[str], provider: str) -> bool:
    return provider in (
        "",
        {"claude": "anthropic", "codex": "openai"}.get(id_of(command), provider),
    )


def known_command(name: str) -> tuple[str, ...]:
    if not _is_known(name):
        raise NotFound(f"“{one_line(name, 40)}” is no runtime that is known here.")
    for known in KNOWN:
        if known.is_called(name):
            if found := known.find():
                return found
            raise NotFound(f"{known.name} is not installed. To get it: {known.how_to_get}")
    return built_in.COMMAND


def _is_known(name: str) -> bool:
    is_built_in = name.strip().lower() in (built_in.NAME.lower(), *built_in.COMMAND)
    return is_built_in or any(known.is_called(name) for known in KNOWN)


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
