"""A small `tree`, for machines that lack the real one."""

import itertools
import os
from collections.abc import Iterator
from operator import attrgetter

import click

from buzz_core.text import one_line

_MAX_LINES = 2000
_NOT_ENTERED = ("node_modules", "__pycache__", ".git")


@click.command("tree")
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False))
@click.option("-L", "--depth", type=click.IntRange(1, 100), default=100, help="Levels to show.")
@click.option("-a", "hidden", is_flag=True, help="Also names that start with a dot.")
@click.option("-d", "folders_only", is_flag=True, help="Only folders.")
def main(folder: str, depth: int, hidden: bool, folders_only: bool) -> None:
    """List a folder and those within it."""

    def lines(path: str, indent: str, levels: int) -> Iterator[str]:
        try:
            entries = sorted(os.scandir(path), key=attrgetter("name"))
        except OSError as error:
            yield f"{indent}[{error.strerror}]"
            return
        entries = [x for x in entries if hidden or not x.name.startswith(".")]
        entries = [x for x in entries if not folders_only or x.is_dir(follow_symlinks=False)]
        for entry in entries:
            branch, below = ("└── ", "    ") if entry is entries[-1] else ("├── ", "│   ")
            is_folder = entry.is_dir(follow_symlinks=False)
            yield indent + branch + one_line(entry.name, 255) + ("/" if is_folder else "")
            if is_folder and levels > 1 and entry.name not in _NOT_ENTERED:
                yield from lines(entry.path, indent + below, levels - 1)

    shown = list(itertools.islice(lines(folder, "", depth), _MAX_LINES + 1))
    if len(shown) > _MAX_LINES:
        shown[-1] = "[Cut here. Name a folder, or give -L.]"
    click.echo("\n".join([one_line(folder, 4096), *shown]).encode())


if __name__ == "__main__":
    main(prog_name="tree")
