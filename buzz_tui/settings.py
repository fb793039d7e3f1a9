"""`settings.toml`, which a person may write by hand or change from the settings screen."""

import difflib
import re
import tomllib
from collections.abc import Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

from buzz_core import toml_errors
from buzz_core.errors import InvalidInput, StorageError
from buzz_core.local.files import write_private
from buzz_core.local.stores import refuse_newer
from buzz_core.text import one_line
from buzz_tui import actions, paths

FORMAT = 1
NO_KEY = "none"
CHOICES = {
    "theme": {
        "dark": "light text on a dark ground",
        "light": "dark text on a light ground",
        "terminal": "your terminal's own colours",
    },
    "alerts": {
        "bell": "the terminal's bell, which tmux flags",
        "osc9": "also a notification, in iTerm2, kitty or Ghostty",
        "osc777": "also a notification, in WezTerm, foot or Ghostty",
        "off": "only the counts in the sidebar",
    },
    "images": {
        "auto": "the best that this terminal is known to show",
        "blocks": "coloured blocks, in any terminal with 256 colours",
        "kitty": "full detail, in kitty or Ghostty",
        "off": "a labelled link",
    },
    "listening": {
        "speakers": "in a huddle, their echo is cancelled",
        "headphones": "no echo is cancelled, so you can talk over others",
    },
}
DEFAULT_KEYS = {action.name: action.key for action in (*actions.ACTIONS, *actions.ON_MESSAGE)}

_ON_TASK = frozenset(action.name for action in actions.ON_TASK)
_TEXTS = ("downloads", "microphone", "speaker", "voice")
_MAX_BYTES = 65_536
_CHORD = re.compile(r"((ctrl|alt|shift)\+)*f([1-9]|1[0-2])|((ctrl|alt)\+)+(shift\+)?([a-z]|space)")
# Most terminals send the first three as backspace, tab and enter.
_NEEDED_CHORDS = ("ctrl+h", "ctrl+i", "ctrl+m", "ctrl+c", "ctrl+s")


@dataclass(frozen=True)
class Settings:
    theme: str = "dark"
    alerts: str = "bell"
    images: str = "auto"
    listening: str = "speakers"
    downloads: str = ""
    microphone: str = ""
    speaker: str = ""
    voice: str = ""
    keys: Mapping[str, str] = field(default_factory=dict)
    """The keys that differ from the defaults, by action. An empty one is no key."""

    def key_of(self, action: str) -> str:
        return self.keys.get(action, DEFAULT_KEYS[action])


class SettingsFile:
    def __init__(self, home: Path) -> None:
        self.path = home / "settings.toml"
        self.values = self._checked(self._read())

    def change(self, name: str, value: str | None, table: str | None = None) -> None:
        """Set one value, or with `None` remove it. Comments and hand edits in the file stay."""
        import tomlkit  # Late: reading needs only the standard library.

        text = self._read()
        self._checked(text)
        document = tomlkit.parse(text or f"format = {FORMAT}\n")
        place = document.setdefault(_spelling(table, document), {}) if table else document
        if value is None:
            place.pop(_spelling(name, place), None)
        else:
            place[_spelling(name, place)] = value
        text = tomlkit.dumps(document)
        values = _parse(tomllib.loads(text))
        if table == "keys":  # Unlike the file, the screen refuses to take another action's key.
            key = DEFAULT_KEYS[name] if value is None else values.key_of(name)
            _refuse_shared({**DEFAULT_KEYS, **self.values.keys, name: key})
        write_private(self.path.resolve(), text.encode())  # It may be a link into one's dotfiles.
        self.values = values

    def _read(self) -> str:
        try:
            with self.path.open(encoding="utf-8-sig") as file:
                return file.read(_MAX_BYTES + 1)
        except FileNotFoundError:
            return ""
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise StorageError(f"Cannot read {self.path}: {cause}. Fix it or move it.") from None

    def _checked(self, text: str) -> Settings:
        if len(text) > _MAX_BYTES:
            raise InvalidInput(f"{self.path} is larger than 64 KiB. Is it the right file?")
        try:
            fields = _lowered(tomllib.loads(text))
            if isinstance(version := fields.get("format"), int):
                refuse_newer(self.path, version, FORMAT)
            return _parse(fields)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            why = toml_errors.explained(error, text)
            raise InvalidInput(
                f'{self.path} is not TOML: {why}. Write each line like theme = "light".'
            ) from None
        except InvalidInput as error:
            raise InvalidInput(f"In {self.path}: {error}") from None


