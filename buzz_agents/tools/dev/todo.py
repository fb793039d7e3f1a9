"""A to-do list, and the two hooks through which it outlasts a model's attention."""

from pydantic import BaseModel

from buzz_core.errors import InvalidInput
from buzz_core.text import one_line

MAX_ITEMS, MAX_CHARACTERS = 50, 200


class Item(BaseModel):
    text: str
    done: bool = False


class List:
    def __init__(self) -> None:
        self._is_done: dict[str, bool] = {}

    def shown(self) -> str:
        lines = (f"[{' x'[done]}] {text}" for text, done in self._is_done.items())
        return "\n".join(lines) or "The list is empty."

    def replace(self, items: list[Item]) -> str:
        new = {one_line(item.text, MAX_CHARACTERS + 1): item.done for item in items}
        if len(items) > MAX_ITEMS or not all(0 < len(text) <= MAX_CHARACTERS for text in new):
            raise InvalidInput(
                f"Give up to {MAX_ITEMS} items, each of 1 to {MAX_CHARACTERS} characters."
            )
        if len(new) < len(items):
            raise InvalidInput("Two items have the same text. Make each one different.")
        lost = [text for text, done in self._is_done.items() if not (done or text in new)]
        self._is_done = new
        warning = f"\nWarning: these were not done, and are gone from the list: {'; '.join(lost)}"
        return self.shown() + warning * bool(lost)

    async def objection(self) -> str:
        """A hook for the runtime: the list if any item is open, and otherwise nothing."""
        if all(self._is_done.values()):
            return ""
        return f"Your to-do list has open items. Finish them, or update the list.\n{self.shown()}"

    async def reminder(self) -> str:
        """A hook for the runtime: the list, for after it has summarised its history."""
        return f"Your to-do list:\n{self.shown()}" if self._is_done else ""
