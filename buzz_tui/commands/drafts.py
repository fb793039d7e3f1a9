"""Open an agent's draft in the agent form. Nothing changes until that is saved."""

import shlex
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from buzz_agents.config import providers
from buzz_agents.config.runtimes import BUILT_IN
from buzz_agents.hosting import runtime_commands
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_core import patch
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.protocol.agents.drafts import AgentDraft, Proposal
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.text import one_line, printable
from buzz_tui.commands import Room
from buzz_tui.screens.agents.actions import start_agent
from buzz_tui.screens.agents.draft import DraftScreen
from buzz_tui.screens.agents.forms import AgentForm, EditAgentForm, ProposedChange
from buzz_tui.screens.agents.summary import GATE_NAMES
from buzz_tui.screens.common.form import Confirm


def review(room: Room, draft: AgentDraft) -> None:
    def read(is_wanted: bool | None) -> None:
        if is_wanted:
            room.notifier.run(_open_form(room, draft))

    room.app.push_screen(DraftScreen(room.state, draft), read)


async def _open_form(room: Room, draft: AgentDraft) -> None:
    proposal = draft.proposal
    author = room.state.people[draft.author].name

    def saved(agent: AgentConfig | None) -> None:
        if agent:
            room.notifier.run(_finish(room, draft, agent))

    if proposal.agent_name is None and _opens_in_wizard(room, draft, author):
        return
    if proposal.agent_name is None:
        name = one_line(proposal.display_name or "")
        asked_in = room.state.conversations.get(proposal.channel_id)
        places = (asked_in, room.panes.current, *room.state.joined())
        if (place := next((x for x in places if x and not x.is_direct), None)) is None:
            raise InvalidInput("A new agent needs a channel. Create or join one first.")
        room.app.push_screen(AgentForm(room.context, place, name, draft), saved)
    else:
        old = room.context.agents.named(proposal.agent_name)
        new, skipped = _as_proposed(old, proposal)
        changes = "\n".join(_changes(old, new)) or "It changes nothing."
        proposed = ProposedChange(author, draft.key, old, changes, skipped)
        room.app.push_screen(EditAgentForm(room.context, new, proposed), saved)


def discard(room: Room, draft: AgentDraft) -> None:
    author = room.state.people[draft.author].name
    words = f"{author} {draft.headline}. No agent will change."
    dismiss = partial(room.workspace.client.dismiss_draft, draft)
    room.app.push_screen(Confirm("Discard the draft?", words, "Discard", dismiss))


def _opens_in_wizard(room: Room, draft: AgentDraft, author: str) -> bool:
    # Late: the studio is slow to load, and most who open their inbox have no draft in it.
    from buzz_tui.commands.studio import studio_context
    from buzz_tui.screens.studio import designer

    return designer.open_in_wizard(studio_context(room), draft, author)


async def _finish(room: Room, draft: AgentDraft, agent: AgentConfig) -> str | None:
    await room.workspace.client.dismiss_draft(draft)
    if draft.proposal.agent_name is None:
        return await start_agent(room.context.agents, room.notifier, agent)
    return f"{agent.name} is changed."


def _as_proposed(agent: AgentConfig, proposal: Proposal) -> tuple[AgentConfig, list[str]]:
    """Also return what was left out. A draft can name a runtime, but never a command."""
    skipped = []
    agent = replace(
        agent,
        name=one_line(proposal.display_name or agent.name),
        job=printable(proposal.system_prompt) if proposal.system_prompt else agent.job,
        model=one_line(proposal.model or agent.model, 300),
        gate=Gate(RespondTo(proposal.respond_to)) if proposal.respond_to else agent.gate,
    )
    if proposal.runtime:
        try:
            command = runtime_commands.known_command(proposal.runtime)
            is_built_in = command == BUILT_IN.command
            provider = (agent.provider or providers.ANTHROPIC.id) if is_built_in else ""
            agent = replace(agent, command=list(command), provider=provider)
        except BuzzError as error:
            skipped.append(str(error))
    if proposal.provider and agent.provider and (named := providers.named(proposal.provider)):
        agent = replace(agent, provider=named.id)
    elif proposal.provider:
        name = one_line(proposal.provider, 40)
        skipped.append(f"The provider “{name}” is not one of this runtime's.")
    return agent, skipped


def _changes(old: AgentConfig, new: AgentConfig) -> Iterator[str]:
    def details(agent: AgentConfig) -> dict[str, str]:
        return {
            "Hears": GATE_NAMES.get(agent.gate.mode, "Nobody"),
            "Name": agent.name,
            "Runtime": shlex.join(agent.command),
            "Provider": agent.provider,
            "Model": agent.model,
        }

    for (label, before), after in zip(details(old).items(), details(new).values(), strict=True):
        if before != after:
            yield from (f"-{label}: {before or 'none'}", f"+{label}: {after or 'none'}")
    if old.job != new.job:
        lines = patch.changes(old.job, new.job).split("\n")
        yield from ("@@ Job @@" if line.startswith("@@") else line for line in lines)
