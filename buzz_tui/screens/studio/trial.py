"""Start an agent or a team that was just saved, and give it a task."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from buzz_agents.hosting import from_persona
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_core.personas.model import Bundle
from buzz_core.personas.project.loader import Project
from buzz_core.protocol.people import profiles
from buzz_core.text import one_line
from buzz_tui.screens.studio import abilities
from buzz_tui.screens.studio.context import StudioContext
from buzz_tui.screens.studio.run_form import RunForm, offer_to_run
from buzz_tui.screens.studio.wizard import SavedSpec
from buzz_tui.storage.window_state import Draft


def offer_saved(studio: StudioContext, project: Project, saved: SavedSpec) -> None:
    persona = project.resolved(saved.spec.persona)
    lead = f"Saved {saved.spec.file}\nIt can {abilities.summary(persona)}."
    given = partial(studio.window_state.keep_draft, saved.draft_key, Draft())
    offer_trial(studio, project.bundle([persona]), project.root, saved.task, lead, given)


def offer_trial(
    studio: StudioContext,
    bundle: Bundle,
    folder: Path,
    task: str,
    lead: str,
    given: Callable[[], object] = lambda: None,
) -> None:
    """The first agent gets the task. With no task, they are only started."""

    async def start(agents: list[AgentConfig]) -> None:
        for agent in agents:
            await studio.agents.start(agent)
        await _give(studio, agents[0], task)
        given()
        warnings = await from_persona.publish(studio.agents, bundle)
        for warning in from_persona.server_warnings(bundle) + warnings:
            studio.notifier.show(warning, "warning")

    def created(agents: list[AgentConfig] | None) -> None:
        if agents:
            studio.notifier.show(f"Starting {one_line(agents[0].name, 40)} on your task…")
            studio.notifier.run(start(agents))

    if task:
        studio.app.push_screen(RunForm(studio, bundle, folder, lead), created)
    else:
        offer_to_run(studio, bundle, folder, lead)


async def _give(studio: StudioContext, agent: AgentConfig, task: str) -> None:
    """In the open channel if it is there, or else in another of its own, or directly."""
    workspace = studio.workspace
    # A mention needs its name, which may still be on its way from the relay.
    for profile in await workspace.client.http.query(profiles.of([agent.key])):
        workspace.client.sync.apply(profile)
    joined = [x for x in workspace.state.joined() if agent.key in x.members and not x.is_direct]
    joined.sort(key=lambda each: each.id != studio.channel_id)
    conversation = joined[0] if joined else await workspace.client.open_dm([agent.key])
    await studio.open_task(conversation, f"@{agent.name} {task}")
