"""The commands that sign in to an agent's runtime, here or where it runs."""

import re
import shlex
from pathlib import Path

import msgspec
from msgspec.structs import replace

from buzz_agents import shims
from buzz_agents.config.runtimes import BUILT_IN, SIGNED_IN_FILE
from buzz_agents.config.settings import AgentSettings
from buzz_agents.hosting import process
from buzz_agents.hosting.agent_config import AgentConfig, AgentFolder
from buzz_agents.hosting.deployments import RemoteTarget
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.local import files
from buzz_core.text import one_line

_LIST_SECONDS = 90


class SignInChoice(msgspec.Struct):
    id: str
    name: str
    description: str | None = None


class _Listing(msgspec.Struct):
    methods: list[SignInChoice]


async def methods(agent: AgentConfig) -> list[SignInChoice]:
    result = await process.run([*_harness(agent), "auth-methods", "--json"], _LIST_SECONDS)
    try:
        return msgspec.json.decode(result.stdout, type=_Listing).methods
    except msgspec.DecodeError:
        why = one_line(result.stderr.rpartition("buzz-acp: ")[2], 400) or "It gave no answer."
        raise BuzzError(f"Cannot list the ways to sign in to {agent.name}: {why}") from None


def command(agent: AgentConfig, method_id: str | None) -> list[str]:
    """Run it in a terminal, with `launcher.inherited_variables`, which the agent gets too."""
    return [*_harness(agent), *_authenticate(method_id)]


def note_success(folder: AgentFolder) -> None:
    """Its harness then starts each runtime afresh, before that runtime's next turn."""
    files.write_private(folder.path / SIGNED_IN_FILE, b"")


def remote_steps(
    agent: AgentConfig, place: RemoteTarget, folder: AgentFolder, method_id: str | None = None
) -> tuple[str, str]:
    """Return where to run a command, and the command."""
    config = {name: str(value) for name, value in place.config.items() if value}
    arguments = [*_runtime_flags(agent), *_authenticate(method_id)]
    if place.provider == "ssh":
        harness = re.sub(r"^~/", "./", config.get("harness", "buzz-acp"))
        folders = [_on_host(each) for each in config.get("path", "").split(":") if each]
        path = ":".join([*folders, '"$PATH"', '"$HOME"/.local/bin'])
        line = f"cd; env PATH={path} {shlex.join([harness, *arguments])}"
        ssh = ["ssh", "-t", *_options(config, port="-p"), *_ssh_config(config)]
        where = f"{agent.name} runs on {config['host']}. To sign in there, run this here:"
        return where, shlex.join([*ssh, "--", config["host"], line])
    if place.provider == "kubernetes" and (last := folder.deployment()) and last.agent_id:
        kubectl = ["kubectl", *_options(config, context="--context", namespace="-n"), "exec", "-it"]
        where = f"{agent.name} runs in a pod. To sign in for as long as that lasts, run this here:"
        return where, shlex.join(
            [*kubectl, last.agent_id, "-c", "agent", "--", "buzz-acp", *arguments]
        )
    where = f"{agent.name} runs through {place.provider}. Run this on that machine, as its user:"
    return where, shlex.join(["buzz-acp", *arguments])


def _harness(agent: AgentConfig) -> list[str]:
    harness = shims.command_of("buzz_agents.harness")
    return [*harness, f"--workdir={agent.folder}", *_runtime_flags(agent)]


def _runtime_flags(agent: AgentConfig) -> list[str]:
    program, *arguments = agent.command
    if program == BUILT_IN.command[0]:
        raise InvalidInput(
            f"{agent.name} has the built-in runtime, which takes an API key and no sign-in. "
            "To change the key, edit it under /agents."
        )
    settings = AgentSettings(agent_command=program, agent_args="", agent_arg=tuple(arguments))
    return replace(
        settings, limits=replace(settings.limits, sandbox=agent.limits.sandbox)
    ).as_flags()


def _authenticate(method_id: str | None) -> list[str]:
    return ["authenticate", *([f"--method-id={method_id}"] if method_id else [])]


def _options(config: dict[str, str], **flags: str) -> list[str]:
    return [word for name, flag in flags.items() if name in config for word in (flag, config[name])]


def _ssh_config(config: dict[str, str]) -> list[str]:
    file = re.sub(r"^~(?=/)", lambda _: str(Path.home()), config.get("ssh_config", ""))
    return ["-F", file] if file else []


def _on_host(folder: str) -> str:
    quoted = shlex.quote(folder.removeprefix("~/"))
    return quoted if folder.startswith("/") else f'"$HOME"/{quoted}'
