"""The part of an agent's form that says what runs it."""

import os
import shlex
from dataclasses import dataclass

from textual import on, work
from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.content import Content
from textual.widgets import Button, Input, Static

from buzz_agents.config import providers
from buzz_agents.config.providers import PROVIDERS, ModelProvider
from buzz_agents.config.runtimes import BUILT_IN
from buzz_agents.hosting import built_in, runtime_commands
from buzz_agents.hosting.agents import AgentHost
from buzz_agents.hosting.built_in import ProviderAccess
from buzz_core.errors import BuzzError
from buzz_core.text import one_line
from buzz_tui.screens.agents.summary import is_known_runtime
from buzz_tui.screens.common.form import field, focus_next_field, focus_on_error, text_input
from buzz_tui.widgets.common.choice import Choice, ChoiceGrid

_CUSTOM = "A command"
_MODEL_HINT = "Its name, or press enter for a list"
_ADDRESS_HINT = "https://….cloud.databricks.com"
_LOCAL_HINT = "A local server is like http://localhost:11434/v1"


@dataclass(frozen=True)
class RuntimeSetup:
    command: tuple[str, ...] = ()
    model: str = ""
    provider: ModelProvider | None = None
    access: ProviderAccess | None = None
    """For the built-in runtime. Given to the form, it is the one that is stored."""


def usual_setup(host: AgentHost) -> RuntimeSetup:
    """Start from what another of my agents uses, so that a key is pasted only once."""
    for agent in host.all():
        if access := host.access_of(agent):
            return RuntimeSetup((), agent.model, access.provider, access)
    return RuntimeSetup()


def _commands(is_remote: bool) -> dict[str, tuple[str, ...]]:
    found = runtime_commands.all_known() if is_remote else runtime_commands.installed()
    return found | {BUILT_IN.name: BUILT_IN.command}


def _options(commands: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, str]]:
    notes = {name: shlex.join(command) for name, command in commands.items()} | {
        BUILT_IN.name: "needs only an API key, or a local model",
        _CUSTOM: "any program that speaks ACP",
    }
    missing = (each for each in runtime_commands.KNOWN if each.name not in commands)
    notes |= {each.name: f"Missing; {each.how_to_get}" for each in missing}
    return {name: (name, note) for name, note in notes.items()}


