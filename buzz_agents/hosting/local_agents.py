"""An agent as a harness process on this machine."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import asdict

from buzz_agents.hosting import built_in, launcher
from buzz_agents.hosting.agent_config import (
    AGENT_KEY,
    PERSONA_PACK,
    PROVIDER_KEY,
    RECORD,
    ROUTED_TEAM,
    AgentConfig,
)
from buzz_agents.providers import KEY_FILE_VARIABLE, PROVIDERS
from buzz_core.errors import BuzzError, StorageError
from buzz_core.local import files, own_port
from buzz_core.local.process_lock import ProcessLock
from buzz_core.nostr.address import RelayAddress


def start(agent: AgentConfig, relay: RelayAddress, home: Path, own_relay: Path | None) -> None:
    """`own_relay` is the relay's folder, if that is your own workspace."""
    instance = ProcessLock(files.agent_folder(agent.key, home))
    job_file = instance.folder / "job.md"
    arguments = [
        f"--relay-url={relay.link}",
        f"--private-key-file={instance.folder / AGENT_KEY}",
        f"--system-prompt-file={job_file}",
        f"--workdir={agent.folder}",
        f"--agent-command={agent.command[0]}",
        "--agent-args=",
        *(f"--agent-arg={argument}" for argument in agent.command[1:]),
        f"--model={agent.model}",
        f"--respond-to={agent.gate.mode}",
        f"--respond-to-allowlist={','.join(agent.gate.allowlist)}",
        *(f"--{k.replace('_', '-')}={v}" for k, v in asdict(agent.limits).items()),
        "--relay-observer",
    ]
    variables = {"BUZZ_AUTH_TAG": agent.auth_tag, "BUZZ_HOME": str(home)}
    variables[own_port.VARIABLE] = str(own_relay or "")
    if agent.persona:
        arguments += [
            f"--persona-pack={instance.folder / PERSONA_PACK}",
            f"--trust-commands={agent.trusted}",
            "--no-join",  # Its owner has chosen its channels.
        ]
    if (instance.folder / ROUTED_TEAM).exists():
        arguments.append(f"--route-team={instance.folder / ROUTED_TEAM}")
    if provider := PROVIDERS.get(agent.provider):
        arguments.append(f"--mcp-command={built_in.TOOLS}")
        # For a persona, Buzz lets the operator's variable override the app's choice.
        model = (os.environ.get("BUZZ_AGENT_MODEL") if agent.persona else "") or agent.model
        variables |= built_in.variables(provider, agent.address, model)
        variables[KEY_FILE_VARIABLE] = str(instance.folder / PROVIDER_KEY)
    with launcher.launch_lock(instance.folder):
        if not _is_local(instance.folder):  # Another window has moved it.
            raise BuzzError("It runs on another machine now. Try again.")
        files.write_private(job_file, agent.job.encode())
        _stop_if_pinned_otherwise(instance, relay)
        launcher.start(instance, "buzz_agents.harness", arguments, variables)


def _stop_if_pinned_otherwise(instance: ProcessLock, relay: RelayAddress) -> None:
    """A harness keeps the URL that it was started with, and would try that for ever."""
    note, wanted = instance.folder / "relay-link", relay.link.encode() if relay.pin else b""
    with files.writing(note):
        if (note.read_bytes() if note.exists() else b"") != wanted:
            launcher.stop(instance)
            files.write_private(note, wanted)


def stop_all_agents(home: Path) -> int:
    """Stop every agent that runs here, and return how many were running."""
    return sum(stop(ProcessLock(folder)) for folder in folders(home) if _is_local(folder))


def _is_local(folder: Path) -> bool:
    with suppress(StorageError):  # A damaged record must not keep its process from being stopped.
        agent = AgentConfig.load(folder / RECORD)
        return not (agent and agent.place)
    return True


def folders(home: Path) -> list[Path]:
    return sorted(record.parent for record in home.glob(f"agents/*/{RECORD}"))


def stop(instance: ProcessLock, *, for_good: bool = False) -> bool:
    with launcher.launch_lock(instance.folder):
        if for_good:  # Under the lock, since a start that is under way would wipe the note.
            instance.keep_stopped()
        return launcher.stop(instance)
