"""An agent's row in the list of my agents, and the details below that list."""

from pathlib import Path

from rich.cells import set_cell_size
from textual.content import Content

from buzz_agents.config import runtimes
from buzz_agents.config.settings import SandboxMode, WorkIn
from buzz_agents.hosting.agent_config import SHARED_WARNING, AgentConfig
from buzz_agents.hosting.agents import AgentHost
from buzz_agents.hosting.deployments import RemoteTarget
from buzz_agents.sandbox.support import ASKS_MEANWHILE, probe
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.workspace import Workspace
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.protocol.agents.observer import HarnessReport
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import counted, one_line
from buzz_tui import paths
from buzz_tui.widgets.text import titles

UNKNOWN_RUNTIME = "Its runtime is not one we know, so it may act without asking you."
UNDER_BUZZ = "That harness acts without asking you, and has no rules, sandbox or tasks."
_WITH_NO_SANDBOX: dict[str, str] = {SandboxMode.ON: "none", SandboxMode.CONTAINER: "its container"}
GATE_NAMES = {
    RespondTo.OWNER_ONLY: "Only me",
    RespondTo.ALLOWLIST: "Selected people",
    RespondTo.ANYONE: "Anyone",
}


def channels_of(workspace: Workspace, agent: Profile) -> list[Conversation]:
    return [each for each in workspace.state.active_conversations() if agent.key in each.members]


def report_of(workspace: Workspace, agent: Profile) -> HarnessReport:
    """Its latest report, which lapses when it goes offline."""
    activity = workspace.agent_activity.activity[agent.key]
    if not workspace.state.people.is_present(agent.key):
        return HarnessReport()
    return activity.report or HarnessReport(working_since=dict.fromkeys(activity.running, 0))


def starting_message(agent: AgentConfig) -> str:
    if agent.place:
        return f"Deploying {agent.name} on {agent.place.provider}. That can take some minutes…"
    return f"Starting {agent.name}…"


def agent_row(
    workspace: Workspace, agent: Profile, spend: Spend, place: RemoteTarget | None
) -> Content:
    report = report_of(workspace, agent)
    state = titles.agent_state(workspace.state, agent.key, is_busy=bool(report.working_since))
    about = "~" if workspace.agent_activity.activity[agent.key].is_spend_estimated else ""
    notes = [
        f"on {place.provider}" if place else "",
        f"{sum(report.waiting.values())} queued" if report.waiting else "",
        "timed out" if report.timed_out else "",
        "paused" if report.paused else "",
        counted(len(report.standbys), "standby") if report.standbys else "",
        f"today {counted(spend.turns, 'turn')}",
        f"{about}{spend.tokens:,} tokens" if spend.tokens else "",
        f"{about}${spend.cost:,.2f}" if spend.cost else "",
    ]
    name = titles.fitted_name(workspace.state, agent, 18)
    return Content.assemble(
        (f"{state.glyph} ", state.color),
        (set_cell_size(one_line(name, 18), 19), "bold"),
        (f"{state.word or 'idle':<6}", state.color),
        (" · ".join(filter(None, notes)), "$quiet"),
    )


def agent_details(workspace: Workspace, agent: Profile, host: AgentHost) -> Content:
    if unreadable := host.find_unreadable(agent.key):
        return Content.styled(f"! {unreadable}", "$warning")
    hosted = host.get(agent.key)
    is_under_buzz = agent.key in workspace.agent_activity.sessions.under_buzz.seen
    elsewhere = "under Buzz's harness" if is_under_buzz else "on another machine"
    gate = hosted.gate if hosted else workspace.state.people.gate_of(agent.key)
    details = {
        "Channels": _channels(workspace, agent),
        "Hears": _audience(workspace, gate) if gate else "",
        "Budget": _budget(hosted) if hosted else "",
        "Runs": _runs(host, hosted) if hosted else elsewhere,
        "Works": _works(hosted) if hosted and not hosted.place else "",
        "Files": "read-only, as its persona's tools are" if hosted and hosted.read_only else "",
        "Sandbox": _sandbox(workspace, agent, hosted),
        "Where": _where(host, hosted) if hosted else "",
    }
    if (report := report_of(workspace, agent)).standbys:
        details["Active"] = report.where
        details["Standby"] = f"{', '.join(report.standbys)} (takes over if the active one stops)"
        details["Runs"] = details["Runs"] if hosted else ""
    if hosted:
        warnings = host.warnings(hosted)
    else:
        warnings = [SHARED_WARNING] if gate and gate.is_shared else []
    if report.timed_out:
        warnings.insert(0, one_line(report.timed_out, 400))
    if report.sandbox_problem and not any(report.sandbox_problem in x for x in warnings):
        warnings.append(f"{one_line(report.sandbox_problem, 400)} {ASKS_MEANWHILE}")
    if is_under_buzz:
        warnings.append(UNDER_BUZZ)
    elif not (hosted and hosted.limits.never_asks):
        warnings += _asking_warnings(workspace, agent, hosted)
    lines = [
        Content.assemble((f"{label:<10}", "$quiet"), one_line(detail, 140))
        for label, detail in details.items()
        if detail
    ]
    lines += [Content.styled(f"! {each}", "$warning") for each in warnings]
    return Content("\n").join(lines)


