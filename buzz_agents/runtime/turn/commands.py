"""The slash commands. One arrives as a prompt's only block, and is not shown to the model."""

from typing import Any, NamedTuple

from buzz_agents.runtime import history
from buzz_agents.runtime.session import ChatSession
from buzz_agents.runtime.turn import compaction, preparation
from buzz_agents.runtime.turn.client import SessionClient
from buzz_agents.runtime.turn.requester import Requester
from buzz_core.errors import BuzzError

AVAILABLE = (
    {
        "name": "compact",
        "description": "Replace the conversation with a summary",
        "input": {"hint": "what the summary should keep"},
    },
    {"name": "context", "description": "Show how full the context is"},
)


class Command(NamedTuple):
    name: str
    argument: str


def parse(blocks: list[dict[str, Any]]) -> Command | None:
    match blocks:
        case [{"type": "text", "text": str(text)}] if text.strip():
            word, *rest = history.repair_surrogates(text).split(maxsplit=1)
            if any(word == f"/{each['name']}" for each in AVAILABLE):
                return Command(word[1:], "".join(rest))
    return None


async def run(
    command: Command, session: ChatSession, requester: Requester, client: SessionClient
) -> str:
    """Run it, and return ACP's stop reason."""
    await preparation.prepare(session, client)
    await requester.look_up_model()
    if command.name == "compact":
        text = await _compact(session, requester, command.argument)
    else:
        text = _context(session)
    await client.send_chunk("message", text)
    await client.send_usage()
    return "end_turn"


async def _compact(session: ChatSession, requester: Requester, wish: str) -> str:
    if not session.history:
        return "There is nothing to compact yet."
    before = session.tokens
    if not await compaction.summarise(session, [], requester.ask_aside, wish):
        raise BuzzError("The model wrote no summary, so nothing has changed. Try again.")
    return f"Compacted the context from about {before:,} tokens to about {session.tokens:,}."


def _context(session: ChatSession) -> str:
    window, used = session.window, session.tokens
    # A template may hide the tools, and then the provider counts less than was estimated.
    fixed = max(min(session.fixed_tokens, used - history.estimate_tokens(session.history)), 0)
    return (
        f"The context holds about {used:,} of {window.tokens:,} tokens "
        f"({used / window.tokens:.0%}), and is compacted at {window.handoff_tokens:,}.\n\n"
        f"- Instructions and tools: {fixed:,}\n"
        f"- Conversation: {used - fixed:,}\n\n"
        f"The size is {window.source}."
    )
