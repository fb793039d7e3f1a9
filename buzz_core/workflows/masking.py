"""A definition without the parts of its calls that may hold tokens."""

from buzz_core import yaml_text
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
    data = yaml_text.load_as_text(text)
    for step in data["steps"]:
        step |= {name: _HIDDEN for name in ("url", "headers", "body") if name in step}
    return yaml_text.dump(data)
