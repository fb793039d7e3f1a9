"""Start and stop an agent's harness on this machine."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from buzz_agents import readiness
from buzz_agents.config.providers import KEY_FILE_VARIABLE, PROVIDERS
from buzz_agents.config.runtimes import BUILT_IN
from buzz_agents.config.settings import AgentSettings
from buzz_agents.hosting import built_in, forks, launcher
from buzz_agents.hosting.agent_config import AgentConfig, AgentFolder
from buzz_core.errors import BuzzError, StorageError
from buzz_core.local import files, own_port
from buzz_core.nostr.address import RelayAddress

AT_ONCE = 32
"""How many are started, or stopped, together."""

_JOB_FILE = "job.md"


def start(
    agent: AgentConfig,
    relay: RelayAddress,
    home: Path,
    own_relay: Path | None,
    unless_changed: bool = False,
) -> None:
    """`own_relay` is the relay's folder, if that is your own workspace.

    With `unless_changed`, one that its owner has just stopped, edited or deleted is left alone.
    """
    folder = AgentFolder.of(agent.key, home)
    flags = _settings(agent, relay, folder).as_flags()
    variables = {
        "BUZZ_AUTH_TAG": agent.auth_tag,
        "BUZZ_HOME": str(home),
        own_port.VARIABLE: str(own_relay or ""),
    }
    if provider := PROVIDERS.get(agent.provider):
        # For a persona, Buzz lets the operator's variable override the app's choice.
        override = os.environ.get(BUILT_IN.model_variable) if agent.persona else None
        variables |= built_in.variables(provider, agent.address, override or agent.model)
        variables[KEY_FILE_VARIABLE] = str(folder.provider_key_file)
    with launcher.launch_lock(folder.path):
        if unless_changed and (folder.process.is_kept_stopped() or folder.load() != agent):
            return
        if not _is_local(folder):  # Another window has moved it.
            raise BuzzError("It runs on another machine now. Try again.")
        files.write_private(folder.path / _JOB_FILE, agent.job.encode())
        _stop_if_pin_changed(folder, relay)
        fork = partial(forks.fork, home)
        launcher.start(folder.process, "buzz_agents.harness", flags, variables, fork)


def stop(folder: AgentFolder, *, keep_stopped: bool = False) -> bool:
    """Return whether it was running."""
    with launcher.launch_lock(folder.path):
        if keep_stopped:  # Under the lock, since a start that is under way would clear the mark.
            folder.process.keep_stopped()
        return readiness.stop(folder.process)


def stop_all_agents(home: Path) -> int:
    """Stop every agent that runs here, and return how many were running."""
    with ThreadPoolExecutor(AT_ONCE) as threads:
        return sum(threads.map(stop, filter(_is_local, AgentFolder.all_in(home))))


def _settings(agent: AgentConfig, relay: RelayAddress, folder: AgentFolder) -> AgentSettings:
    settings = replace(
        agent.settings(),
        relay_url=relay.link,
        private_key_file=str(folder.key_file),
        system_prompt_file=folder.path / _JOB_FILE,
        workdir=Path(agent.folder),
        agent_command=agent.command[0],
        agent_args="",
        agent_arg=tuple(agent.command[1:]),
        route_team=folder.team_file if folder.team_file.exists() else None,
    )
    if not agent.persona:
        return settings
    # It joins no channel by itself, since its owner has chosen them.
    return replace(
        settings, persona_pack=folder.pack_file, trust_commands=agent.trusted, no_join=True
    )


def _stop_if_pin_changed(folder: AgentFolder, relay: RelayAddress) -> None:
    """A harness keeps the URL that it was started with, and would try that for ever."""
    link_file = folder.path / "relay-link"
    wanted = relay.link.encode() if relay.pin else b""
    with files.writing(link_file):
        stored = link_file.read_bytes() if link_file.exists() else b""
        if stored != wanted:
            readiness.stop(folder.process)
            files.write_private(link_file, wanted)


def _is_local(folder: AgentFolder) -> bool:
    with suppress(StorageError):  # A damaged record must not keep its process from being stopped.
        agent = folder.load()
        return not (agent and agent.place)
    return True
