"""To whom an agent may hand work, and how it does so in each tool, in the words of its prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

from buzz_core.personas import tools
from buzz_core.personas.model import (
    CLAUDE,
    CODEX,
    COPILOT,
    CURSOR,
    GEMINI,
    OPENCODE,
    ROLES,
    Persona,
)

CHANNEL = "channel"
"""The target of an agent that runs in a Buzz channel."""
NOBODY = "nobody"


@dataclass(frozen=True)
class JobTool:
    """The MCP server describes the tool with this, and so do the prompts."""

    name: str
    purpose: str
    required: dict[str, str]
    """What each argument holds, by its name."""
    optional: dict[str, str]

    @property
    def description(self) -> str:
        return f"{self.purpose} {self.usage}"

    @property
    def usage(self) -> str:
        required, optional = (
            ", ".join(f"`{name}` ({holds})" for name, holds in each.items())
            for each in (self.required, self.optional)
        )
        return f"`{self.name}` takes {required}, and may take {optional}."


DISPATCH = JobTool(
    "dispatch_task",
    "Give a task to a member. Call it once for each part, then end your turn to wait for results.",
    {"agent": "the member's name", "description": "the whole task"},
    {
        "within": "the id of your job, or else of the message that you are answering",
        "channel": "the channel's id, if there is no such job or message",
    },
)
COMPLETE = JobTool(
    "complete_subtask",
    "Finish your job.",
    {"job": "your job's id", "summary": "its result"},
    {"files": "the paths that you changed"},
)

_AS_SUBAGENT = ("start it as a subagent, by its id", "start them together")
_HOW = {
    COPILOT: _AS_SUBAGENT,
    CLAUDE: (
        f"call `{DISPATCH.name}` if you have it, or else start it as a subagent, by its id",
        "do that once for each",
    ),
    CODEX: ("spawn it by its name", "spawn them together"),
    CHANNEL: (f"call `{DISPATCH.name}`", f"call `{DISPATCH.name}` once for each"),
    **dict.fromkeys((CURSOR, GEMINI, OPENCODE), _AS_SUBAGENT),
}
_WITH_EXTENSION = (
    f"call `{tools.EXTENSION}handoff` if you have it, or else {_AS_SUBAGENT[0]}",
    f"call `{tools.EXTENSION}dispatch-parallel`, or else {_AS_SUBAGENT[1]}",
)
_COMPLETION = {COPILOT: f"`{tools.EXTENSION}{tools.COMPLETE}`", CLAUDE: f"`{COMPLETE.name}`"}
_SHARE = (
    "Agents share no history, so first save the task to Engram: as `handoff:{taskId}` for one "
    "agent, and as `task:{taskId}:subtask:{agentId}` for each of several. A task's id is `task-` "
    "and Unix seconds."
)
PROTOCOL = f"""## Delegation

- To hand work to an agent, call `{DISPATCH.name}`, once for each part.
  {DISPATCH.usage}
- An orchestrator dispatches and waits. Only a worker calls `{COMPLETE.name}`.
  {COMPLETE.usage}
- If those tools are not there, start the agent as a subagent, by its id."""


def allowed(persona: Persona, team: Sequence[Persona]) -> tuple[str, ...]:
    """Return the ids of the agents that it may give jobs to. Empty is any agent."""
    if persona.permissions.get("can_delegate") is False:
        return (NOBODY,)
    found = []
    for name in map(str.lower, persona.delegates_to):
        holders = [x.id for x in team if name in (x.role, x.id) and x.id != persona.id]
        if name in ROLES and not holders:  # It is run without its team, so any agent may be one.
            return ()
        found += holders or [name]
    return tuple(dict.fromkeys(found))


def step(target: str, uses_engram: bool) -> str:
    """Return the step of an orchestrator's approach in which it hands out the work."""
    return f"{_how(target, uses_engram)} Answer only once all have finished."


def completion(target: str) -> str:
    """Return the end of the sentence in which a worker saves its result."""
    return f", and then call {_COMPLETION[target]} if you have it" if target in _COMPLETION else ""


def section(agents: list[str], target: str, uses_engram: bool) -> str:
    """Return what stands under “Delegates to”."""
    how = f"{_how(target, uses_engram)} Each worker reports its own result; never do that for it."
    usage = DISPATCH.usage if target in (CLAUDE, CHANNEL) else ""
    names = "\n".join(f"- `{id_}`" for id_ in agents)
    return "\n\n".join(filter(None, (names, how, usage, _SHARE if uses_engram else "")))


def _how(target: str, uses_engram: bool) -> str:
    one, several = _WITH_EXTENSION if target == COPILOT and uses_engram else _HOW[target]
    return f"For one agent, {one}. For several, {several}."
