"""Design with AI: a bundled persona to talk to, whose drafts open in the wizard."""

import re
from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from buzz_agents.hosting import from_persona
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_agents.sandbox import work_folders
from buzz_core.personas.formats import persona_file, spec
from buzz_core.personas.model import WORKER, Bundle, Persona
from buzz_core.personas.parsing.field_reader import FieldReader
from buzz_core.personas.parsing.problems import FileProblem
from buzz_core.personas.project import loader as projects
from buzz_core.protocol.agents.drafts import AgentDraft, Proposal
from buzz_tui.screens.studio.context import StudioContext
from buzz_tui.screens.studio.run_form import RunForm
from buzz_tui.screens.studio.spec_draft import SpecDraft
from buzz_tui.screens.studio.trial import offer_saved
from buzz_tui.screens.studio.wizard import SavedSpec, Wizard

_FILE = "designer.persona.md"
_LEAD = "The designer is an agent of yours, so it needs a runtime. This is asked once."


def talk_to_designer(
    studio: StudioContext, folder: Path, before: Callable[[], object] = lambda: None
) -> None:
    """`before` is called when the conversation is about to open."""
    text = resources.files("buzz_core.personas").joinpath(_FILE).read_text("utf-8")
    persona = persona_file.read(text, _FILE)
    host = studio.agents

    async def open_with(agent: AgentConfig) -> str:
        if agent.folder != (wanted := str(work_folders.default(folder))):
            await host.update(agent := replace(agent, folder=wanted))
        await host.start(agent)
        await studio.open_dm([agent.key])
        return "Describe the agent that you want. Its draft will come to your inbox."

    def ready(agents: list[AgentConfig] | None) -> None:
        if agents:
            before()
            studio.notifier.run(open_with(agents[0]))

    if known := from_persona.find_agent(host, persona):
        ready([known])
    else:
        form = RunForm(studio, Bundle(personas=[persona]), folder, _LEAD, is_private=True)
        studio.app.push_screen(form, ready)


def open_in_wizard(studio: StudioContext, draft: AgentDraft, author: str) -> bool:
    """Return whether the draft holds a spec. It belongs to the project where its author works."""
    if (persona := _spec_in(draft.proposal)) is None:
        return False
    sender = studio.agents.get(draft.author)
    project = projects.load(projects.root_for(Path(sender.folder) if sender else Path.cwd()))

    def created(new: SavedSpec | None) -> None:
        if new:
            studio.notifier.run(studio.workspace.client.dismiss_draft(draft))
            offer_saved(studio, project, new)

    spec_draft = SpecDraft(project, start=persona)
    wizard = Wizard(spec_draft, studio.window_state, draft.key, f"drafted by {author}")
    studio.app.push_screen(wizard, created)
    return True


def _spec_in(proposal: Proposal) -> Persona | None:
    """Return the spec that a draft holds in place of a prompt. It never names a command."""
    text = re.sub(r"(?m)^```\w*$", "", proposal.system_prompt or "")
    try:
        reader = FieldReader.from_yaml(text, "The draft")
    except FileProblem:
        return None
    if not (reader.has("role") and reader.has("description")):
        return None
    fields: dict[str, Any] = {"name": proposal.display_name, "role": WORKER}
    for name, paths in spec.PATHS.items():
        if name != "mcp_servers" and not name.startswith("claude_"):
            with suppress(FileProblem):  # The owner fills in whatever the model got wrong.
                fields |= reader.take_all({name: paths}, spec.CONVERTERS)
    return Persona(**fields)