class RuntimeFields(VerticalGroup):
    def __init__(
        self, setup: RuntimeSetup, *, is_remote: bool = False, is_fixed: bool = False
    ) -> None:
        """A setup with no command is a new agent's. An outside runtime then picks the model.

        With `is_fixed`, no other runtime is offered.
        """
        super().__init__()
        self._is_fixed = is_fixed
        self._is_new = not setup.command
        self._stored = setup.access
        self._is_remote = is_remote
        self._commands = _commands(is_remote)
        known = next((name for name, x in self._commands.items() if x == setup.command), _CUSTOM)
        self._runtime = ChoiceGrid(_options(self._commands), known if setup.command else "")
        self._command = text_input(
            "A program that speaks ACP, and its arguments",
            shlex.join(setup.command) if known == _CUSTOM else "",
        )
        names = {each: each.name for each in PROVIDERS.values()}
        self._provider = Choice(names, setup.provider, in_a_row=True)
        is_same = setup.access and setup.access.provider is setup.provider
        self._address = text_input("", setup.access.address if setup.access and is_same else "")
        self._model = text_input("", setup.model)
        self._first_model = setup.model
        self._first_choice = (self._runtime.value, self._provider.value)
        self._key = text_input("")
        self._key.password = True
        self._verdict = Static(classes="verdict")

    def compose(self) -> ComposeResult:
        runtime = field("Runtime", self._runtime)
        runtime.display = not self._is_fixed
        yield runtime
        yield field("Command", self._command, "command")
        yield field("Provider", self._provider).add_class("built-in", "tight")
        yield field("Address", self._address).add_class("built-in", "tight")
        yield field("Key", self._key).add_class("built-in", "tight")
        model = field("Model", self._model, "model").add_class("tight")
        model.compose_add_child(Button("Test", compact=True, classes="built-in"))
        yield from (model, self._verdict)

    def on_mount(self) -> None:
        self._show_choice()

    def move(self, *, is_remote: bool) -> None:
        """Another machine may have a runtime that this one lacks."""
        if is_remote != self._is_remote:
            self._is_remote = is_remote
            self._commands = _commands(is_remote)
            self._runtime.offer(_options(self._commands), self._runtime.value)
            self._show_choice()

    @property
    def asks(self) -> bool:
        """Whether the choice is a runtime that we can make ask before it acts."""
        if self._runtime.value != _CUSTOM:
            return True
        try:
            return is_known_runtime(runtime_commands.split_command(self._command.value)[0])
        except BuzzError:
            return False

    def read(self) -> RuntimeSetup:
        if self._is_built_in:
            access = self._access()
            with focus_on_error(self._model):
                model = built_in.check_model(self._built_in_model)
            return RuntimeSetup(BUILT_IN.command, model, access.provider, access)
        if self._runtime.value == _CUSTOM:
            parse = (
                runtime_commands.split_command
                if self._is_remote
                else runtime_commands.parse_command
            )
            with focus_on_error(self._command):
                command = parse(self._command.value)
        else:
            with focus_on_error(self._runtime):
                name = self._runtime.value
                command = runtime_commands.command_for(name, is_remote=self._is_remote)
        return RuntimeSetup(command, "" if self._is_new else self._model.value.strip())

    @property
    def _is_built_in(self) -> bool:
        return self._runtime.value == BUILT_IN.name

    @property
    def _built_in_model(self) -> str:
        return self._model.value.strip() or built_in.usual_model(self._provider.value)

    def _access(self) -> ProviderAccess:
        provider, address = self._provider.value, self._address.value
        with focus_on_error(self._address):
            built_in.checked_address(provider, address)
        with focus_on_error(self._key):
            return built_in.access_to(provider, address, self._key.value, self._stored)

    @on(Choice.Changed)
    def _choice_changed(self, event: Choice.Changed) -> None:
        if event.choice is self._provider:  # One provider's key must never go to another.
            is_stored = self._stored and self._stored.provider is self._provider.value
            self._address.value = self._stored.address if self._stored and is_stored else ""
            self._key.value = ""
        if not self._is_new and self._model.value in ("", self._first_model):
            is_as_it_was = (self._runtime.value, self._provider.value) == self._first_choice
            # Another runtime or provider would refuse the old model.
            self._model.value = self._first_model if is_as_it_was else ""
        self._show_choice()

    @on(Input.Changed)
    def _clear_test_result(self) -> None:
        self.workers.cancel_node(self)
        self._show_choice()

    def _show_choice(self) -> None:
        provider, is_built_in = self._provider.value, self._is_built_in
        self._runtime.dimmed = {x.name for x in runtime_commands.KNOWN} - self._commands.keys()
        self.query_one("#command").display = self._runtime.value == _CUSTOM
        self.query(".built-in").set(display=is_built_in)
        self.query_one("#model").display = self._verdict.display = is_built_in or not self._is_new
        self._address.placeholder = built_in.usual_address(provider) or _ADDRESS_HINT
        usual = one_line(built_in.usual_model(provider), 60)
        model_hint = f"Leave it empty to use {usual}" if usual else _MODEL_HINT
        self._model.placeholder = model_hint if is_built_in else "The runtime's own choice"
        self._key.placeholder = self._key_hint(provider)
        is_local_likely = is_built_in and provider is providers.OPENAI and not self._address.value
        self._show_test_result(_LOCAL_HINT if is_local_likely else "", "$quiet")

    def _key_hint(self, provider: ModelProvider) -> str:
        try:
            access = built_in.access_to(provider, self._address.value, "", self._stored)
        except BuzzError:
            return "Paste it. It stays in a file that only you can read"
        if access is self._stored:
            return "Leave it empty to use the saved one"
        if access.key == os.environ.get(provider.key_variable, "").strip():
            return f"Leave it empty to use ${provider.key_variable}"
        return "A local server needs none"

    @on(Button.Pressed)
    def _test_pressed(self, event: Button.Pressed) -> None:
        event.stop()
        self._test(event.button)

    @on(Input.Submitted)
    def _list_models(self, event: Input.Submitted) -> None:
        if event.input is self._model and self._is_built_in and not self._built_in_model:
            event.stop()
            self._test(self.query_one(Button))

    @work(exclusive=True)
    async def _test(self, button: Button) -> None:
        self._show_test_result("Testing…", "$quiet")
        try:
            verdict = await built_in.try_model(self._access(), self._built_in_model)
        except BuzzError as error:
            self._show_test_result(str(error), "$error")
            if button.has_focus:
                self._model.focus()
        else:
            self._show_test_result(f"✓ {verdict}", "$success")
            if button.has_focus:
                focus_next_field(self)

    def _show_test_result(self, text: str, color: str) -> None:
        self._verdict.update(Content.styled(text, color))
