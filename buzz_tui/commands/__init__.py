"""One function for each row of `actions`. A module, with its screens, loads when first used."""

import importlib
from collections.abc import Awaitable, Callable
from typing import Any

from buzz_core.errors import InvalidInput
from buzz_tui import actions

Command = Callable[[Any, str], Awaitable[str | None] | str | None]
"""It takes the room and what followed the slash command, and may give a line of news."""


def function_for(name: str) -> Command:
    for module, group in actions.GROUPS.items():
        if any(action.name == name for action in group):
            function: Command = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            return function
    raise InvalidInput(f"There is no /{name}. To send it as text, put a space before it.")
