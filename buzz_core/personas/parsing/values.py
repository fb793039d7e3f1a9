"""Read a field's value as people write it, or say what the field takes."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from buzz_core.nostr.keys import is_hex_id
from buzz_core.personas import model, tools
from buzz_core.personas.model import Capability, Glob, McpServerSpec, PersonaTriggers
from buzz_core.personas.parsing.problems import InvalidValue
from buzz_core.text import one_line

Converter = Callable[[Any], Any]

TEMPLATES = (
    *("diff", "planning", "analysis", "code-review", "routing-decision", "step-by-step"),
    *("summary", "structured-qa", "custom"),
)
EFFORTS = ("low", "medium", "high", "xhigh", "max")
PERMISSION_MODES = ("default", "acceptEdits", "dontAsk", "bypassPermissions", "auto", "plan")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def text(value: Any) -> str:
    if isinstance(value, str) and "\0" in value:
        raise InvalidValue("It holds a NUL character. Take that out.")
    if isinstance(value, list | dict):
        raise InvalidValue(
            "It must be text. If it holds a colon or brackets, put quotes around it."
        )
    words = str(value).lower() if isinstance(value, bool) else str(value)
    return words.replace("\r\n", "\n").strip()


def texts(value: Any) -> list[str]:
    """One text counts as a list of one. So does an unquoted “Step: do it”."""
    if isinstance(value, dict):
        raise InvalidValue("It must be a list, like [one, two].")
    return [words for each in as_list(value) if (words := text(_unsplit(each)))]


def names(value: Any) -> list[str]:
    """Also one text with commas between, except within brackets."""
    if isinstance(value, str):
        value = re.findall(r"(?:\([^()]*\)|[^,])+", value)
    return list(dict.fromkeys(texts(value)))


def channels(value: Any) -> list[str]:
    if isinstance(value, list) and None in value:
        raise InvalidValue('An item is empty, since # starts a comment. Quote it, like "#general".')
    return list(dict.fromkeys(each.lstrip("#") for each in names(value)))


def public_keys(value: Any) -> list[str]:
    keys = [each.lower() for each in names(value)]
    if not all(map(is_hex_id, keys)):
        raise InvalidValue("Each item must be a public key. Write it as 64 hex digits.")
    return keys


def flag(value: Any) -> bool:
    if str(value).strip().lower() not in _FLAGS:
        raise InvalidValue("It must be true or false.")
    return _FLAGS[str(value).strip().lower()]


def count(value: Any) -> int:
    digits = re.fullmatch(r"([0-9]{1,12})(?:\.0+)?", str(value).strip())
    if digits is None or int(digits[1]) < 1:
        raise InvalidValue("It must be a whole number, 1 or more.")
    return int(digits[1])


def number(value: Any) -> float:
    with suppress(ValueError):
        if math.isfinite(result := float(str(value))):
            return result
    raise InvalidValue("It must be a number, like 0.7.")


def choice(*options: str) -> Callable[[Any], str]:
    by_letters = {re.sub(r"\W|_", "", each).lower(): each for each in options}

    def chosen(value: Any) -> str:
        if found := by_letters.get(re.sub(r"\W|_", "", text(value)).lower()):
            return found
        raise InvalidValue(
            f"“{one_line(str(value), 40)}” is not known. Use one of: {', '.join(options)}."
        )

    return chosen


def as_list(value: Any) -> list[Any]:
    return [each for each in (value if isinstance(value, list) else [value]) if each is not None]


def mapping(value: Any, example: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidValue(f"It must be keys with values, like {example}.")
    return {key: each for key, each in value.items() if each is not None}


def text_mapping(value: Any) -> dict[str, str]:
    return {key: text(each) for key, each in mapping(value, "{NAME: value}").items()}


def _glob(value: Any) -> Glob:
    pattern, priority = _pair(value, "pattern", "priority")
    if isinstance(value, str):
        pattern, _, priority = (part.strip() for part in value.partition("::"))
    return Glob(pattern, choice(*model.PRIORITIES)(priority or "medium"))


def capabilities(key: str) -> Callable[[Any], list[Capability]]:
    return lambda value: [
        Capability(*_pair(each, key, "when"))
        for each in (names(value) if isinstance(value, str) else as_list(value))
    ]


def servers(family: str) -> Callable[[Any], list[McpServerSpec]]:
    return lambda value: [_server(name, fields, family) for name, fields in _server_entries(value)]


def _server_entries(value: Any) -> Iterator[tuple[Any, Any]]:
    """Formats hold a map by name, or a list of names, of one-key maps, or of full entries."""
    for each in as_list(value):
        if not isinstance(each, dict):
            yield each, {}
        elif each is value or all(isinstance(x, dict) for x in each.values()):
            yield from each.items()
        else:
            yield None, each


def triggers(value: Any) -> PersonaTriggers:
    """A key that is left out takes the built-in value, and not the pack's."""
    given = {key.lower(): each for key, each in mapping(value, "{mentions: true}").items()}
    return PersonaTriggers(
        flag(given.get("mentions", True)),
        texts(given.get("keywords")),
        flag(given.get("all_messages", False)),
    )


