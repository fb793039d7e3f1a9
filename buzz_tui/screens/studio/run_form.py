"""Run a persona, or a whole team, as agents of mine. Its commands are shown and agreed to first."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from buzz_agents.config import providers
from buzz_agents.config.runtimes import BUILT_IN
from buzz_agents.hosting import from_persona, runtime_commands
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_agents.hosting.agents import check_folder, check_job
from buzz_agents.sandbox import work_folders
from buzz_core.errors import InvalidInput
from buzz_core.personas import consent
from buzz_core.personas.model import ORCHESTRATOR, ROUTER, Bundle, Persona
from buzz_core.personas.project import loader as projects
from buzz_core.protocol.agents.gates import Gate
from buzz_core.text import counted, one_line
from buzz_tui import paths
from buzz_tui.screens.agents.router_fields import RouterFields
from buzz_tui.screens.agents.rules import GateFields
from buzz_tui.screens.agents.runtime_fields import RuntimeFields, RuntimeSetup, usual_setup
from buzz_tui.screens.common.consent import ConsentScreen
from buzz_tui.screens.common.form import Form, field, focus_on_error, text_input
from buzz_tui.screens.studio.context import StudioContext
from buzz_tui.widgets.common.option_grid import OptionGrid
from buzz_tui.widgets.text.exact_text import TextSection


class AllowCommandsScreen(ConsentScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "answer(True)"),
        Binding("n", "answer(False)"),
    ]

    def __init__(self, bundle: Bundle, refusal: str = "go on without them") -> None:
        try:
            listed = consent.ConsentListing(bundle.personas, bundle).parts()
            parts = [TextSection(heading, text.removesuffix("\n")) for heading, text in listed]
            self._is_whole = True
        except InvalidInput as error:
            parts = [TextSection(str(error))]
            self._is_whole = False
        super().__init__(
            "Allow these commands?",
            "they run in its sandbox, with no further question",
            parts,
            ("y", "allow"),
            ("n", refusal),
            ("esc", "cancel"),
        )

    @property
    def can_agree(self) -> bool:
        return self._is_whole and super().can_agree


async def ask_consent(app: App[object], bundle: Bundle) -> bool | None:
    """Return whether the commands are allowed, or `None` if the owner cancels."""
    if not consent.ConsentListing(bundle.personas, bundle):
        return False
    return await app.push_screen_wait(AllowCommandsScreen(bundle))


class RunForm(Form[list[AgentConfig]]):
    DEFAULT_CLASSES = "centred dense"
    AUTO_FOCUS = "Choice"
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(
        self,
        studio: StudioContext,
        bundle: Bundle,
        folder: Path,
        lead: str = "",
        *,
        is_private: bool = False,
    ) -> None:
        """A private one is in no channel, and is only written to directly."""
        first = bundle.personas[0]
        host = studio.agents
        self._host, self._bundle, self._is_private = host, bundle, is_private
        self._known = [from_persona.find_agent(host, x, folder) for x in bundle.personas]
        known = self._known[0]
        count = len(bundle.personas)
        subject = one_line(first.name, 40) if count == 1 else counted(count, "agent")
        verb, button = ("Update", "Update and restart") if known else ("Run", "Create and start")
        super().__init__(f"{verb} {subject} here?", button, "enter next  ^s start  esc not now")
        self._project, self._lead = folder, lead
        # The runtime is for those that are no routers.
        place = next((n for n, x in enumerate(bundle.personas) if x.role != ROUTER), 0)
        self._first = bundle.personas[place]
        self._only_routes = self._first.role == ROUTER
        self._runtime = (
            RouterFields(host, known)
            if self._only_routes
            else RuntimeFields(self._setup_for(self._first, self._known[place]))
        )
        self._joined = {
            x.id: x for x in studio.workspace.state.joined() if not (x.is_direct or is_private)
        }
        subscribed = {name.casefold() for each in bundle.personas for name in each.subscribe or ()}
        ticked = [
            id_
            for id_, x in self._joined.items()
            if (known.key in x.members if known else x.channel.label.casefold() in subscribed)
        ]
        here = [id_ for id_ in self._joined if id_ == studio.channel_id and not known]
        labels = {id_: f"#{x.channel.label}" for id_, x in self._joined.items()}
        self._channels = OptionGrid(labels, ticked or here)
        gate = known.gate if known else Gate(allowlist=frozenset(first.respond_to_allowlist))
        self._gate = GateFields(studio.workspace.state.people, gate, in_a_row=True)
        workdir = Path(known.folder) if known else work_folders.default(folder)
        self._folder = text_input("Where it works", paths.display(workdir))
        self._memory = OptionGrid({"keep": "Give it the memory in the file"}, ())

    def fields(self) -> ComposeResult:
        if self._lead:
            yield Static(Content(self._lead), classes="lead")
        yield self._runtime
        if not self._is_private:
            yield field("Channels", self._channels).add_class("tight")
            yield self._gate
        if any(persona.memory for persona in self._bundle.personas):
            yield field("Memory", self._memory).add_class("tight")
        yield field("Folder", self._folder).add_class("tight")

    async def submit(self) -> list[AgentConfig]:
        host, bundle = self._host, self._bundle
        setup = self._runtime.read()
        with focus_on_error(self._folder):
            check_folder(folder := paths.parse(self._folder.value).absolute())
        gate = Gate() if self._is_private else self._gate.read()
        pairs = list(zip(bundle.personas, self._known, strict=True))
        for persona, known in pairs:
            host.check_name(persona.name, known.key if known else "")
            check_job(from_persona.job_of(persona, bundle))
        runnable = from_persona.as_run_here(bundle)
        if (allows_commands := await ask_consent(self.app, runnable)) is None:
            raise InvalidInput("Nothing was started. Allow its commands, or go on without them.")
        choices = from_persona.ImportOptions(
            command=setup.command,
            model=setup.model,
            access=setup.access,
            folder=folder,
            channels=[self._joined[id_] for id_ in self._channels.chosen],
            gate=gate,
            allows_commands=allows_commands,
            keeps_memory=bool(self._memory.chosen),
            team=self._team_for_a_router(),
            route_with_model=bool(setup.access) if self._only_routes else None,
        )
        return [
            await from_persona.import_persona(
                host, x, bundle, replace(choices, model=self._model_of(x, setup), replaces=known)
            )
            for x, known in pairs
        ]

    def _team_for_a_router(self) -> list[Persona]:
        """One that is run alone routes to the rest of its project."""
        is_alone = [each.role for each in self._bundle.personas] == [ROUTER]
        return projects.load(self._project).without_cycles().members() if is_alone else []

    def _model_of(self, persona: Persona, setup: RuntimeSetup) -> str:
        """The members of a team keep their own models, unless the owner has chosen another."""
        first = self._first
        is_unchanged = setup.model == first.model and persona.provider == first.provider
        return (persona.model if is_unchanged else "") or setup.model

    def _setup_for(self, persona: Persona, known: AgentConfig | None) -> RuntimeSetup:
        if known:
            return RuntimeSetup(
                tuple(known.command),
                known.model,
                providers.named(known.provider),
                self._host.access_of(known),
            )
        command = runtime_commands.named_or_default(persona.runtime)
        usual = replace(usual_setup(self._host), command=command)
        if command != BUILT_IN.command:
            takes_its_model = runtime_commands.takes_models_of(command, persona.provider)
            return replace(usual, model=persona.model if takes_its_model else "")
        if persona.model and (provider := providers.named(persona.provider)):
            return replace(usual, model=persona.model, provider=provider)
        return usual


def offer_to_run(studio: StudioContext, bundle: Bundle, folder: Path, lead: str = "") -> None:
    async def start(agents: list[AgentConfig]) -> str:
        for agent in agents:
            await studio.agents.start(agent)
        warnings = await from_persona.publish(studio.agents, bundle)
        for warning in from_persona.server_warnings(bundle) + warnings:
            studio.notifier.show(warning, "warning")
        if len(agents) == 1:
            return f"{agents[0].name} is ready. Mention it with @{agents[0].name}."
        roles = {persona.role: persona.name for persona in reversed(bundle.personas)}
        lead = roles.get(ROUTER) or roles.get(ORCHESTRATOR)
        how = f"Give the team a task with @{lead}." if lead else "Mention one with @."
        return f"{len(agents)} agents are ready. {how}"

    def created(agents: list[AgentConfig] | None) -> None:
        if agents:
            studio.notifier.run(start(agents))

    studio.app.push_screen(RunForm(studio, bundle, folder, lead), created)
