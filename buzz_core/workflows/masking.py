"""A definition without the parts of its calls that may hold tokens."""

import yaml

from buzz_core.workflows.definition import parse
from buzz_core.workflows.fields import DefinitionError

_HIDDEN = "[hidden]"


def masked(text: str, channel: str) -> str:
    """The YAML is written afresh, which also drops its comments."""
    try:
        if not any(step.call for step in parse(text, channel).steps):
            return text
    except DefinitionError:
        return _HIDDEN  # There is no telling where its calls are.
    data = yaml.load(text, yaml.CBaseLoader)
    for step in data["steps"]:
        step |= {name: _HIDDEN for name in ("url", "headers", "body") if name in step}
    return yaml.safe_dump(data, allow_unicode=True, sort_keys=False)
