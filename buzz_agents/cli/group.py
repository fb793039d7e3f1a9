"""A group of subcommands whose `--help` ends in examples."""

from collections.abc import Iterable

import click


class Group(click.Group):
    def __init__(self, name: str, summary: str, examples: str) -> None:
        """Each line of `examples` is what follows `buzz NAME`."""
        self.examples = [line.strip() for line in examples.strip().splitlines()]
        super().__init__(name, help=summary)
        self.epilog = self._shown(self.examples)

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        cmd.epilog = self._shown(x for x in self.examples if x.split()[0] == (name or cmd.name))
        super().add_command(cmd, name)

    def _shown(self, examples: Iterable[str]) -> str:
        return "\n".join(["\b", "Examples:", *(f"  buzz {self.name} {x}" for x in examples)])
