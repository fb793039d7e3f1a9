"""The screen that shows all of an agent's draft of another agent."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_tui.screens.common.consent import ConsentScreen
from buzz_tui.widgets.text import origins
from buzz_tui.widgets.text.exact_text import TextSection


class DraftScreen(ConsentScreen):
    """All of a draft as it was sent. The form that follows shows only a few lines at a time."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "answer(True)")]

    def __init__(self, state: RelayState, draft: AgentDraft) -> None:
        proposal = draft.proposal
        parts = [TextSection(f"{label}: {x}") for label, x in proposal.settings.items() if x]
        if proposal.system_prompt:
            parts.append(TextSection("Job", proposal.system_prompt, is_prose=True))
        title = f"{state.people[draft.author].name} {draft.headline}"
        where = f"in {origins.place(state, proposal.channel_id)}"
        super().__init__(title, where, parts, ("enter", "open it in the form"), ("esc", "later"))

    @property
    def can_agree(self) -> bool:
        return self.text.is_seen  # The form has to be saved as well.
