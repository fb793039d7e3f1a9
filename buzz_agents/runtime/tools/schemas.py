"""MCP allows any JSON Schema for a tool's arguments. Providers want a plain object at its top."""

from typing import Any

import msgspec

from buzz_agents.runtime.llm.api import ToolDefinition

_UNIONS = ("allOf", "anyOf", "oneOf")
# One of these in one tool makes Anthropic or OpenAI refuse the whole request.
_REFUSED = (*_UNIONS, "enum", "const", "not")


def tool_definition(name: str, description: str, schema: dict[str, Any]) -> ToolDefinition:
    """Merge the branches' properties, and describe the rules in text. The server checks them."""
    rules = {key: schema[key] for key in _REFUSED if key in schema}
    if rules:
        description += f"\n\nIts arguments must also fit: {msgspec.json.encode(rules).decode()}"
    kept = {key: value for key, value in schema.items() if key not in rules}
    return ToolDefinition(
        name, description, kept | {"type": "object", "properties": _merged_properties(schema)}
    )


def _merged_properties(schema: dict[str, Any]) -> dict[str, Any]:
    choices: dict[str, list[Any]] = {}
    for key in _UNIONS:
        for branch in schema[key] if isinstance(schema.get(key), list) else ():
            for name, shape in _own_properties(_resolve_ref(branch, schema)).items():
                if shape not in choices.setdefault(name, []):
                    choices[name].append(shape)
    joined = {name: {"anyOf": each} if len(each) > 1 else each[0] for name, each in choices.items()}
    return joined | _own_properties(schema)


def _resolve_ref(branch: object, schema: dict[str, Any]) -> object:
    match branch:
        case {"$ref": str(pointer)}:
            branch = schema
            for step in pointer.split("/")[1:]:
                branch = branch.get(step) if isinstance(branch, dict) else None
    return branch


def _own_properties(schema: object) -> dict[str, Any]:
    match schema:
        case {"properties": dict(properties)}:
            return properties
    return {}
