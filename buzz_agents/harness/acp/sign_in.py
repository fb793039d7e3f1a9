"""List a runtime's ways to sign in, and follow one of them in the user's terminal."""

import asyncio
import getpass
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from buzz_agents.config import runtimes
from buzz_agents.harness.acp.failures import NotSignedIn, RuntimeFailure
from buzz_agents.harness.acp.runtime import Runtime
from buzz_agents.harness.config import environment
from buzz_agents.redaction import redacted
from buzz_core.errors import BuzzError, InvalidInput, NotFound
from buzz_core.text import one_line, printable

_CAPABILITIES = {
    "auth": {"terminal": True},
    "elicitation": {"url": {}},
    "_meta": {"terminal-auth": True},
}
_SIGN_IN_SECONDS = 15 * 60  # As long as a device code lasts.
_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY")
_SSH_VARIABLES = ("SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY")


class _TerminalCommand(msgspec.Struct):
    command: str
    args: list[str] = []
    env: dict[str, str] = {}


class _Meta(msgspec.Struct, rename="kebab"):
    terminal_auth: _TerminalCommand | None = None
    """The older form of the type `terminal`."""
    api_key: Any = None
    gateway: Any = None


class AuthMethod(msgspec.Struct):
    """One of ACP's `authMethods`."""

    id: str
    name: str
    description: str | None = None
    type: str = "agent"
    args: list[str] = []
    env: dict[str, str] = {}
    meta: _Meta | None = msgspec.field(name="_meta", default=None)
    as_listed: Any = None
    """With the fields that we do not read."""

    @property
    def takes_key(self) -> bool:
        return self.meta is not None and self.meta.api_key is not None


@dataclass(frozen=True)
class SignIn:
    command: Sequence[str]
    folder: Path
    spec: runtimes.RuntimeSpec
    offered: list[AuthMethod]

    @classmethod
    def of(cls, command: Sequence[str], folder: Path) -> "SignIn":
        """Start the runtime, and ask it for its methods."""
        spec, offered = asyncio.run(_ask_for_methods(command, folder))
        return cls(command, folder, spec, offered)

    @property
    def methods(self) -> list[AuthMethod]:
        """With no browser, those that are sure to need none come first."""
        if _has_browser():
            return self.offered
        return sorted(
            self.offered,
            key=lambda x: not (self._terminal_command(x) or x.takes_key or "device" in x.id),
        )

    def choose(self, id_: str | None) -> AuthMethod:
        methods = self.methods
        if not methods:
            raise NotFound("This runtime offers no way to sign in. Set its API key instead.")
        if found := next((each for each in methods if each.id == id_), None):
            return found
        if id_ is None and len(methods) == 1:
            return methods[0]
        if id_ is None and sys.stdin.isatty():
            for number, method in enumerate(methods, 1):
                click.echo(f"{number}. {one_line(method.name)}", err=True)
            numbers = click.IntRange(1, len(methods))
            chosen: int = click.prompt("Sign in with", 1, type=numbers, err=True)
            return methods[chosen - 1]
        ids = one_line(", ".join(each.id for each in methods), 400)
        raise InvalidInput(f"Give --method-id with one that this runtime offers: {ids}.")

    def follow(self, method: AuthMethod) -> None:
        if terminal := self._terminal_command(method):
            if self.spec.sign_in_hint:
                click.echo(self.spec.sign_in_hint.format(one_line(method.name)), err=True)
            _run(terminal, self.folder)
        else:
            key = _read_key() if method.takes_key else ""
            asyncio.run(_authenticate(self.command, self.folder, method, key))

    def _terminal_command(self, method: AuthMethod) -> _TerminalCommand | None:
        program, *arguments = self.command
        if method.type == "terminal":
            return _TerminalCommand(program, [*arguments, *method.args], method.env)
        if given := method.meta and method.meta.terminal_auth:
            # OpenCode gives a bare name, which may not be on PATH.
            is_own = given.command == PurePath(program).name
            return replace(given, command=program) if is_own else given
        if self.spec.sign_in_arguments is None:
            return None
        usual, acp_argument = self.spec.command
        if acp_argument not in arguments:  # A wrapper adds it.
            return _TerminalCommand(usual, [*self.spec.sign_in_arguments])
        before = arguments[: arguments.index(acp_argument)]
        return _TerminalCommand(program, [*before, *self.spec.sign_in_arguments])


