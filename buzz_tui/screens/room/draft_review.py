"""Open an agent's draft in the agent form. Nothing changes until that is saved."""

import shlex
from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from msgspec.structs import replace
from textual.binding import Binding, BindingType

from buzz_agents.config import providers
from buzz_agents.config.runtimes import BUILT_IN
from buzz_agents.hosting import runtime_commands
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_core import patch
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.protocol.agents.drafts import AgentDraft, Proposal
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.text import one_line, printable
from buzz_tui.screens.agents.actions import start_agent
from buzz_tui.screens.agents.forms import AgentForm, EditAgentForm, ProposedChange
from buzz_tui.screens.agents.summary import GATE_NAMES
from buzz_tui.screens.common.consent import ConsentScreen
from buzz_tui.screens.common.form import Confirm
from buzz_tui.screens.room.parts import Room
from buzz_tui.widgets.common.consent_text import TextSection
from buzz_tui.widgets.text import origins


def headline_of(draft: AgentDraft) -> str:
    proposal = draft.proposal
    if proposal.agent_name is None:
        return f"drafted a new agent, {one_line(proposal.display_name or '', 40)}"
    return f"drafted a change to {one_line(proposal.agent_name, 40)}"


def summary_of(draft: AgentDraft) -> str:
    proposal = draft.proposal
    fields = (
        proposal.display_name,
        proposal.runtime,
        proposal.provider,
        proposal.model,
        proposal.respond_to,
    )
    return " · ".join(
        filter(None, (*(fields if proposal.agent_name else ()), proposal.system_prompt))
    )


class DraftScreen(ConsentScreen):
    """All of a draft as it was sent. The form that follows shows only a few lines at a time."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "answer(True)")]

    def __init__(self, room: Room, draft: AgentDraft) -> None:
        proposal, workspace = draft.proposal, room.workspace
        details = {
            "Name": proposal.display_name,
            "Runtime": proposal.runtime,
            "Provider": proposal.provider,
            "Model": proposal.model,
            "Hears": proposal.respond_to,
        }
        parts = [TextSection(f"{label}: {value}") for label, value in details.items() if value]
        if proposal.system_prompt:
            parts.append(TextSection("Job", proposal.system_prompt, is_prose=True))
        title = f"{workspace.state.people[draft.author].name} {headline_of(draft)}"
        where = f"in {origins.place(workspace.state, proposal.channel_id)}"
        super().__init__(title, where, parts, ("enter", "open it in the form"), ("esc", "later"))

    @property
    def can_agree(self) -> bool:
        return self.text.is_seen  # The form has to be saved as well.


def review(room: Room, draft: AgentDraft) -> None:
    def read(is_wanted: bool | None) -> None:
        if is_wanted:
            room.notifier.run(_open_form(room, draft))

    room.app.push_screen(DraftScreen(room, draft), read)


async def _open_form(room: Room, draft: AgentDraft) -> None:
    proposal = draft.proposal
    author = room.workspace.state.people[draft.author].name

    def saved(agent: AgentConfig | None) -> None:
        if agent:
            room.notifier.run(_finish(room, draft, agent))

    if proposal.agent_name is None and _opens_in_wizard(room, draft, author):
        return
    if proposal.agent_name is None:
        name = one_line(proposal.display_name or "")
        asked_in = room.workspace.state.conversations.get(proposal.channel_id)
        places = (
            x
            for x in (asked_in, room.panes.current, *room.workspace.state.joined())
            if x and not x.is_direct
        )
        if (place := next(places, None)) is None:
            raise InvalidInput("A new agent needs a channel. Create or join one first.")
        room.app.push_screen(AgentForm(room.context, place, name, draft), saved)
    else:
        old = room.context.agents.named(proposal.agent_name)
        new, skipped = _as_proposed(old, proposal)
        changes = "\n".join(_changes(old, new)) or "It changes nothing."
        proposed = ProposedChange(author, draft.key, old, changes, skipped)
        room.app.push_screen(EditAgentForm(room.context, new, proposed), saved)


def discard(room: Room, draft: AgentDraft) -> None:
    author = room.workspace.state.people[draft.author].name
    words = f"{author} {headline_of(draft)}. No agent will change."
    room.app.push_screen(
        Confirm(
            "Discard the draft?",
            words,
            "Discard",
            partial(room.workspace.client.dismiss_draft, draft),
        )
    )


def _opens_in_wizard(room: Room, draft: AgentDraft, author: str) -> bool:
    # Late: the studio is slow to load, and most who open their inbox have no draft in it.
    from buzz_tui.screens.studio import designer

    return designer.open_in_wizard(room.studio_context(), draft, author)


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
            provider = (
                (agent.provider or providers.ANTHROPIC.id) if command == BUILT_IN.command else ""
            )
            agent = replace(agent, command=list(command), provider=provider)
        except BuzzError as error:
            skipped.append(str(error))
    if proposal.provider and agent.provider and (named := providers.named(proposal.provider)):
        agent = replace(agent, provider=named.id)
    elif proposal.provider:
        skipped.append(
            f"The provider “{one_line(proposal.provider, 40)}” is not one of this runtime's."
        )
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
