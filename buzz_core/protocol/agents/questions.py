"""The form with which a runtime asks its owner something (ACP elicitation), and its answers."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.protocol.agents.sessions import OptionValue
from buzz_core.text import one_line

AnswerValue = str | int | float | bool | list[str]


class FieldType(StrEnum):
    TEXT = "string"
    NUMBER = "number"
    INTEGER = "integer"
    BOOLEAN = "boolean"
    SEVERAL = "array"


class QuestionField(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    type: FieldType
    title: str
    description: str = ""
    values: tuple[OptionValue, ...] = ()
    """What may be chosen: one for a text, any number for `SEVERAL`."""
    default: AnswerValue | None = None
    is_required: bool = False
    minimum: float | None = None
    maximum: float | None = None
    """These bound a number, a text's length, or how many are chosen."""

    def check(self, answer: AnswerValue) -> None:
        title = one_line(self.title, 60)
        if type(answer) not in _PYTHON_TYPES[self.type]:
            raise InvalidInput(f"“{title}” takes {_TYPE_NAMES[self.type]}.")
        chosen = answer if isinstance(answer, list) else [answer]
        if self.values and not set(chosen) <= {each.value for each in self.values}:
            raise InvalidInput(f"For “{title}”, choose from the list.")
        size = len(answer) if isinstance(answer, str | list) else answer
        unit = {FieldType.TEXT: " characters", FieldType.SEVERAL: " choices"}.get(self.type, "")
        if self.minimum is not None and size < self.minimum:
            raise InvalidInput(f"“{title}” takes at least {self.minimum:g}{unit}.")
        if self.maximum is not None and size > self.maximum:
            raise InvalidInput(f"“{title}” takes at most {self.maximum:g}{unit}.")


_PYTHON_TYPES: dict[FieldType, tuple[type, ...]] = {
    FieldType.TEXT: (str,),
    FieldType.NUMBER: (int, float),
    FieldType.INTEGER: (int,),
    FieldType.BOOLEAN: (bool,),
    FieldType.SEVERAL: (list,),
}
_TYPE_NAMES = {
    FieldType.TEXT: "a text",
    FieldType.NUMBER: "a number",
    FieldType.INTEGER: "a whole number",
    FieldType.BOOLEAN: "yes or no",
    FieldType.SEVERAL: "a list",
}


def checked_answers(
    fields: Sequence[QuestionField], answers: Mapping[str, AnswerValue]
) -> dict[str, AnswerValue]:
    """Return the answers that were given to these fields. An empty text or list is none."""
    given = {}
    for field in fields:
        if (answer := answers.get(field.name, "")) not in ("", []):
            field.check(answer)
            given[field.name] = answer
        elif field.is_required:
            raise InvalidInput(f"“{one_line(field.title, 60)}” needs an answer.")
    return given


def in_words(fields: Sequence[QuestionField], answers: Mapping[str, AnswerValue]) -> str:
    """Return the answers on one line, with each choice under the name that the form showed."""
    words = []
    for field in (each for each in fields if each.name in answers):
        answer, names = answers[field.name], {each.value: each.name for each in field.values}
        if isinstance(answer, bool):
            words.append("yes" if answer else "no")
        else:
            chosen = answer if isinstance(answer, list) else [str(answer)]
            words += (names.get(each, each) for each in chosen)
    return ", ".join(words)