ACTIVE: ContextVar[SettingsFile] = ContextVar("settings")


def current() -> Settings:
    file = ACTIVE.get(None)
    return file.values if file else Settings()


def key_of(action: str) -> str:
    """Return how to ask for an action, for a sentence: its key, or else its command."""
    return current().key_of(action) or f"/{action}"


def downloads_folder() -> Path:
    chosen = current().downloads
    return paths.parse(chosen) if chosen else platformdirs.user_downloads_path()


def hint(action: str, label: str = "") -> tuple[str, str]:
    """Return an action's key and a word for it, for the bar at the bottom."""
    return current().key_of(action).replace("ctrl+", "^"), label or action


def _parse(fields: Mapping[str, Any]) -> Settings:
    fields = _lowered(fields)
    _refuse_unknown(fields, ["format", "keys", *_TEXTS, *CHOICES], "setting")
    if not isinstance(fields.get("format", FORMAT), int):
        raise InvalidInput(f"format is a number. Write format = {FORMAT}.")
    if not isinstance(keys := fields.get("keys", {}), dict):
        raise InvalidInput('keys is a table. Write [keys], and under it jump = "ctrl+k".')
    chosen = {name: _text(fields, name).lower() for name in CHOICES if name in fields}
    for name, value in chosen.items():
        _refuse_unknown([value], CHOICES[name], name)
    texts = {name: _text(fields, name) for name in _TEXTS}
    if voice := texts["voice"].lower():
        from buzz_core.huddle.models import VOICES  # Late: few choose one.

        _refuse_unknown([voice], VOICES, "voice")
    return Settings(**texts | chosen | {"voice": voice}, keys=_keys(_lowered(keys)))


def _keys(table: Mapping[str, Any]) -> dict[str, str]:
    _refuse_unknown(table, DEFAULT_KEYS, "action")
    keys = {name: _key(name, _text(table, name)) for name in table}
    _refuse_shared(keys)
    # A chosen key unbinds a default, or a new default would make a saved file unreadable.
    taken = {_in_scope(name, key) for name, key in keys.items() if key}
    return {name: "" for name, key in DEFAULT_KEYS.items() if _in_scope(name, key) in taken} | keys


def _in_scope(action: str, key: str) -> tuple[bool, str]:
    """A letter can have one meaning on a message, and another in a task."""
    return action in _ON_TASK, key


def _refuse_shared(keys: Mapping[str, str]) -> None:
    owners: dict[tuple[bool, str], str] = {}
    for name, key in keys.items():
        if key and (owner := owners.setdefault(_in_scope(name, key), name)) != name:
            raise InvalidInput(
                f"{key} is the key of both {owner} and {name}. Give one another key, or none."
            )


def _key(action: str, written: str) -> str:
    key = written if len(written) == 1 else re.sub(r"^\^|^c-|^ctrl-", "ctrl+", written.lower())
    if key in ("", NO_KEY):
        return ""
    if action not in actions.BY_NAME or action in _ON_TASK:
        enter = "" if action in _ON_TASK else "enter or "
        if (enter and key == "enter") or (len(key) == 1 and key not in actions.FIXED_LETTERS):
            return key
        fixed = " ".join(sorted(actions.FIXED_LETTERS))
        raise InvalidInput(f"The key of {action} is {enter}one character, other than {fixed}")
    if key in _NEEDED_CHORDS or not _CHORD.fullmatch(key):
        raise InvalidInput(
            f"“{one_line(written, 30)}” cannot be the key of {action}. Use one like ctrl+b, alt+k "
            f"or f2, other than {', '.join(_NEEDED_CHORDS)}."
        )
    return key


def _text(fields: Mapping[str, Any], name: str) -> str:
    if not isinstance(value := fields.get(name, ""), str):
        raise InvalidInput(f"{name} is text. Put its value in quotes.")
    return value.strip()


def _refuse_unknown(names: Collection[str], known: Collection[str], noun: str) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            remedy = f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(known)}."
            raise InvalidInput(f"“{one_line(name, 40)}” is not a known {noun} name. {remedy}")


def _lowered(table: Mapping[str, Any]) -> dict[str, Any]:
    lowered = {name.lower(): value for name, value in table.items()}
    if len(lowered) < len(table):
        raise InvalidInput("A name appears twice, in different letter case. Remove one.")
    return lowered


def _spelling(name: str, table: Mapping[str, Any]) -> str:
    return next((written for written in table if written.lower() == name), name)
