"""The part of a router's form that says whether it has a model, and which."""

from dataclasses import replace

from textual import on
from textual.app import ComposeResult
from textual.containers import VerticalGroup

from buzz_agents.config.providers import PROVIDERS
from buzz_agents.config.runtimes import BUILT_IN
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_agents.hosting.agents import AgentHost
from buzz_tui.screens.agents.runtime_fields import RuntimeFields, RuntimeSetup, usual_setup
from buzz_tui.screens.common.form import field
from buzz_tui.widgets.common.choice import Choice

_WAYS = {
    False: ("Ask back", "needs no model"),
    True: ("Ask a model", "one small call, within its budget"),
}


class RouterFields(VerticalGroup):
    def __init__(self, host: AgentHost, known: AgentConfig | None) -> None:
        super().__init__()
        setup = usual_setup(host)
        if known and known.provider:
            provider = PROVIDERS.get(known.provider)
            setup = RuntimeSetup((), known.model, provider, host.access_of(known))
        self._way = Choice(_WAYS, bool(known and known.route_with_model))
        self._model = RuntimeFields(replace(setup, command=BUILT_IN.command), is_fixed=True)
        self._show_choice()

    def compose(self) -> ComposeResult:
        yield field("In doubt", self._way)
        yield self._model

    def read(self) -> RuntimeSetup:
        """It has an `access` only if the router is to ask a model."""
        return self._model.read() if self._way.value else RuntimeSetup(BUILT_IN.command)

    @on(Choice.Changed)
    def _show_choice(self) -> None:
        self._model.display = self._way.value
