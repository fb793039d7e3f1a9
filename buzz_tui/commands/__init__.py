"""One function for each row of `actions`. A module, with its screens, loads when first used."""

import importlib
from collections.abc import Awaitable, Callable
from inspect import isawaitable

from buzz_core.errors import InvalidInput
from buzz_tui import actions
from buzz_tui.screens.room.parts import Room

CommandFunction = Callable[[Room, str], Awaitable[str | None] | str | None]
"""Takes the room and what followed the slash command, and may return text for a toast."""


def function_for(name: str) -> CommandFunction:
    for module_name, group in actions.GROUPS.items():
        if any(action.name == name for action in group):
            module = importlib.import_module(f"{__name__}.{module_name}")
            function: CommandFunction = getattr(module, name)
            return function
    raise InvalidInput(f"There is no /{name}. To send it as text, put a space before it.")


async def run(room: Room, name: str, argument: str = "") -> str | None:
    result = function_for(name)(room, argument.strip())
    return await result if isawaitable(result) else result
