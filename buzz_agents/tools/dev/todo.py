"""The `todo` tool, and the two hooks that remind the model of its list."""

from pydantic import BaseModel

from buzz_core.errors import InvalidInput
from buzz_core.text import one_line

MAX_ITEMS = 50
MAX_CHARACTERS = 200


class TodoItem(BaseModel):
    text: str
    done: bool = False


class TodoList:
    def __init__(self) -> None:
        self._is_done: dict[str, bool] = {}

    def render(self) -> str:
        lines = (f"[{'x' if done else ' '}] {text}" for text, done in self._is_done.items())
        return "\n".join(lines) or "The list is empty."

    def replace(self, items: list[TodoItem]) -> str:
        new = {one_line(item.text, MAX_CHARACTERS + 1): item.done for item in items}
        if len(items) > MAX_ITEMS or not all(0 < len(text) <= MAX_CHARACTERS for text in new):
            raise InvalidInput(
                f"Give up to {MAX_ITEMS} items, each of 1 to {MAX_CHARACTERS} characters."
            )
        if len(new) < len(items):
            raise InvalidInput("Two items have the same text. Make each one different.")
        lost = [text for text, done in self._is_done.items() if not (done or text in new)]
        self._is_done = new
        if not lost:
            return self.render()
        warning = f"Warning: these were not done, and are gone from the list: {'; '.join(lost)}"
        return f"{self.render()}\n{warning}"

    async def stop_hook(self) -> str:
        """A hook for the runtime: the list if any item is open, and otherwise nothing."""
        if all(self._is_done.values()):
            return ""
        return f"Your to-do list has open items. Finish them, or update the list.\n{self.render()}"

    async def post_compact_hook(self) -> str:
        """A hook for the runtime: the list, for after it has summarised its history."""
        return f"Your to-do list:\n{self.render()}" if self._is_done else ""
