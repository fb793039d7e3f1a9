"""Run a persona here as one of my agents, and turn one of those back into a persona."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from dataclasses import replace as with_fields
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from buzz_agents.config.runtimes import BUILT_IN
from buzz_agents.config.settings import AgentLimits
from buzz_agents.hosting import runtime_commands
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_agents.hosting.agents import AgentHost
from buzz_agents.hosting.built_in import ProviderAccess
from buzz_core.client.api.memory import MemoryApi
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.local.files import write_private
from buzz_core.personas import consent, delegation, limits, records, role_prompt, tools
from buzz_core.personas.formats import pack
from buzz_core.personas.model import ROUTER, Bundle, Capability, Persona, agent_slug, slug
from buzz_core.personas.parsing import file_tree
from buzz_core.personas.routing.team import RoutingTeam
from buzz_core.personas.skills import skill_copies
from buzz_core.protocol.agents.gates import Gate
from buzz_core.protocol.agents.memory import MemoryCipher
from buzz_core.protocol.people.members import Role
from buzz_core.text import one_line


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """The owner's choices for an import. They override what the file asks for."""

    command: Sequence[str]
    model: str
    access: ProviderAccess | None = None
    folder: Path
    channels: Sequence[Conversation] = ()
    gate: Gate = field(default_factory=Gate)
    allows_commands: bool = False
    keeps_memory: bool = False
    replaces: AgentConfig | None = None
    team: Sequence[Persona] = ()
    """For a router, the personas that it routes to, if they are not in its bundle."""
    route_with_model: bool | None = None
    """Whether a router asks `model` if it is unsure. With `None` it stays as it is, or has none."""


def find_agent(
    host: AgentHost, persona: Persona, project: Path | None = None
) -> AgentConfig | None:
    """Return the agent that was made from a persona.

    Two packs may share an id, so the name must match too, unless the persona is `project`'s spec.
    """
    same_id = [x for x in host.all() if x.persona == agent_slug(persona.id)]
    named = (x for x in same_id if x.name.casefold() == persona.name.casefold())
    renamed = (x for x in same_id if persona.role and Path(x.folder) == project)
    return next(named, None) or next(renamed, None)


def as_run_here(bundle: Bundle) -> Bundle:
    """Return it with only the MCP servers that its agents get, for the owner to agree to."""
    return replace(bundle, personas=[_with_whole_servers(x) for x in bundle.personas])


def server_warnings(bundle: Bundle) -> list[str]:
    return [
        f"{persona.name} runs without the MCP server {one_line(id_)}. Its file turns that off or "
        "limits its tools, and an agent here would get them all."
        for persona in bundle.personas
        for id_ in limits.left_out(persona.all_servers, _with_whole_servers(persona))
    ]


def job_of(persona: Persona, bundle: Bundle) -> str:
    return role_prompt.prompt_for(persona, bundle) or persona.description


async def import_persona(
    host: AgentHost, persona: Persona, bundle: Bundle, choices: ImportOptions
) -> AgentConfig:
    """Create its agent, or bring the one that it has up to date. It is not yet started."""
    if persona.role == ROUTER:
        choices = _for_router(host, choices, choices.replaces or find_agent(host, persona))
    known = choices.replaces or find_agent(host, persona)
    tool_limits = limits.of(persona, known.tool_limits if known else None)
    persona = _with_whole_servers(persona)
    job = job_of(persona, bundle)
    data = _pack_of(persona, bundle, choices)
    stored = pack.read(file_tree.MemoryTree(data))
    agreed = consent.commands_of(persona, bundle) if choices.allows_commands else []
    if not set(consent.commands_of(stored.personas[0], stored)) <= set(agreed):
        raise InvalidInput(
            f"{persona.name} would run a command that you were not shown. Check the pack's hooks."
        )
    fields: dict[str, Any] = {
        "model": choices.model,
        "route_with_model": persona.role == ROUTER and bool(choices.route_with_model),
        "gate": choices.gate,
        "about": persona.description,
        "persona": agent_slug(persona.id),
        "trusted": consent.digest_of(stored.personas[0], stored),
        "read_only": tools.is_read_only(persona),
        "tool_limits": tool_limits,
        "delegates_to": delegation.allowed(persona, choices.team or bundle.personas),
    }
    if known:
        await host.stop_here(known)
        # A file that says nothing of tools, as a pack cannot, does not lift the limit.
        fields["read_only"] |= known.read_only and not persona.tools
        if not persona.role:  # Only a spec says to whom it delegates.
            fields["delegates_to"] = known.delegates_to
        agent = replace(
            known,
            name=persona.name,
            job=job,
            command=list(choices.command),
            folder=str(choices.folder),
            limits=known.limits.with_buzz_fields(persona),
            provider="",
            address="",
            **fields,
        )
        await host.update(agent, choices.access)
    else:
        agent = await host.create(
            persona.name,
            job,
            choices.command,
            choices.folder,
            choices.channels[0] if choices.channels else None,
            choices.access,
            limits=AgentLimits().with_buzz_fields(persona),
            **fields,
        )
    folder = host.folder_of(agent.key)
    write_private(folder.pack_file, file_tree.zipped(data))
    if not choices.allows_commands:
        skill_copies.remove(consent.active_skills(persona, bundle), choices.folder)
    if persona.role == ROUTER:
        write_private(folder.team_file, RoutingTeam.of(choices.team or bundle.personas).encoded())
    else:
        folder.team_file.unlink(missing_ok=True)
    for channel in choices.channels:
        if agent.key not in channel.members:
            await host.client.add_member(channel, agent.key, Role.BOT)
    if choices.keeps_memory:
        await _import_memory(host, agent, persona)
    return host.get(agent.key) or agent