def is_known_runtime(program: str) -> bool:
    """Whether we know how to make it ask before it acts."""
    return bool(runtimes.for_program(program).agent_name)


def _asking_warnings(workspace: Workspace, agent: Profile, hosted: AgentConfig | None) -> list[str]:
    sessions = workspace.agent_activity.sessions
    running = [*sessions.states.items(), *sessions.thread_states.items()]
    asks = [
        (titles.heading(workspace.state, channel), state.asks)
        for channel in channels_of(workspace, agent)
        for key, state in running
        if key[:2] == (agent.key, channel.id)
    ]
    if unasked := dict.fromkeys(heading for heading, does in asks if does is False):
        return [f"In {one_line(', '.join(unasked), 80)} it may act without asking you."]
    if asks:  # A session knows which runtime a wrapper script has started.
        return [] if all(does for _, does in asks) else [UNKNOWN_RUNTIME]
    is_known = (
        not hosted
        or tuple(hosted.command) == runtimes.DEMO.command
        or is_known_runtime(hosted.command[0])
    )
    return [] if is_known else [UNKNOWN_RUNTIME]


def _channels(workspace: Workspace, agent: Profile) -> str:
    report = report_of(workspace, agent)
    channels = []
    for each in channels_of(workspace, agent):
        waiting = report.waiting.get(each.id, 0)
        is_working = each.id in report.working_since
        notes = ("working" if is_working else "", f"{waiting} queued" if waiting else "")
        doing = ", ".join(filter(None, notes))
        heading = titles.heading(workspace.state, each)
        channels.append(f"{heading} ({doing})" if doing else heading)
    return " · ".join(channels) or "none"


def _audience(workspace: Workspace, gate: Gate) -> str:
    guests = ", ".join(workspace.state.people[key].name for key in sorted(gate.allowlist))
    mode = GATE_NAMES.get(gate.mode, "Nobody")
    return f"{mode}: {guests}" if guests else mode


def _runs(host: AgentHost, agent: AgentConfig) -> str:
    runtime = f"{agent.model} ({agent.provider})" if agent.provider else Path(agent.command[0]).name
    if tuple(agent.command) == runtimes.DEMO.command:
        runtime = "a script, with no model,"
    if host.folder_of(agent.key).team_file.exists():
        runtime = f"a router, with {runtime if agent.route_with_model else 'no model'},"
    return runtime if agent.place else f"{runtime} in {paths.display(Path(agent.folder))}"


def _works(agent: AgentConfig) -> str:
    if agent.has_tasks():
        at_once = counted(agent.limits.agents or 1, "task")
        return f"in a checkout for each thread, {at_once} at once"
    why = ", since its folder has no git" if agent.limits.work_in is WorkIn.TASKS else ""
    return f"in place, one turn at a time{why}"


def _sandbox(workspace: Workspace, agent: Profile, hosted: AgentConfig | None) -> str:
    """Its harness knows best. A warning says why it has none."""
    kind = report_of(workspace, agent).sandbox
    if not kind and hosted and not hosted.place:
        support, mode = probe(), hosted.limits.sandbox
        kind = mode if mode is SandboxMode.OFF or support.problem else support.name
    return _WITH_NO_SANDBOX.get(kind, kind)


def _where(host: AgentHost, agent: AgentConfig) -> str:
    if (remote := host.remote(agent)) is None:
        return ""
    last = remote.deployment
    return f"{remote.place.provider} · {(last and last.agent_id) or 'not deployed yet'}"


def _budget(agent: AgentConfig) -> str:
    limits = agent.limits
    parts = (
        counted(limits.daily_turns, "turn") if limits.daily_turns else "",
        f"{limits.daily_tokens:,} tokens" if limits.daily_tokens else "",
        f"${limits.daily_cost:,.2f}" if limits.daily_cost else "",
    )
    return ", ".join(filter(None, parts)) + " a day" if any(parts) else ""