class _SigningRuntime(Runtime):
    """It writes to a terminal, and not to a log."""

    key = ""
    _unfinished_line = b""

    def _print(self, data: bytes) -> None:
        # By whole lines, since half of a key would not be recognised.
        lines, _, self._unfinished_line = (self._unfinished_line + data).rpartition(b"\n")
        if lines:
            click.echo(printable(redacted(lines.decode(errors="replace"), [self.key])), err=True)

    async def _handle(self, method: str, params: Any) -> object:
        match method, params:
            case "elicitation/create", {"url": str(url), "message": str(message)}:
                click.echo(f"{one_line(message, 1000)}\n{one_line(url, 4000)}", err=True)
                click.echo("Open that on any device. Waiting; ctrl+c gives up.", err=True)
                return {"action": "accept"}
        return await super()._handle(method, params)


@asynccontextmanager
async def _started(command: Sequence[str], folder: Path) -> AsyncIterator[_SigningRuntime]:
    defaults = runtimes.for_program(command[0]).default_variables
    runtime = await _SigningRuntime.start(command, folder, {**defaults, **_variables()})
    try:
        yield runtime
    finally:
        await runtime.stop()


async def _ask_for_methods(
    command: Sequence[str], folder: Path
) -> tuple[runtimes.RuntimeSpec, list[AuthMethod]]:
    async with _started(command, folder) as runtime:
        try:
            await runtime.initialize(_CAPABILITIES)
            listed = runtime.initialize_result.get("authMethods")
        except NotSignedIn:
            if runtime.spec.sign_in_arguments is None:
                raise
            listed = [{"id": "terminal", "name": "Your account"}]
    methods = []
    for each in listed if isinstance(listed, list) else ():
        with suppress(msgspec.ValidationError):
            methods.append(replace(msgspec.convert(each, AuthMethod), as_listed=each))
    usable = (x for x in methods if x.type in ("agent", "terminal"))
    # A gateway lasts only as long as the process that is told of it.
    return runtime.spec, [x for x in usable if not (x.meta and x.meta.gateway)]


async def _authenticate(command: Sequence[str], folder: Path, method: AuthMethod, key: str) -> None:
    meta = {"_meta": {"api-key": {"apiKey": key}}} if key else {}
    async with _started(command, folder) as runtime:
        runtime.key = key
        await runtime.initialize(_CAPABILITIES)
        click.echo(f"Signing in with {one_line(method.name)}…", err=True)
        try:
            await runtime.ask("authenticate", {"methodId": method.id, **meta}, _SIGN_IN_SECONDS)
        except RuntimeFailure as failure:
            why = failure.words if isinstance(failure, NotSignedIn) else str(failure)
            why = one_line(redacted(why, [key]), 600).rstrip(".")
            raise BuzzError(f"Not signed in: {why}. Try again.") from None


def _run(terminal: _TerminalCommand, folder: Path) -> None:
    command, name = [terminal.command, *terminal.args], one_line(PurePath(terminal.command).name)
    interrupt = signal.signal(signal.SIGINT, lambda *_: None)  # ctrl+c is for that program.
    try:
        code = subprocess.call(command, cwd=folder, env=_variables() | terminal.env)
    except (OSError, ValueError):
        raise NotFound(f"{name} would not start. Check that it is installed.") from None
    finally:
        signal.signal(signal.SIGINT, interrupt)
    if code:
        raise BuzzError(f"Not signed in: {name} ended with code {code}. Try again.")


def _read_key() -> str:
    """With none, the runtime looks in its own variable."""
    try:
        if sys.stdin.isatty():
            return getpass.getpass("API key (not shown): ").strip()
        return sys.stdin.readline().strip()
    except UnicodeDecodeError:
        raise InvalidInput("That key is not text. Copy it again.") from None


def _has_browser() -> bool:
    has_display = sys.platform == "darwin" or any(map(os.environ.get, _DISPLAY_VARIABLES))
    return has_display and not any(map(os.environ.get, (*_SSH_VARIABLES, "NO_BROWSER")))


def _variables() -> dict[str, str]:
    variables = environment.inherited_variables()
    if _has_browser():
        return variables
    # Or a forwarded display, or a browser for terminals, would get the page.
    kept = {name: text for name, text in variables.items() if name not in _DISPLAY_VARIABLES}
    return kept | {"NO_BROWSER": "1", "BROWSER": "true"}
