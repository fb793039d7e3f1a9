"""Create an agent or change one, by hand or from another agent's draft."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from textual import on
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Input, Static

from buzz_agents.config.providers import PROVIDERS
from buzz_agents.config.settings import AgentLimits, Permissions, SandboxMode
from buzz_agents.hosting import agent_config
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_agents.hosting.agents import AgentHost, check_job
from buzz_agents.hosting.deployments import MayBeRunning, RemoteTarget
from buzz_agents.sandbox import work_folders
from buzz_agents.sandbox.support import probe
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import InvalidInput
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_core.text import counted, printable
from buzz_tui.context import Context
from buzz_tui.screens.agents import secrets_left
from buzz_tui.screens.agents.place_fields import PlaceFields
from buzz_tui.screens.agents.router_fields import RouterFields
from buzz_tui.screens.agents.rules import save_label
from buzz_tui.screens.agents.runtime_fields import RuntimeFields, RuntimeSetup, usual_setup
from buzz_tui.screens.agents.work_fields import WorkFields
from buzz_tui.screens.common.form import RevisionForm, field, focus_on_error, text_input
from buzz_tui.storage.window_state import FormDraft
from buzz_tui.widgets.common.choice import Choice
from buzz_tui.widgets.common.reader import Reader
from buzz_tui.widgets.room.composer import SafeTextArea
from buzz_tui.widgets.text.markdown import code_lines


@dataclass(frozen=True)
class ProposedChange:
    by: str
    key: str
    before: AgentConfig
    changes: str
    skipped: list[str]


class _AgentFormBase(RevisionForm[AgentConfig]):
    """The fields that a new agent and an existing one share."""

    DEFAULT_CLASSES = "centred dense"

    _host: AgentHost
    _name_input: Input
    _runtime: RuntimeFields | RouterFields
    _place: PlaceFields
    _work: WorkFields

    def fields(self) -> ComposeResult:
        yield field("Name", self._name_input).add_class("tight")
        yield self._resumed
        yield field("Job", self._box)
        yield self._runtime
        yield self._place
        yield self._work
        yield Static(id="assurance")

    @on(PlaceFields.Moved)
    def _follow_place(self) -> None:
        if isinstance(self._runtime, RuntimeFields):
            self._runtime.move(is_remote=self._place.is_remote)
        self._show_assurance()

    @on(Choice.Changed)
    @on(Input.Changed)
    def _show_assurance(self) -> None:
        self._work.follow(self._place.folder)
        words, is_safe = ("", True) if self._place.is_remote else self._assurance()
        note = self.query_one("#assurance", Static)
        note.update(Content(words))
        note.set_classes("note" if is_safe else "warning")
        note.display = bool(words)

    def _assurance(self) -> tuple[str, bool]:
        """Return what it may do unasked, and whether that is safe."""
        if isinstance(self._runtime, RouterFields):
            return "", True
        asks = self._runtime.asks
        return self._work.note(asks=asks), asks or self._work.has_tasks

    @on(PlaceFields.Confirmed)
    def _folder_confirmed(self) -> None:
        """What follows the folder is rarely changed, so enter does not visit it."""
        self.action_submit()

    def _read(self, key: str = "") -> tuple[str, str, RuntimeSetup, Path, RemoteTarget | None]:
        with focus_on_error(self._name_input):
            name = self._host.check_name(self._name_input.value, except_key=key)
        with focus_on_error(self._box):
            check_job(job := self.written)
        setup = self._runtime.read()
        return name, job, setup, *self._place.read()


class AgentForm(_AgentFormBase):
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(
        self,
        context: Context,
        conversation: Conversation,
        name: str = "",
        drafted: AgentDraft | None = None,
    ) -> None:
        title = f"New agent in #{conversation.channel.label}"
        box: Input | SafeTextArea
        if drafted:
            keys, box = "tab next  ^s create  esc later", SafeTextArea()
            job = printable(drafted.proposal.system_prompt or "")
            draft = FormDraft(context.window_state, f"job:{drafted.key}", job)
            author = context.workspace.state.people[drafted.author].name
            self._lead = f"{author} drafted this. Its job has {counted(len(job.split()), 'word')}."
        else:
            keys = "enter next  ^s create  esc cancel"
            box = text_input("e.g. Find out why builds fail, and propose fixes")
            draft = FormDraft(context.window_state, "job:new")
            self._lead = ""
        super().__init__(title, "Create and start", keys, draft, box)
        self._host, self._conversation = context.agents, conversation
        self._name_input = text_input("e.g. Scout", name)
        self._runtime = RuntimeFields(usual_setup(self._host))
        self._place = PlaceFields(self._host, None, work_folders.default(Path.cwd()))
        self._work = WorkFields(AgentLimits())

    def fields(self) -> ComposeResult:
        if self._lead:
            yield Static(Content(self._lead), classes="lead")
        yield from super().fields()

    def _assurance(self) -> tuple[str, bool]:
        if (support := probe()).problem:
            return str(support), False
        words, is_safe = super()._assurance()
        return f"It hears only you. {words}", is_safe

    def on_mount(self) -> None:
        if isinstance(self._box, SafeTextArea):
            self.call_next(self._box.move_cursor, (0, 0))  # Once the base class has filled it.

    async def submit(self) -> AgentConfig:
        name, job, setup, folder, place = self._read()
        return await self._host.create(
            name,
            job,
            setup.command,
            folder,
            self._conversation,
            access=setup.access,
            model=setup.model,
            place=place,
            limits=self._work.read(),
        )


class EditAgentForm(_AgentFormBase):
    AUTO_FOCUS = "Reader, Input"

    def __init__(
        self, context: Context, agent: AgentConfig, proposed: ProposedChange | None = None
    ) -> None:
        title = f"Edit {agent.name}"
        if proposed:
            title = f"{proposed.by} drafted a change to {proposed.before.name}"
        keys = f"^s {save_label(agent)}  tab next  esc {'later' if proposed else 'cancel'}"
        place = f"job:{(proposed or agent).key}"
        draft = FormDraft(context.window_state, place, printable(agent.job))
        super().__init__(title, "Save", keys, draft, SafeTextArea())
        host = context.agents
        self._host, self._agent, self._proposed = host, agent, proposed
        self._name_input = text_input("", agent.name)
        access = host.access_of(proposed.before if proposed else agent)
        provider = PROVIDERS.get(agent.provider)
        setup = RuntimeSetup(tuple(agent.command), agent.model, provider, access)
        self._is_router = host.folder_of(agent.key).team_file.exists()
        if self._is_router:
            self._runtime = RouterFields(host, proposed.before if proposed else agent)
        else:
            self._runtime = RuntimeFields(setup, is_remote=bool(agent.place))
        folder = Path(agent.folder) if agent.folder else work_folders.default(Path.cwd())
        self._place = PlaceFields(host, agent.place, folder)
        self._work = WorkFields(agent.limits)
        self._is_warned = False

    def fields(self) -> ComposeResult:
        if proposed := self._proposed:
            changes = Reader()
            changes.show(partial(code_lines, proposed.changes, "diff"))
            is_opened = self._agent.gate.is_shared and self._agent.gate != proposed.before.gate
            notes = [agent_config.SHARED_WARNING] if is_opened else []
            notes += [f"Left out: {x}" for x in proposed.skipped]
            yield from (Static(Content(note), classes="warning") for note in notes)
            yield changes
        yield from super().fields()

    def _assurance(self) -> tuple[str, bool]:
        """Only beside the choice, and if it holds. The list of agents has the warnings."""
        limits = self._agent.limits
        is_usual = (
            limits.sandbox is not SandboxMode.OFF and limits.permission_mode is Permissions.ASK
        )
        holds = self._work.display and is_usual and not probe().problem
        return super()._assurance() if holds else ("", True)

    async def submit(self) -> AgentConfig:
        name, job, setup, folder, place = self._read(self._agent.key)
        agent = replace(self._agent, name=name, job=job, folder=str(folder), place=place)
        agent = replace(agent, command=[*setup.command], model=setup.model, provider="", address="")
        agent = replace(agent, limits=self._work.read())
        agent = replace(agent, route_with_model=self._is_router and bool(setup.access))
        try:
            left = await self._host.update(agent, setup.access, is_gone=self._is_warned)
        except MayBeRunning as error:
            self._is_warned = True
            raise InvalidInput(f"{error} If you know that it is gone, save again.") from None
        secrets_left.show(self.app, left)
        return agent
