"""`buzz-tui --doctor`: check what the app depends on, and change none of it."""

import locale
import os
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

import click
from rich.console import Console

from buzz_agents.config.settings import SandboxMode
from buzz_agents.hosting import runtime_commands
from buzz_agents.hosting.agent_config import AgentFolder
from buzz_agents.hosting.own_relay import OwnRelay, key_file_of
from buzz_agents.sandbox.support import ASKS_MEANWHILE, probe
from buzz_core.client.identity import Identity
from buzz_core.client.transport.connection import Connection
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import BuzzError, StorageError
from buzz_core.local.proxy import proxy_for
from buzz_core.local.stores import find_damage
from buzz_core.nostr.address import RelayAddress
from buzz_core.text import counted, one_line
from buzz_tui import paths
from buzz_tui.context import Options, identity_in, keys_from_environment
from buzz_tui.settings import Settings, SettingsFile


class CheckStatus(StrEnum):
    OK = "ok"
    NOTE = "note"
    FAIL = "FAIL"


Finding = tuple[CheckStatus, str, str]

_COLORS = {CheckStatus.OK: "green", CheckStatus.NOTE: "yellow", CheckStatus.FAIL: "red"}
_REMEDIES = {
    "relays/*/cache.db": "Delete it. The app fetches all of it again.",
    "relays/*/outbox.db": "Move it away. It holds only messages that were not yet sent.",
    "agents/*/ledger.db": "Stop the agent and move it away. The agent goes on from its checkpoint.",
    "*/relay.db": "Stop the relay and restore a backup.",
}


async def run_checks(options: Options) -> int:
    """Print each finding, and return 1 if any would keep the app from working."""
    statuses = set()
    async for status, subject, words in _findings(options):
        statuses.add(status)
        color = None if "NO_COLOR" in os.environ else _COLORS[status]
        click.echo(f"{click.style(status.ljust(4), fg=color)}  {subject:<9}{words}")
    return int(CheckStatus.FAIL in statuses)


async def _findings(options: Options) -> AsyncIterator[Finding]:
    settings, identity = Settings(), None
    try:
        file = SettingsFile(options.home)
        settings = file.values
        state = "" if file.path.exists() else " is not there, so the defaults hold"
        yield CheckStatus.OK, "settings", f"{paths.display(file.path)}{state}"
    except BuzzError as error:
        yield CheckStatus.FAIL, "settings", str(error)
    for finding in (*_terminal(), *_tmux(settings)):
        yield finding
    try:
        identity, finding = _key(options)
        yield finding
    except BuzzError as error:
        yield CheckStatus.FAIL, "key", str(error)
    try:
        yield await _relay(options, identity)
    except BuzzError as error:
        yield CheckStatus.FAIL, "relay", str(error)
    for finding in (*_databases(options.home), *_sandbox(), *_unsandboxed(options.home)):
        yield finding
    yield CheckStatus.OK, "runtime", "Built-in: needs only an API key, or a local model"
    for runtime in runtime_commands.KNOWN:
        if command := runtime.find():
            yield CheckStatus.OK, "runtime", f"{runtime.name}: {shutil.which(command[0])}"
        else:
            yield CheckStatus.NOTE, "runtime", f"{runtime.name} is missing; {runtime.how_to_get}"


def _sandbox() -> Iterator[Finding]:
    if (support := probe()).problem:
        yield CheckStatus.NOTE, "sandbox", str(support)
        yield CheckStatus.NOTE, "sandbox", ASKS_MEANWHILE
    else:
        yield CheckStatus.OK, "sandbox", f"Agents run in {support}."


def _unsandboxed(home: Path) -> Iterator[Finding]:
    for folder in AgentFolder.all_in(home):
        with suppress(StorageError):  # The app reports a record that it cannot read.
            agent = folder.load()
            if agent and not agent.place and agent.limits.sandbox is SandboxMode.OFF:
                words = "runs as you: its sandbox is off. Turn it on in its Limits."
                yield CheckStatus.NOTE, "sandbox", f"{one_line(agent.name)} {words}"