async def publish(host: AgentHost, bundle: Bundle) -> list[str]:
    """Publish the personas' records. The agents run without them, so a failure is a warning."""
    try:
        await records.publish(host.client.queries, bundle)
    except BuzzError as error:
        return [f"No record was kept on the relay. {error}"]
    return []


async def bundle_of(host: AgentHost, agent: AgentConfig, with_memory: bool) -> Bundle:
    stored = host.folder_of(agent.key).pack_file
    bundle = pack.read(pack.open_(stored)) if agent.persona else Bundle(personas=[Persona()])
    cipher = MemoryCipher.of_owner(host.client.identity.keys, agent.key)
    entries = await MemoryApi(host.client.http, cipher).all() if with_memory else []
    persona = replace(
        bundle.personas[0],
        id=agent.persona or slug(agent.name) or "agent",
        name=agent.name,
        description=agent.about,
        prompt=agent.job,
        runtime=runtime_commands.id_of(agent.command),
        provider=agent.provider or bundle.personas[0].provider,
        model=agent.model,
        respond_to=agent.gate.mode.value,
        respond_to_allowlist=sorted(agent.gate.allowlist),
        memory={entry.slug: entry.text or "" for entry in entries},
        **_exported_limits(agent.limits),
    )
    persona = limits.within(persona, agent.tool_limits)
    if agent.read_only and not tools.is_read_only(persona):
        persona = replace(persona, tools=[Capability("read"), Capability("search")])
    return Bundle(personas=[persona], instructions=bundle.instructions, files=bundle.files)


def _for_router(
    host: AgentHost, choices: ImportOptions, known: AgentConfig | None
) -> ImportOptions:
    """A router starts no runtime, and holds a provider's key only if it asks a model."""
    model, access = "", None
    if choices.route_with_model:
        model, access = choices.model, choices.access
        if access is None:
            raise InvalidInput("A router's model is the built-in runtime's. Give its provider.")
    elif choices.route_with_model is None and known and known.route_with_model:
        model, access = known.model, host.access_of(known)
    return with_fields(
        choices, command=BUILT_IN.command, model=model, access=access, route_with_model=bool(access)
    )


def _with_whole_servers(persona: Persona) -> Persona:
    """A runtime is given a server with all its tools, whichever format the limits came in."""
    return limits.with_fitting_servers(persona, family="")


def _pack_of(persona: Persona, bundle: Bundle, choices: ImportOptions) -> dict[str, bytes]:
    """Make the agent's private pack, so that a later change to the source cannot run unasked."""
    persona = persona if choices.allows_commands else consent.without_commands(persona, bundle)
    persona = replace(
        persona, role="", prompt="", mcp_servers=consent.servers_of(persona), claude_mcp_servers=[]
    )
    if choices.model != persona.model:
        persona = replace(persona, provider="", model="")
    bundle = bundle.with_only(persona)
    # The files beside a hook come with it, and must not take the place of what is written here.
    scripts = consent.scripts_of(persona, bundle).keys() - {pack.MANIFEST, ".mcp.json"}
    files = {x: data for x, data in bundle.files.items() if x in scripts or x.startswith("skills/")}
    return pack.write(replace(bundle, files=files))


def _exported_limits(own: AgentLimits) -> dict[str, int]:
    """Leave out default timeouts, or a format with no place for them would report a loss."""
    defaults = AgentLimits().buzz_fields()
    return {
        name: value
        for name, value in own.buzz_fields().items()
        if name == "parallelism" or value != defaults[name]
    }


async def _import_memory(host: AgentHost, agent: AgentConfig, persona: Persona) -> None:
    identity = host.identity_of(agent)
    async with HttpClient(host.client.relay, identity) as http:
        memories = MemoryApi(http, MemoryCipher.of_agent(identity.keys, agent.owner))
        for name, text in persona.memory.items():
            await memories.write(name, text, await memories.head(name))
