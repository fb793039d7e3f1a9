"""The subcommands' flags and output, by subject. This module has the options that they share."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from buzz_core.local import files
from relay.folder import DataFolder
from relay.operator.control import control

_database_option = click.option(
    "--database",
    metavar="URL",
    envvar="BUZZ_DATABASE_URL",
    show_envvar=True,
    help="Keep events in PostgreSQL, which several processes can share.",
)
_data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The relay's folder.  [default: relay/ in BUZZ_HOME]",
)


def with_folder(action: Callable[..., None]) -> Callable[..., None]:
    """Give a command its `folder`. The flags for it may stand before or after a subcommand."""

    @functools.wraps(action)
    def command(*arguments: Any, data_dir: Path | None, database: str | None, **rest: Any) -> None:
        context = click.get_current_context()
        outer: DataFolder = context.obj or DataFolder(files.home() / "relay")
        is_typed = context.get_parameter_source("database") is ParameterSource.COMMANDLINE
        url = database if is_typed else outer.url or database
        context.obj = DataFolder(data_dir or outer.path, url)
        action(*arguments, folder=context.obj, **rest)

    return _data_dir_option(_database_option(command))


def with_control(action: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Run an async command with a `RelayControl` as its first argument."""

    @with_folder
    @functools.wraps(action)
    def command(folder: DataFolder, **options: Any) -> None:
        async def run() -> None:
            async with control(folder) as relay:
                await action(relay, **options)

        asyncio.run(run())

    return command