def _server(name: Any, value: Any, family: str) -> McpServerSpec:
    rest = mapping(value, "{command: npx, args: [-y, a-server]}")
    spelled = {key.lower(): key for key in rest}

    def take(*keys: str, default: Any = "") -> Any:
        return next((rest.pop(spelled[key]) for key in keys if key in spelled), default)

    server = McpServerSpec(
        text(take("id", "name") if name is None else name),
        text(take("command")),
        [
            each if isinstance(each, str) and "\0" not in each else text(each)
            for each in as_list(take("args", default=[]))
        ],
        text_mapping(take("env", default={})),
        text(take("type")).lower(),
        text(take("url")),
        text_mapping(take("headers", "http_headers", default={})),
    )
    if not server.id:
        raise InvalidValue("Each server needs an id or a name. Add one.")
    server.type = "" if server.type in ("stdio", "local") else server.type
    server.extras = {family: rest} if rest else {}
    return server


def _pair(value: Any, first: str, second: str) -> tuple[str, str]:
    given = {k.lower(): v for k, v in value.items()} if isinstance(value, dict) else {first: value}
    if not (name := text(given.get(first) or "")):
        raise InvalidValue(f"Each item needs its {first}, like {{{first}: x, {second}: y}}.")
    return name, text(given.get(second) or "")


def _unsplit(item: Any) -> Any:
    if isinstance(item, dict) and len(item) == 1:
        ((key, value),) = item.items()
        return f"{key}: {'' if value is None else text(value)}"
    return item


def _of(converter: Converter, fields: str) -> dict[str, Converter]:
    return dict.fromkeys(fields.split(), converter)


CONVERTERS: dict[str, Converter] = {
    **_of(text, "id name description version author avatar avatar_url prompt domain subdomain"),
    **_of(text, "format_instructions claude_model provider model"),
    "runtime": lambda x: text(x).lower(),
    **_of(
        texts, "expertise topics excludes workflow always never escalate never_include name_pool"
    ),
    **_of(names, "intents receives_from delegates_to escalates_to context_packs"),
    "claude_disallowed_tools": names,
    "respond_to_allowlist": public_keys,
    **_of(count, "max_items claude_max_turns max_context_tokens parallelism"),
    **_of(count, "idle_timeout_seconds max_turn_duration_seconds"),
    **_of(flag, "claude_background thread_replies broadcast_replies"),
    "role": choice(*model.ROLES),
    "path_globs": lambda x: list(map(_glob, as_list(x))),
    "tools": lambda x: capabilities("name")(x) or tools.as_list(()),  # Only no key means all.
    "skills": capabilities("id"),
    "permissions": lambda x: {
        k.lower(): flag(v) for k, v in mapping(x, "{can_edit_files: true}").items()
    },
    "engram_mode": choice("default", "autonomous"),
    "template": choice(*TEMPLATES),
    "mode": choice("short", "detailed"),
    "targets": lambda x: list(dict.fromkeys(map(choice(*model.TARGETS), names(x)))),
    "claude_effort": choice(*EFFORTS),
    "claude_permission_mode": choice(*PERMISSION_MODES),
    "temperature": number,
    "subscribe": channels,
    "triggers": triggers,
    "respond_to": choice("owner-only", "allowlist", "anyone", "nobody"),
}
