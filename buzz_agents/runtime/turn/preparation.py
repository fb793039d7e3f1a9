"""Start a session's tools and build its system prompt: on each turn, since it may last weeks."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from buzz_agents.runtime import history
from buzz_agents.runtime.llm.api import ToolDefinition
from buzz_agents.runtime.session import ChatSession
from buzz_agents.runtime.turn import hints
from buzz_agents.runtime.turn.client import SessionClient


class TurnSetup(NamedTuple):
    system_prompt: str
    skill_folders: list[Path]


async def prepare(session: ChatSession, client: SessionClient) -> TurnSetup:
    await session.toolbox.open()
    await session.toolbox.restore_todos()
    parts = [session.system_prompt]
    skills = []
    if not session.config.limits.no_hints:
        skills = hints.skills_for(session.folder)
        parts.append(hints.prompt_section(session.folder, skills))
    for problem in session.toolbox.problems:
        parts.append(f"[Missing tools]\n{problem} Say so if that hinders you.")
        await client.send_chunk("thought", f"{problem}\n")
    system_prompt = history.repair_surrogates("\n\n".join(filter(None, parts)))
    await current_tools(session, system_prompt)
    return TurnSetup(system_prompt, [skill.path.parent for skill in skills])


async def current_tools(session: ChatSession, system_prompt: str) -> Sequence[ToolDefinition]:
    """Return the tools, which a server may have changed, and count them into the context."""
    await session.toolbox.refresh()
    tools = session.toolbox.definitions()
    fixed = history.tokens_in(system_prompt + msgspec.json.encode(tools).decode())
    session.tokens += fixed - session.fixed_tokens
    session.fixed_tokens = fixed
    return tools
