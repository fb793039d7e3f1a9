"""The `buzz-acp` command."""

import asyncio
import logging
import shutil
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from buzz_agents.harness.harness import Harness
from buzz_agents.harness.ledger import Ledger
from buzz_agents.harness.settings import Settings
from buzz_core import __version__
from buzz_core.client.identity import Identity
from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError, InvalidInput, InvalidKey, NotFound
from buzz_core.local import files
from buzz_core.local.instance import Instance
from buzz_core.local.keyfile import ensure_keys, given_keys
from buzz_core.nostr import parse_public_key
from buzz_core.nostr.address import RelayAddress
from buzz_core.text import one_line

_SECONDS = click.FloatRange(0, min_open=True)
_MAX_PROMPT_BYTES = 1024 * 1024
_TAKE_NO_ACP_ARGUMENT = ("buzz-agent", "claude-agent-acp", "claude-code-acp", "codex-acp")


@click.command(
    context_settings={
        "auto_envvar_prefix": "BUZZ_ACP",
        "help_option_names": ["-h", "--help"],
        "show_default": True,
    }
)
@click.option("--relay-url", envvar="BUZZ_RELAY_URL", default="ws://localhost:3000")
@click.option("--private-key", envvar="BUZZ_PRIVATE_KEY", help="The agent's key, hex or nsec.")
@click.option("--private-key-file", envvar="BUZZ_PRIVATE_KEY_FILE", help="A file that holds it.")
@click.option("--auth-tag", envvar="BUZZ_AUTH_TAG", help="The owner's attestation, as JSON.")
@click.option("--agent-owner", metavar="KEY", help="The owner, if there is no attestation.")
@click.option("--agent-command", default="goose", help="The ACP runtime.")
@click.option("--agent-args", default="acp", help="Its arguments, separated by commas.")
@click.option("--agent-arg", multiple=True, help="One more argument, which may hold commas.")
@click.option("--workdir", default=".", type=click.Path(path_type=Path), help="Where it works.")
@click.option("--system-prompt", help="The agent's job.")
@click.option("--system-prompt-file", type=click.Path(path_type=Path))
@click.option("--idle-timeout", default=900, type=_SECONDS, help="Seconds of silence in a turn.")
@click.option("--max-turn-duration", default=7200, type=_SECONDS, help="Seconds.")
@click.option(
    "--approval-timeout",
    default=600,
    type=click.IntRange(1, 3600),
    help="Seconds after which the owner's silence denies a request.",
)
@click.version_option(__version__, prog_name="buzz-acp")
def main(**options: Any) -> None:
    """Run an agent: hand its owner's mentions to an ACP runtime, which answers with `buzz`."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    try:
        settings = _settings(options)
        instance = Instance(settings.state)
        with (
            instance.claim("This agent is already running on this machine. Stop that one first."),
            closing(Ledger(settings.state / "ledger.db")) as ledger,
        ):
            asyncio.run(_run(settings, instance, ledger))
    except BuzzError as error:
        sys.exit(f"buzz-acp: {error}")


async def _run(settings: Settings, instance: Instance, ledger: Ledger) -> None:
    async with Workspace.open(settings.relay, settings.identity) as workspace:
        harness = Harness(settings, workspace, ledger)
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, harness.stop)
        instance.announce_ready()
        logging.info("Online at %s as %s", settings.relay, settings.identity.keys.npub)
        await harness.run()
        if harness.shut_down_by_owner:
            instance.keep_stopped()


def _settings(options: dict[str, Any]) -> Settings:
    keys = given_keys(options["private_key"], options["private_key_file"])
    if keys is None:
        raise InvalidKey("The agent has no key. Set BUZZ_PRIVATE_KEY_FILE or BUZZ_PRIVATE_KEY.")
    identity = Identity.with_auth_tag(keys, options["auth_tag"])
    workdir: Path = options["workdir"].absolute()
    if not workdir.is_dir():
        raise NotFound(f"Its folder {workdir} is not there. Create it, or change --workdir.")
    state = files.agent_folder(keys.public, files.home())
    settings = Settings(
        relay=RelayAddress.parse(options["relay_url"]),
        identity=identity,
        key_file=state / "agent.key",
        owner=_owner(identity, options["agent_owner"]),
        command=_command(options["agent_command"], options["agent_args"], options["agent_arg"]),
        workdir=workdir,
        state=state,
        system_prompt=_system_prompt(options["system_prompt"], options["system_prompt_file"]),
        idle_timeout=options["idle_timeout"],
        max_turn_duration=options["max_turn_duration"],
        approval_timeout=options["approval_timeout"],
    )
    ensure_keys(settings.key_file, keys)
    return settings


def _owner(identity: Identity, named: str | None) -> str:
    if identity.attestation:
        return identity.attestation.owner
    if named:
        return parse_public_key(named)
    raise InvalidInput(
        "The agent has no owner, so it would answer nobody. Set BUZZ_AUTH_TAG or --agent-owner."
    )


def _command(program: str, listed: str, extra: tuple[str, ...]) -> tuple[str, ...]:
    found = shutil.which(program)
    if found is None:
        raise NotFound(
            f"The runtime “{one_line(program)}” is not installed, or not on PATH. Install it, "
            "or name another with --agent-command."
        )
    arguments = listed.split(",") if listed else []
    if arguments == ["acp"] and Path(program).name in _TAKE_NO_ACP_ARGUMENT:
        arguments = []
    return (str(Path(found).absolute()), *arguments, *extra)


def _system_prompt(text: str | None, path: Path | None) -> str:
    if path is None:
        return text or ""
    if text is not None:
        raise InvalidInput("Give --system-prompt or --system-prompt-file, not both.")
    try:
        if path.stat().st_size > _MAX_PROMPT_BYTES:
            raise InvalidInput(f"{path} is over 1 MiB, too long for a prompt. Shorten it.")
        return path.read_text("utf-8-sig").strip()
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
