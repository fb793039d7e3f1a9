"""What a remote agent takes of its persona, and whether a provider can carry that."""

from msgspec.structs import replace

from buzz_agents.config.deploy_payload import PersonaPayload, PersonaSupport
from buzz_agents.config.providers import PROVIDERS
from buzz_agents.hosting.agent_config import AgentConfig, AgentFolder
from buzz_agents.hosting.deployments import RemoteTarget
from buzz_core.errors import InvalidInput
from buzz_core.personas import consent
from buzz_core.personas.formats import pack
from buzz_core.personas.parsing import file_tree
from buzz_core.personas.secrets import is_secret
from buzz_core.text import one_line, size_label

_ON_EVERY_MACHINE = ("HOME", "PATH")


class RemotePersona:
    def __init__(self, agent: AgentConfig, place: RemoteTarget, folder: AgentFolder) -> None:
        """Raise if no provider could run it as it runs here."""
        self._agent, self._place = agent, place
        self._bundle = pack.read(pack.open_(folder.pack_file))
        self._persona = self._bundle.personas[0]
        if folder.team_file.exists():
            raise InvalidInput(
                f"{agent.name} is a router, and no provider carries its team. Run it here."
            )
        has_commands = bool(consent.commands_of(self._persona, self._bundle))
        if has_commands and consent.digest_of(self._persona, self._bundle) != agent.trusted:
            raise InvalidInput(
                f"{agent.name}'s commands have changed since you agreed to them. Move it to this "
                "machine, and import it again."
            )
        self._check_variables()

    @property
    def instructions(self) -> str:
        return self._bundle.instructions

    @property
    def secrets(self) -> list[str]:
        """Those that are written in its pack."""
        written = (each for server in self._persona.mcp_servers for each in server.env.items())
        return [value for name, value in written if is_secret(name) and "${" not in value]

    def payload_for(self, support: PersonaSupport | None) -> PersonaPayload | None:
        """Return `None` if the provider carries no persona, and this one can do without."""
        agent, provider = self._agent, self._place.provider
        if support is None:
            if needs := self._needs():
                raise InvalidInput(
                    f"The provider {provider} cannot carry {agent.name}'s {needs}. Choose ssh or "
                    "kubernetes, or run it here."
                )
            return None
        personas = [replace(self._persona, avatar="")]  # It may be large, and is not shown there.
        data = file_tree.zipped(pack.write(replace(self._bundle, personas=personas)))
        if len(data) > support.max_pack_bytes:
            raise InvalidInput(
                f"{agent.name}'s skills and hooks come to {size_label(len(data))} zipped, and "
                f"{provider} carries up to {size_label(support.max_pack_bytes)}. Take files out "
                "and import it again, or choose another provider."
            )
        return PersonaPayload(data, agent.trusted, agent.read_only)

    def _needs(self) -> str:
        parts = {
            "skills": any(path.startswith("skills/") for path in self._bundle.files),
            "MCP servers": self._persona.mcp_servers,
            "hooks": self._persona.hooks,
            "limit to reading": self._agent.read_only,
        }
        names = [name for name, is_present in parts.items() if is_present]
        return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

    def _check_variables(self) -> None:
        """A value goes to another machine only if the owner has named it."""
        sent = {*self._place.variables, *_ON_EVERY_MACHINE}
        if provider := PROVIDERS.get(self._agent.provider):
            sent.add(provider.key_variable)
        for server in self._persona.mcp_servers:
            if missing := [x for x in consent.variables_needed_by(server) if x not in sent]:
                raise InvalidInput(
                    f"{self._agent.name}'s MCP server {one_line(server.id)} needs "
                    f"{' and '.join(missing)}. Name that in Pass variables, or with --pass-env."
                )