def _databases(home: Path) -> Iterator[Finding]:
    found = [(path, remedy) for pattern, remedy in _REMEDIES.items() for path in home.glob(pattern)]
    damaged = [(path, why, remedy) for path, remedy in found if (why := find_damage(path))]
    for path, why, remedy in damaged:
        yield CheckStatus.FAIL, "data", f"{paths.display(path)} is damaged: {why}. {remedy}"
    if found and not damaged:
        yield CheckStatus.OK, "data", f"No damage in {counted(len(found), 'database')}."


def _terminal() -> Iterator[Finding]:
    name = one_line(os.environ.get("TERM", "")) or "unset"
    if not sys.stdout.isatty():
        yield CheckStatus.NOTE, "terminal", "The output is not a terminal, so none was checked."
        return
    if name in ("dumb", "unset"):
        remedy = "Set it, for example to xterm-256color."
        yield CheckStatus.FAIL, "terminal", f"TERM is {name}. {remedy}"
        return
    columns, rows = shutil.get_terminal_size()
    colors = {"truecolor": "full colour", "256": "256 colours"}.get(Console().color_system or "")
    yield CheckStatus.OK, "terminal", f"{name}, {columns}×{rows}, {colors or '16 colours'}"
    if columns < 80 or rows < 24:
        yield CheckStatus.NOTE, "terminal", "It is smaller than 80×24, so some lines will be cut."
    if not colors:
        advice = "With 16 colours, choose the terminal theme in /settings."
        yield CheckStatus.NOTE, "terminal", advice
    if locale.getencoding().lower().replace("-", "") != "utf8":
        yield CheckStatus.NOTE, "terminal", "The locale is not UTF-8. Set LANG=C.UTF-8."


def _tmux(settings: Settings) -> Iterator[Finding]:
    if not os.environ.get("TMUX"):
        return
    advice = []
    if _tmux_option("focus-events") == "off":
        advice.append("set -g focus-events on, so that what comes while you are away stays unread")
    if (delay := _tmux_option("escape-time")).isdecimal() and int(delay) > 50:
        advice.append(f"set -s escape-time 10, so that esc does not lag by {delay} ms")
    needs_passthrough = settings.alerts.startswith("osc") or settings.images == "kitty"
    if needs_passthrough and _tmux_option("allow-passthrough") == "off":
        advice.append("set -g allow-passthrough on, for your alerts or images setting")
    yield from ((CheckStatus.NOTE, "tmux", line) for line in advice)
    if not advice:
        yield CheckStatus.OK, "tmux", "Its options suit the app."


def _tmux_option(name: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        command = ("tmux", "show-options", "-gqv", name)
        return subprocess.run(command, capture_output=True, text=True, timeout=5).stdout.strip()
    return ""


def _key(options: Options) -> tuple[Identity | None, Finding]:
    file = key_file_of(options.home)
    is_from_file = keys_from_environment() is None
    if is_from_file and not file.exists():
        return None, (CheckStatus.NOTE, "key", "There is none yet. The first run makes one.")
    identity = identity_in(options.home)
    if is_from_file and file.stat().st_mode & 0o077:
        return identity, (CheckStatus.FAIL, "key", f"Others can read it. Run: chmod 600 {file}")
    return identity, (CheckStatus.OK, "key", identity.keys.npub)


async def _relay(options: Options, identity: Identity | None) -> Finding:
    if identity is None:
        return CheckStatus.NOTE, "relay", "It was not tried, since that needs a key."
    if options.relay is not None:
        address = RelayAddress.parse(options.relay)
    else:
        own = OwnRelay(identity.key, options.home)
        if own.sharing.has_lost_its_address:
            lost = f"This machine is no longer {own.sharing.where}, so guests cannot reach it."
            return CheckStatus.NOTE, "relay", f"{lost} Use /share again."
        if own.address is None or not own.is_running():
            own.check_port()
            return CheckStatus.OK, "relay", "Yours is not running. It starts with the app."
        address = own.address
    async with HttpClient(address, identity) as http, Connection.open(address, identity):
        info = await http.info()
    software = one_line(f"{info.software or ''} {info.version or ''}", 80) or "unnamed software"
    way = f", through the proxy {proxy}" if (proxy := proxy_for(address)) else ""
    return CheckStatus.OK, "relay", f"{address} admits you{way}. It runs {software}."
