"""Read JSON that someone else wrote, and write JSON as text."""

from typing import TypeVar

import msgspec

T = TypeVar("T")

ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)
"""All that decoding can raise."""


def decode_or_none(text: str | bytes, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(text, type=shape)
    except ERRORS:
        return None


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()
