"""A provider's settings: read from its JSON Schema, and checked before they are kept or sent."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from buzz_agents.hosting.deployments import Scalar
from buzz_core.errors import InvalidInput
from buzz_core.text import one_line

MAX_FIELDS = 20
_MAX_OPTIONS = 50
_MAX_TEXT = 4096
_SECRET_WORDS = {"secret", "password", "token", "key", "credential"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_TYPES = ("string", "integer", "number", "boolean")
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


@dataclass(frozen=True)
class ConfigField:
    name: str
    type: str
    title: str
    description: str
    default: Scalar | None
    options: tuple[Scalar, ...]
    is_required: bool

    def read(self, typed: str) -> Scalar | None:
        """Nothing typed means the default, or else that the field is left out."""
        if not (text := typed.strip()):
            if self.is_required and self.default in (None, ""):
                raise InvalidInput(f"{self.title} is needed. {self.description}".strip())
            return None if self.default == "" else self.default
        if self.options:
            for option in self.options:
                if text_of(option) == text:
                    return option
            listed = one_line(", ".join(map(text_of, self.options)))
            raise InvalidInput(f"{self.title} is one of: {listed}.")
        with suppress(ValueError, KeyError):
            return self._converted(text)
        wanted = {
            "boolean": "yes or no",
            "integer": "a whole number",
            "number": "a number",
            "string": f"one line of up to {_MAX_TEXT} characters",
        }
        raise InvalidInput(f"{self.title} takes {wanted[self.type]}.")

    def _converted(self, text: str) -> Scalar:
        if self.type == "boolean":
            return _BOOLEANS[text.lower()]
        if self.type == "integer" and abs(whole := int(text)) < 2**63:
            return whole
        if self.type == "number" and math.isfinite(number := float(text)):
            return number
        if self.type == "string" and text.isprintable() and len(text) <= _MAX_TEXT:
            return text
        raise ValueError


def text_of(value: Scalar | None) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)


def fields_of(schema: object) -> list[ConfigField]:
    """Leave out secrets and fields of other types, and raise if such a field is required."""
    schema = schema if isinstance(schema, dict) else {}
    listed, required = schema.get("properties"), schema.get("required")
    fields = []
    for name, spec in listed.items() if isinstance(listed, dict) else ():
        is_required = isinstance(required, list) and name in required
        if field := _field(name, spec if isinstance(spec, dict) else {}, is_required):
            fields.append(field)
        elif is_required:
            raise InvalidInput(
                f"it needs “{one_line(name, 40)}”, but a setting can be neither a secret nor a list"
            )
    if len(fields) > MAX_FIELDS:
        raise InvalidInput(f"it has {len(fields)} settings, and {MAX_FIELDS} is the most")
    return fields


def config_from(fields: Sequence[ConfigField], typed: Mapping[str, str]) -> dict[str, Scalar]:
    check_config(typed)
    if unknown := sorted(typed.keys() - {each.name for each in fields}):
        known = one_line(", ".join(each.name for each in fields), 400) or "none"
        raise InvalidInput(f"There is no setting “{one_line(unknown[0], 40)}”. It has: {known}.")
    values = {each.name: each.read(typed.get(each.name, "")) for each in fields}
    return {name: value for name, value in values.items() if value is not None}


def check_config(config: Mapping[str, Scalar]) -> None:
    if len(config) > MAX_FIELDS:
        raise InvalidInput(f"A provider takes at most {MAX_FIELDS} settings. Remove some.")
    if secrets := [name for name in config if _looks_secret(name)]:
        raise InvalidInput(
            f"“{one_line(secrets[0], 40)}” looks like a secret, and a provider's settings hold "
            "none. Let the provider use its own login, such as your SSH agent or kubeconfig."
        )


def _looks_secret(name: str) -> bool:
    return any(word.lower() in _SECRET_WORDS for word in _WORD.findall(name))


def _field(name: str, spec: dict[str, object], is_required: bool) -> ConfigField | None:
    types = spec.get("type", "string")
    type_ = next((x for x in _TYPES if x == types or (isinstance(types, list) and x in types)), "")
    if not type_ or _looks_secret(name):
        return None
    title, description, default = spec.get("title"), spec.get("description"), spec.get("default")
    enum = spec.get("enum")
    options = enum[:_MAX_OPTIONS] if isinstance(enum, list) else []
    return ConfigField(
        name,
        type_,
        one_line(title if isinstance(title, str) and title.strip() else name, 40),
        one_line(description, 300) if isinstance(description, str) else "",
        default if isinstance(default, Scalar) else None,
        tuple(option for option in options if isinstance(option, Scalar)),
        is_required,
    )
