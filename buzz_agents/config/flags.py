"""Make click options from the annotated fields in `settings`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import click
import msgspec

from buzz_agents.config import settings

Command = TypeVar("Command", bound=Callable[..., Any])


def options_for(defaults: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Give a command one option for each setting that is named in `defaults`."""

    def decorate(command: Command) -> Command:
        for name in reversed([*defaults]):
            command = _option(name, defaults[name])(command)
        return command

    return decorate


def _option(name: str, default: Any) -> Callable[[Any], Any]:
    kind, notes = _unwrapped(settings.ANNOTATIONS[name])
    flag = settings.flag_details(name)
    spellings = [settings.flag_of(name)]
    if flag.alias:
        spellings.append(flag.alias)
    details: dict[str, Any] = {
        # As text, or the help would show an enum member's name.
        "default": str(default) if isinstance(default, StrEnum) else default,
        "help": next(note for note in notes if isinstance(note, str)),
        "envvar": flag.variables or None,
        "metavar": flag.metavar,
    }
    if kind is bool:
        details |= {"is_flag": True, "flag_value": True}
    elif flag.repeats:
        details["multiple"] = True
    elif get_origin(kind) is tuple:
        details |= {"multiple": True, "type": _CommaList(), "callback": _split_at_commas}
    else:
        details["type"] = _click_type(kind, notes)
    return click.option(*spellings, name, **details)


def _unwrapped(annotation: Any) -> tuple[Any, list[Any]]:
    """Return the plain type and its annotations. A union counts as its last type but `None`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        kind, notes = _unwrapped(arguments[0])
        return kind, [*notes, *arguments[1:]]
    if origin in (Union, UnionType):
        return _unwrapped([each for each in arguments if each is not NoneType][-1])
    return annotation, []


def _click_type(kind: Any, notes: list[Any]) -> Any:
    if kind in (int, float):
        bounds = next(note for note in notes if isinstance(note, msgspec.Meta))
        range_type: Any = click.IntRange if kind is int else click.FloatRange
        if bounds.gt is not None:
            return range_type(bounds.gt, bounds.le, min_open=True)
        return range_type(bounds.ge, bounds.le)
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind), case_sensitive=False)
    if issubclass(kind, StrEnum):
        return _EnumChoice(kind)
    return click.Path(path_type=Path) if kind is Path else kind


def _split_at_commas(
    _context: click.Context, _option: object, texts: tuple[str, ...]
) -> tuple[str, ...]:
    """A list's flag adds to it each time that it is given."""
    return tuple(item.strip() for item in ",".join(texts).split(",") if item.strip())


class _CommaList(click.types.StringParamType):
    envvar_list_splitter = ","  # click would split a variable at spaces.


class _EnumChoice(click.Choice[StrEnum]):
    """Match a member by any value that its enum accepts. click alone would match its name."""

    def __init__(self, enum: type[StrEnum]) -> None:
        super().__init__(list(enum))
        self._enum = enum

    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        with suppress(ValueError):
            return self._enum(str(choice).lower()).value
        return str(choice)
