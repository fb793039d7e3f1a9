"""Write TOML."""

import json
import re
from typing import Any

_ESCAPED = re.compile(r'["\\\x00-\x08\x0b-\x1f\x7f]')


def dump(table: dict[str, Any], path: str = "") -> str:
    """Sync writes hundreds of these files, and tomlkit takes several times as long over each."""
    tables = {key: value for key, value in table.items() if isinstance(value, dict)}
    text = "".join(f"{_pair(*pair)}\n" for pair in table.items() if pair[0] not in tables)
    if path and (text or not tables):
        text = f"[{path}]\n{text}"
    prefix = f"{path}." if path else ""
    parts = [text, *(dump(value, prefix + _key(key)) for key, value in tables.items())]
    return "\n".join(filter(None, parts))


def _pair(key: str, value: Any) -> str:
    return f"{_key(key)} = {_value(value)}"


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _line(key)


def _value(value: Any, indent: str = "") -> str:
    if isinstance(value, str) and "\n" in value:
        return '"""\n' + _escaped(value.replace("\r\n", "\n")) + '"""'
    if isinstance(value, str):
        return _line(value)
    if isinstance(value, dict) and value:
        return f"{{ {', '.join(_pair(*pair) for pair in value.items())} }}"
    if isinstance(value, list) and value:
        inner = f"{indent}    "
        items = "".join(f"{inner}{_value(each, inner)},\n" for each in value)
        return f"[\n{items}{indent}]"
    return str(value).lower()  # A number, a boolean, [] or {}.


def _line(text: str) -> str:
    return '"' + _escaped(text).replace("\n", "\\n") + '"'


def _escaped(text: str) -> str:
    """JSON's escapes are also TOML's."""
    return _ESCAPED.sub(lambda found: json.dumps(found[0])[1:-1], text)
