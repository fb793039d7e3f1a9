"""Ask two agents, or two models, the same thing."""

import secrets
from collections.abc import Callable

from textual import on
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.people import mentions
from buzz_core.protocol.people.profiles import Profile
from buzz_core.protocol.tasks import controls
from buzz_core.text import one_line
from buzz_tui.screens.common.form import Form, field, focus_on_error, text_input
from buzz_tui.widgets.common.choice import Choice, Label, Stepper

_USUAL = "Its usual one"
_NOTE = "Each gets a thread and a checkout. /compare in either then shows both."


class CompareForm(Form[None]):
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(
        self,
        workspace: Workspace,
        conversation: Conversation,
        agents: list[Profile],
        request: str,
        on_asked: Callable[[], None],
    ) -> None:
        super().__init__("Compare", "Ask both", "←→ choose  enter next  ^s ask both  esc cancel")
        self._workspace, self._conversation = workspace, conversation
        self._on_asked = on_asked
        self._request = text_input("What both should do", request)
        names = {agent.key: agent.name for agent in agents}
        self._contenders = [
            (Stepper(names, agent.key), Stepper({"": _USUAL})) for agent in (agents * 2)[:2]
        ]
        self._models: dict[str, dict[str, Label]] = {}

    def fields(self) -> ComposeResult:
        yield field("Request", self._request)
        for label, (agent, model) in zip(("First", "Second"), self._contenders, strict=True):
            yield field(label, agent).add_class("tight")
            yield field("  model", model)
        yield Static(Content(_NOTE), classes="note")

    def on_mount(self) -> None:
        self._offer_models()

    async def submit(self) -> None:
        workspace, request = self._workspace, self._request.value.strip()
        members = workspace.state.members_of(self._conversation)
        with focus_on_error(self._request):
            if not request:
                raise InvalidInput("Write what both should do.")
            named = (x for found in mentions.find(request, members) for x in found.candidates)
            if other := next((x for x in named if x.owner), None):
                raise InvalidInput(f"Leave out @{other.given_name}, or it would work on both.")
        chosen = [(agent.value, model.value) for agent, model in self._contenders]
        with focus_on_error(self._contenders[1][1]):
            if chosen[0] == chosen[1]:
                raise InvalidInput("These two are the same. Choose another agent or model for one.")
        for key, _ in chosen:
            workspace.agent_activity.sessions.under_buzz.refuse(key, "has no tasks to compare")
        comparison = secrets.token_hex(8)
        for key, model in chosen:
            text = f"@{workspace.state.people[key].given_name} {request}"
            tags = controls.request_tags(model=model, comparison=comparison)
            workspace.post(self._conversation, text, chosen=[key], tags=tags)
        self._on_asked()

    @on(Choice.Changed)
    def _offer_models(self) -> None:
        for agent, model in self._contenders:
            if agent.value not in self._models:
                self._models[agent.value] = {"": f"{_USUAL}; asking for the others…"}
                self.run_worker(self._fetch_models(agent.value))
            model.offer(self._models[agent.value], model.value)

    async def _fetch_models(self, agent: str) -> None:
        """One that does not say can still be asked, with its usual model."""
        workspace, session = self._workspace, None
        if workspace.state.people.is_present(agent):
            try:
                sessions = workspace.agent_activity.sessions
                session = await sessions.state(agent, self._conversation.id, may_start=True)
            except BuzzError as error:
                self.show_problem(f"Its models are not known. {error}")
        self._models[agent] = {"": _USUAL}
        if option := session.options.get(OptionKind.MODEL) if session else None:
            others = {
                x.value: one_line(x.name, 40) for x in option.values if x.value != option.current
            }
            self._models[agent] = {"": one_line(option.current_name, 40) or _USUAL, **others}
        self._offer_models()
