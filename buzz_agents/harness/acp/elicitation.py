"""Read the form in a runtime's `elicitation/create`."""

from typing import Any

import msgspec

from buzz_core.protocol.agents.observer import convert_payload
from buzz_core.protocol.agents.questions import AnswerValue, FieldType, QuestionField
from buzz_core.protocol.agents.sessions import OptionValue

_MAX_FIELDS = 50


class _Titled(msgspec.Struct):
    const: str
    title: str = ""
    description: str | None = None


class _Values(msgspec.Struct, rename="camel", kw_only=True):
    enum: list[str] | None = None
    one_of: list[_Titled] | None = None
    any_of: list[_Titled] | None = None

    def values(self) -> tuple[OptionValue, ...]:
        titled = self.one_of or self.any_of or [*map(_Titled, self.enum or ())]
        return tuple(OptionValue(x.const, x.title or x.const, x.description or "") for x in titled)


class _Property(_Values, rename="camel"):
    type: FieldType
    title: str | None = None
    description: str | None = None
    default: AnswerValue | None = None
    items: _Values | None = None
    minimum: float | None = None
    maximum: float | None = None
    min_length: int | None = None
    max_length: int | None = None
    min_items: int | None = None
    max_items: int | None = None


class _Schema(msgspec.Struct):
    properties: dict[str, _Property] = {}
    required: list[str] | None = None


def fields_of(schema: Any) -> tuple[QuestionField, ...] | None:
    """Return `None` for a form that we cannot show."""
    form = convert_payload(schema, _Schema)
    if form is None or len(form.properties) > _MAX_FIELDS:
        return None
    return tuple(
        QuestionField(
            name=name,
            type=each.type,
            title=each.title or name,
            description=each.description or "",
            values=(each.items or each).values(),
            default=each.default,
            is_required=name in (form.required or ()),
            minimum=_first(each.minimum, each.min_length, each.min_items),
            maximum=_first(each.maximum, each.max_length, each.max_items),
        )
        for name, each in form.properties.items()
    )


def _first(*bounds: float | None) -> float | None:
    return next((each for each in bounds if each is not None), None)
