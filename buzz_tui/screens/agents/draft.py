"""An agent's draft of another agent: its lines in the inbox, and the screen that shows it all."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.agents.drafts import AgentDraft, Proposal
from buzz_core.text import one_line
from buzz_tui.screens.common.consent import ConsentScreen
from buzz_tui.widgets.common.consent_text import TextSection
from buzz_tui.widgets.text import origins


def headline_of(draft: AgentDraft) -> str:
    proposal = draft.proposal
    if proposal.agent_name is None:
        return f"drafted a new agent, {one_line(proposal.display_name or '', 40)}"
    return f"drafted a change to {one_line(proposal.agent_name, 40)}"


def summary_of(draft: AgentDraft) -> str:
    proposal = draft.proposal
    changed = _settings(proposal).values() if proposal.agent_name else ()
    return " · ".join(filter(None, (*changed, proposal.system_prompt)))


def _settings(proposal: Proposal) -> dict[str, str | None]:
    return {
        "Name": proposal.display_name,
        "Runtime": proposal.runtime,
        "Provider": proposal.provider,
        "Model": proposal.model,
        "Hears": proposal.respond_to,
    }


class DraftScreen(ConsentScreen):
    """All of a draft as it was sent. The form that follows shows only a few lines at a time."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "answer(True)")]

    def __init__(self, state: RelayState, draft: AgentDraft) -> None:
        proposal = draft.proposal
        parts = [TextSection(f"{label}: {x}") for label, x in _settings(proposal).items() if x]
        if proposal.system_prompt:
            parts.append(TextSection("Job", proposal.system_prompt, is_prose=True))
        title = f"{state.people[draft.author].name} {headline_of(draft)}"
        where = f"in {origins.place(state, proposal.channel_id)}"
        super().__init__(title, where, parts, ("enter", "open it in the form"), ("esc", "later"))

    @property
    def can_agree(self) -> bool:
        return self.text.is_seen  # The form has to be saved as well.
