"""Turn what a client sends into typed requests, or say what is wrong with it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar, cast

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter
from buzz_core.protocol.chat import search
from relay import limits

T = TypeVar("T")

_PARTS, _FIELDS = list[msgspec.Raw], dict[str, Any]


class Publish(msgspec.Struct):
    event: Event


class Authenticate(msgspec.Struct):
    event: Event


class Subscribe(msgspec.Struct):
    id: str
    filters: list[Filter]


class Count(msgspec.Struct):
    id: str
    filters: list[Filter]


class Unsubscribe(msgspec.Struct):
    id: str


class MalformedRequest(InvalidInput):
    """A `REQ` or `COUNT` that is wrong, but has an id to answer to."""

    def __init__(self, id_: str, problem: InvalidInput) -> None:
        super().__init__(str(problem))
        self.id = id_


Frame = Publish | Authenticate | Subscribe | Count | Unsubscribe


def parse(data: str | bytes) -> Frame:
    parts = decode_json(data, _PARTS)
    if len(parts) < 2:
        raise InvalidInput("expected a verb and its arguments")
    match decode_json(parts[0], str):
        case "EVENT":
            return Publish(Event.from_json(parts[1]))
        case "AUTH":
            return Authenticate(Event.from_json(parts[1]))
        case "REQ":
            return Subscribe(*_request(parts[1], parts[2:]))
        case "COUNT":
            return Count(*_request(parts[1], parts[2:]))
        case "CLOSE":
            return Unsubscribe(_subscription_id(parts[1]))
    raise InvalidInput("unknown verb")


def parse_filters(body: bytes) -> list[Filter]:
    return _filters(decode_json(body, _PARTS), limits.HTTP_FILTERS)


def _request(id_: msgspec.Raw, filters: Sequence[msgspec.Raw]) -> tuple[str, list[Filter]]:
    given = decode_json(id_, str)
    try:
        return _subscription_id(id_), _filters(filters, limits.FILTERS)
    except InvalidInput as problem:
        raise MalformedRequest(given, problem) from None


def _subscription_id(part: msgspec.Raw) -> str:
    id_ = decode_json(part, str)
    if not 0 < len(id_.encode()) <= limits.SUBSCRIPTION_ID_BYTES:
        raise InvalidInput(f"a subscription id is 1 to {limits.SUBSCRIPTION_ID_BYTES} bytes")
    return id_


def _filters(parts: Sequence[msgspec.Raw], most: int) -> list[Filter]:
    if not 0 < len(parts) <= most:
        raise InvalidInput(f"expected 1 to {most} filters")
    filters = [Filter.from_wire(decode_json(part, _FIELDS)) for part in parts]
    for wanted in filters:
        _check_size(wanted)
    return [replace(x, search=search.without_options(x.search)) if x.search else x for x in filters]


def _check_size(wanted: Filter) -> None:
    if len(wanted.search or "") > limits.SEARCH_CHARACTERS:
        raise InvalidInput(f"a search is at most {limits.SEARCH_CHARACTERS} characters")
    lists = (wanted.ids or (), wanted.authors or (), wanted.kinds or (), *wanted.tags.values())
    if sum(map(len, lists)) > limits.FILTER_VALUES:
        raise InvalidInput(f"a filter lists at most {limits.FILTER_VALUES} values")
    if "\0" in "".join(map("".join, wanted.tags.values())):
        raise InvalidInput("a filter must not contain NUL")


def decode_json(data: str | bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        return cast(T, _decoder(cast(Any, shape))(data))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as problem:
        raise InvalidInput(str(problem)) from None


@cache
def _decoder(shape: Any) -> Callable[[str | bytes | msgspec.Raw], Any]:
    return msgspec.json.Decoder(shape).decode
