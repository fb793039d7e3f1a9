"""The tools as a model sees them, and the command that serves them."""

import asyncio
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import click
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from buzz_agents.tools.dev import files, pictures, shell, todo
from buzz_agents.tools.dev.environment import ShellEnvironment
from buzz_core import __version__
from buzz_core.errors import BuzzError

Workdir = Annotated[
    str | None, Field(description="Where relative paths start. Default: your folder.")
]
Timeout = Annotated[int | None, Field(ge=1, description="120000; at most 600000.")]
_READ_ONLY = ToolAnnotations(read_only_hint=True)


def build(environment: ShellEnvironment) -> MCPServer:
    server = MCPServer("buzz-dev-mcp", version=__version__, log_level="WARNING")
    todo_list = todo.TodoList()

    @server.tool("shell", structured_output=False)
    async def run(command: str, workdir: Workdir = None, timeout_ms: Timeout = None) -> str:
        """Run a command in a fresh shell with no input. `buzz`, `rg` and `tree` are on its PATH.
        All that it starts is ended when it returns. Long output is cut to its last 8 KB, and its
        start is kept in a file."""
        with _as_tool_error():
            return await shell.run(environment, command, files.folder(workdir), timeout_ms)

    @server.tool(structured_output=False, annotations=_READ_ONLY)
    def read_file(
        path: str,
        offset: Annotated[int | None, Field(ge=0, description="Lines to skip.")] = None,
        limit: Annotated[int | None, Field(ge=1, description="Lines to show; 2000.")] = None,
        workdir: Workdir = None,
    ) -> str:
        """Read a text file. Each line is shown after its number and a colon."""
        with _as_tool_error():
            return files.read(files.resolve(path, workdir), offset or 0, limit)

    @server.tool(structured_output=False)
    def str_replace(
        path: str, old_str: str, new_str: str, replace_all: bool = False, workdir: Workdir = None
    ) -> str:
        """Replace exact text in a file, and show the diff. `old_str` must occur once, unless
        `replace_all` is set. An empty `old_str` creates a new file that holds `new_str`."""
        with _as_tool_error():
            return files.edit(files.resolve(path, workdir), old_str, new_str, replace_all)

    @server.tool(structured_output=False)
    async def view_image(
        source: Annotated[str, Field(description="A path, or an http, https or data URL.")],
        max_dim: Annotated[int | None, Field(description="Longest side; 1568.")] = None,
        workdir: Workdir = None,
    ) -> Image:
        """Look at a PNG, JPEG, GIF or WebP picture, such as one attached to a message."""
        with _as_tool_error():
            data = await pictures.load(source, workdir)
            picture, format_ = await asyncio.to_thread(pictures.shrink, data, max_dim)
        return Image(data=picture, format=format_)

    @server.tool("todo", structured_output=False)
    async def keep_todos(todos: list[todo.TodoItem] | None = None) -> str:
        """Keep a to-do list for work of several steps. Give the whole list, or none to read it."""
        with _as_tool_error():
            return todo_list.render() if todos is None else todo_list.replace(todos)

    server.add_tool(todo_list.stop_hook, "_Stop", structured_output=False)
    server.add_tool(todo_list.post_compact_hook, "_PostCompact", structured_output=False)
    return server


@contextmanager
def _as_tool_error() -> Iterator[None]:
    """The SDK passes on the message of a `ToolError` only."""
    try:
        yield
    except BuzzError as error:
        raise ToolError(str(error)) from None


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="buzz-dev-mcp")
def main() -> None:
    """Serve shell, read_file, str_replace, view_image and todo over MCP, on stdin and stdout.

    BUZZ_SHELL names the shell; the default is bash.
    """
    try:
        environment = ShellEnvironment()
    except BuzzError as error:
        sys.exit(f"buzz-dev-mcp: {error}")

    def on_signal(signal_number: int, _: object) -> None:
        environment.close()
        os._exit(128 + signal_number)  # The SDK reads stdin in a thread that cannot be cancelled.

    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, on_signal)
    try:
        build(environment).run()
    finally:
        environment.close()
