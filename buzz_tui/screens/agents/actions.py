"""What an owner can do to an agent. Each raises a `BuzzError` that says why it cannot."""

from collections.abc import Awaitable, Callable
from functools import partial

from textual.app import App

from buzz_agents.hosting.agent_config import AgentConfig
from buzz_agents.hosting.agents import CANNOT_BAN, AgentHost
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import InvalidInput, Unreachable
from buzz_core.protocol.agents.directory import CommandVerb
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.people.profiles import Profile
from buzz_core.protocol.relay_info import AGENT_BANS
from buzz_tui.context import Context
from buzz_tui.screens.agents import secrets_left
from buzz_tui.screens.agents.forms import EditAgentForm
from buzz_tui.screens.agents.memory import MemoryScreen
from buzz_tui.screens.agents.permits import RuleList
from buzz_tui.screens.agents.rules import GateForm, LimitsForm
from buzz_tui.screens.agents.summary import channels_of, report_of, starting_message
from buzz_tui.screens.common.form import Confirm
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.updates import Notifier
from buzz_tui.widgets.text import titles

_ROLES = {Role.BOT: "reads and writes", Role.GUEST: "only reads", Role.ADMIN: "also manages it"}


async def start_agent(host: AgentHost, notifier: Notifier, agent: AgentConfig) -> str:
    if agent.place:
        notifier.show(starting_message(agent))
    await host.start(agent)
    return f"{agent.name} is ready. Mention it with @{agent.name}."


class AgentActions:
    def __init__(
        self,
        app: App[object],
        context: Context,
        run: Callable[[str, Awaitable[None]], object],
        export: Callable[[AgentConfig], None],
    ) -> None:
        """`run` takes a status line to show meanwhile, and the slow part of an action."""
        self._app, self._context, self._run, self._export = app, context, run, export
        self._workspace, self._host = context.workspace, context.agents

    def start_or_stop(self, agent: Profile) -> None:
        hosted = self._host.get(agent.key)
        if hosted is None and self._workspace.state.people.is_present(agent.key):
            self._command(agent, CommandVerb.SHUTDOWN, channels_of(self._workspace, agent)[:1])
        elif self._host.is_running(hosted := self._hosted(agent)):
            self._run(f"Stopping {agent.name}…", self._host.stop(hosted))
        else:
            self._run(starting_message(hosted), self._host.start(hosted))

    def cancel(self, agent: Profile) -> None:
        report = report_of(self._workspace, agent)
        with_work = {*report.working_since, *report.waiting}
        channels = channels_of(self._workspace, agent)
        busy = [x for x in channels if x.id in with_work or agent.key in x.typing()]
        if not busy:
            raise InvalidInput(f"{agent.name} has no turn running or queued.")
        self._command(agent, CommandVerb.CANCEL, busy)

    def rotate(self, agent: Profile) -> None:
        self._command(agent, CommandVerb.ROTATE, channels_of(self._workspace, agent))

    def edit_gate(self, agent: Profile) -> None:
        self._app.push_screen(GateForm(self._host, self._hosted(agent)))

    def set_limits(self, agent: Profile) -> None:
        self._app.push_screen(LimitsForm(self._host, self._hosted(agent)))

    def show_rules(self, agent: Profile) -> None:
        self._workspace.agent_activity.sessions.under_buzz.refuse(agent.key, "has no rules")
        self._app.push_screen(RuleList(self._context, agent.key))

    def edit(self, agent: Profile) -> None:
        self._app.push_screen(EditAgentForm(self._context, self._hosted(agent)))

    def show_memory(self, agent: Profile) -> None:
        self._app.push_screen(MemoryScreen(self._workspace, agent))

    def export(self, agent: Profile) -> None:
        self._export(self._hosted(agent))

    def add_to_channel(self, agent: Profile) -> None:
        def add(conversation: Conversation, role: Role) -> None:
            self._run("Adding…", self._workspace.client.add_member(conversation, agent.key, role))

        def ask_role(conversation: Conversation) -> None:
            roles = [PickerItem(x.value, partial(add, conversation, x), _ROLES[x]) for x in _ROLES]
            self._app.push_screen(Picker(f"{agent.name}'s role there", roles, filters=False))

        joined = self._workspace.state.joined()
        others = [x for x in joined if not (x.is_direct or agent.key in x.members)]
        self._choose(f"Add {agent.name} to", others, ask_role, "It is in all of your channels.")

    def delete(self, agent: Profile) -> None:
        hosted = self._hosted(agent)
        if self._workspace.state.offline_reason:
            raise Unreachable("Deleting an agent needs the relay. Try again once it is back.")
        words = (
            "It stops, drops what it has not answered and leaves its channels. "
            "Its messages, its folder and its tasks' work stay."
        )
        if hosted.place:
            words = (
                "It stops and leaves its channels. Its key and API keys are removed from the "
                "other machine. Its messages and its working folder stay."
            )
        can_ban = self._workspace.client.relay_info.supports(AGENT_BANS)
        words += " Its key is banned, so no copy of it works." if can_ban else f" {CANNOT_BAN}"

        async def delete() -> None:
            secrets_left.show(self._app, (await self._host.delete(hosted)).left)

        self._app.push_screen(Confirm(f"Delete {agent.name}?", words, "Delete", delete, agent.name))

    def _command(self, agent: Profile, verb: CommandVerb, among: list[Conversation]) -> None:
        """As a message, so that it works from any machine and the channel sees why it stopped."""

        def send(conversation: Conversation) -> None:
            self._run("", self._workspace.command(conversation.id, agent.key, verb))

        if not self._workspace.state.people.is_present(agent.key):
            raise InvalidInput(f"{agent.name} is not running.")
        if len(among) == 1:
            send(among[0])
        else:
            self._choose(f"{verb.title()} where?", among, send, "It is in none of your channels.")

    def _choose(
        self, title: str, among: list[Conversation], take: Callable[[Conversation], None], none: str
    ) -> None:
        state = self._workspace.state
        items = [PickerItem(titles.heading(state, each), partial(take, each)) for each in among]
        self._app.push_screen(Picker(title, items, empty="Nothing matches." if items else none))

    def _hosted(self, agent: Profile) -> AgentConfig:
        if hosted := self._host.get(agent.key):
            return hosted
        if unreadable := self._host.find_unreadable(agent.key):
            raise InvalidInput(str(unreadable))
        raise InvalidInput(f"{agent.name} is kept on another machine, so do that there.")
