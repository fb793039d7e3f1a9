"""Say in plain words what an agent will be able to do, before it is saved or started."""

from collections.abc import Mapping

from textual.content import Content

from buzz_core.personas import tools
from buzz_core.personas.model import WORKER, Persona
from buzz_core.personas.proposals.proposal import ToolReason
from buzz_core.text import one_line
from buzz_tui.screens.studio.steps import TOOL_WORDS

_WITH_A_SHELL = "In a channel it also has a shell, in its sandbox."
_BY_COMMANDS = "Commands can change files too."
_FOR_MORE = "If it should, begin its job with a verb such as fixes, writes or runs."


def card(persona: Persona, reasons: Mapping[str, ToolReason] | None) -> Content:
    """`reasons` say why each tool was proposed, if any was."""
    names = _tool_names(persona)
    lines = [Content.assemble(("It can ", "bold"), summary(persona), ".")]
    lines += [
        Content.styled(one_line(why.text), "$quiet" if why.is_asked_for else "$warning")
        for name, why in (reasons or {}).items()
        if name in names
    ]
    if tools.is_read_only(persona):
        lines.append(Content("It can change none of your files."))
        if reasons is not None and persona.role == WORKER:
            lines.append(Content.styled(_FOR_MORE, "$quiet"))
    elif names and ("edit" in names) != ("execute" in names):
        lines.append(Content.styled(_WITH_A_SHELL if "edit" in names else _BY_COMMANDS, "$quiet"))
    if persona.path_globs:
        patterns = ", ".join(x.pattern.removesuffix("**") for x in persona.path_globs)
        lines.append(Content.assemble(("It works in ", "bold"), one_line(patterns, 120)))
    return Content("\n").join(lines)


def summary(persona: Persona) -> str:
    """The words that follow “It can”."""
    names = _tool_names(persona)
    if not names:
        return "read only" if tools.is_read_only(persona) else "use every tool"
    on_files: list[str] = [x for x in ("read", "search", "edit") if x in names]
    words = [f"{_listed(on_files)} files"] if on_files else []
    words += [_words_for(x) for x in names if x not in on_files]
    words += [f"use {one_line(x.id, 40)}" for x in persona.all_servers]
    return ", and ".join(words) if len(words) == 2 else _listed(words)


def _tool_names(persona: Persona) -> list[str]:
    if not tools.has_list(persona):
        return []
    forbidden = set(tools.RIGHTS) - tools.rights_of(persona)
    names = dict.fromkeys(tools.current_name(x.name) for x in persona.tools)
    return [name for name in names if name not in forbidden]


def _words_for(name: str) -> str:
    return TOOL_WORDS.get(name.rpartition("agent-teams-")[2]) or f"use {one_line(name, 40)}"


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
