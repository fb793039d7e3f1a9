"""Put keys in place of members' names before a workflow is signed, since anyone can take a name."""

from collections.abc import Callable, Iterator

from buzz_core.errors import InvalidInput
from buzz_core.text import one_line
from buzz_core.workflows.definition import ANYONE, MAX_STEPS, checked_member
from buzz_core.workflows.fields import DefinitionFields

_FIELDS = ("to", "from")


def has_names(text: str) -> bool:
    return any(_named(text.removeprefix("\ufeff")))


def with_keys(text: str, key_of: Callable[[str], str]) -> str:
    """Nothing else in the text changes. The name stays as a comment where its line has room."""
    text = original = text.removeprefix("\ufeff")
    for step, field in sorted(_named(original), key=lambda x: x[0].span(x[1]), reverse=True):
        start, end = step.span(field)
        ends_line = not text[end:].partition("\n")[0].strip()
        comment = f"  # {one_line(step.text(field))}" if ends_line else ""
        line_break = "\n" * text[start:end].endswith("\n")  # As a block of text does.
        text = f'{text[:start]}"{step.value(field, key_of)}"{line_break or comment}{text[end:]}'
    return text


def _named(text: str) -> Iterator[tuple[DefinitionFields, str]]:
    top = DefinitionFields.read(text)
    for step in top.parts("steps", "A step", MAX_STEPS) if "steps" in top.names else ():
        for field in (x for x in _FIELDS if step.text(x, "").strip() not in ("", ANYONE)):
            try:
                checked_member(step.text(field))
            except InvalidInput:
                if "{{" not in step.text(field):
                    yield step, field
