"""Cursor's subagent: `.cursor/agents/ID.md`."""

from pathlib import PurePath
from typing import Any

from buzz_core.personas import limits, role_prompt, tools
from buzz_core.personas.model import CURSOR, Bundle, Persona, agent_slug
from buzz_core.personas.parsing import values
from buzz_core.personas.parsing.field_reader import FieldReader, add_extras, markdown
from buzz_core.text import one_line

FAMILY = "cursor"
OWN_KEYS = ("readonly", "is_background")


def read(text: str, file: object) -> Persona:
    """Every key is optional, and the file's name stands in for the agent's."""
    head, prompt = FieldReader.from_markdown(text, file, is_required=False)
    name = head.text("name") or PurePath(str(file)).stem
    description = head.text("description")
    is_read_only = head.take("readonly", values.flag)
    # Cursor has no such key, but people copy it from Claude Code's files, and mean it.
    listed = head.take("tools", lambda value: tools.from_claude(values.names(value))) or []
    if is_read_only:
        head.unread["readonly"] = True
        listed = tools.as_list(tools.rights_of(Persona(tools=listed)) & {*limits.CURSOR_READ_ONLY})
    return Persona(
        id=agent_slug(name),
        name=name,
        description=description,
        prompt=prompt,
        tools=listed,
        claude_background=bool(head.take("is_background", values.flag)),
        extras=head.extras(FAMILY),
    )


def write(persona: Persona, bundle: Bundle, comment: str = "") -> bytes:
    head: dict[str, Any] = {
        "name": agent_slug(persona.id),
        "description": one_line(persona.description or persona.name, 10**5),
        "readonly": not limits.may_do_anything(persona),
    }
    if persona.claude_background:
        head["is_background"] = True
    head = add_extras(head, persona.extras.get(FAMILY, {}))
    return markdown(head, role_prompt.prompt_for(persona, bundle, CURSOR), comment)
