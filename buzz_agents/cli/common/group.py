"""A group of subcommands whose `--help` ends in examples."""

import re
from collections.abc import Iterable

import click

_WIDTH = 76
"""80 columns, less click's indent and a closing backslash."""


class CommandGroup(click.Group):
    def __init__(self, name: str, summary: str, examples: str, *, as_me: bool = False) -> None:
        """Each line of `examples` is what follows `buzz NAME`."""
        self._start = f"buzz --as-me {name}" if as_me else f"buzz {name}"
        self.examples = [line.strip() for line in examples.strip().splitlines()]
        super().__init__(name, help=summary)
        self.epilog = self._epilog_for(self.examples)

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        cmd.epilog = self._epilog_for(
            x for x in self.examples if x.split()[0] == (name or cmd.name)
        )
        super().add_command(cmd, name)

    def add_group(self, name: str, summary: str, commands: Iterable[click.Command]) -> None:
        own = (x.removeprefix(name) for x in self.examples if x.split()[0] == name)
        inner = CommandGroup(f"{self.name} {name}", summary, "\n".join(own))
        for command in commands:
            inner.add_command(command)
        self.add_command(inner, name)

    def _epilog_for(self, examples: Iterable[str]) -> str:
        return "\n".join(["\b", "Examples:", *(_wrap(f"  {self._start} {x}") for x in examples)])


def _wrap(example: str) -> str:
    """Wrap an example between flags, in a way that a shell still reads as one command."""
    first, *parts = re.split(r" (?=--)", example)
    lines = [first]
    for part in parts:
        if len(lines[-1]) + len(part) < _WIDTH:
            lines[-1] += f" {part}"
        else:
            lines.append(f"      {part}")
    return " \\\n".join(lines)
