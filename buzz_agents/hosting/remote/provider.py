"""Buzz's provider protocol, from the owner's side: `info`, `deploy` and our `remove`."""

import shlex
import shutil
import sys
import tempfile
import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from buzz_agents.config.deploy_payload import (
    DeployPayload,
    PersonaPayload,
    PersonaSupport,
    RemovalRequest,
)
from buzz_agents.hosting import process
from buzz_agents.hosting.deployments import Scalar
from buzz_agents.hosting.remote import discovery, schema
from buzz_agents.redaction import redacted
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.local.files import private_folder, writing
from buzz_core.text import one_line

PROTOCOL_VERSION = 1
INFO_SECONDS = 10
DEPLOY_SECONDS = 600
_REINSTALL = "Update or reinstall it."

Redact = Callable[[str], str]


@dataclass(frozen=True)
class ProviderInfo:
    version: str
    description: str
    fields: list[schema.ConfigField]
    persona: PersonaSupport | None
    """If it carries a persona's files and limits."""
    can_remove: bool


@dataclass(frozen=True)
class ProviderProgram:
    path: Path
    command: tuple[str, ...]
    folder: Path

    async def _request(
        self, op: str, seconds: float, redact: Redact = redacted, **more: object
    ) -> dict[str, object]:
        request = msgspec.json.encode({"op": op, "request_id": str(uuid.uuid4()), **more}) + b"\n"
        try:
            result = await process.run(self.command, seconds, request=request, folder=self.folder)
        except OSError as error:
            raise BuzzError(f"{self.path} cannot be run: {error.strerror}. {_REINSTALL}") from None
        if len(result.stdout) > process.MAX_REPLY_BYTES:
            raise BuzzError(f"{self.path} answered with more than 1 MB. {_REINSTALL}")
        last_line = one_line(redact(result.stderr).strip().rpartition("\n")[2], 300)
        said = f" It last said: {last_line}" if last_line else ""
        if result.code is None:
            raise BuzzError(
                f"{self.path} did not answer `{op}` within {seconds:g} seconds, and was ended. "
                f"Check what it connects to, and try again.{said}"
            )
        reply = _object_in(result.stdout)
        if reply.get("ok") is False:
            why = one_line(redact(str(reply.get("error") or "It gave no reason.")), 700)
            raise BuzzError(f"{self.path.name}: {why}")
        if result.code:
            raise BuzzError(
                f"{self.path} failed with exit code {result.code}.{said or ' ' + _REINSTALL}"
            )
        if reply.get("ok") is not True:
            raise BuzzError(
                f"{self.path} did not answer with one JSON object that has “ok”. {_REINSTALL}{said}"
            )
        return reply

    async def info(self) -> ProviderInfo:
        reply = await self._request("info", INFO_SECONDS)
        version = reply.get("protocol_version")
        if type(version) is not int or version != PROTOCOL_VERSION:
            theirs = "names no protocol" if version is None else f"speaks protocol {version!r}"
            raise BuzzError(
                f"{self.path} {one_line(redacted(theirs), 40)}, and we speak {PROTOCOL_VERSION}. "
                "Update whichever is older."
            )
        try:
            fields = schema.fields_of(reply.get("config_schema"))
        except InvalidInput as error:
            raise BuzzError(f"{self.path} cannot be used: {error}. {_REINSTALL}") from None
        return ProviderInfo(
            version=one_line(str(reply.get("version") or ""), 300),
            description=one_line(str(reply.get("description") or ""), 300),
            fields=fields,
            persona=_persona_support(reply.get("persona")),
            can_remove=reply.get("removal") is True,
        )

    async def deploy(
        self,
        agent: DeployPayload,
        config: Mapping[str, Scalar],
        redact: Redact,
        persona: PersonaPayload | None = None,
    ) -> str:
        """Return the provider's name for what it started."""
        schema.check_config(config)
        ours = {"persona": persona} if persona else {}
        reply = await self._request(
            "deploy", DEPLOY_SECONDS, redact, agent=agent, provider_config=config, **ours
        )
        if not (isinstance(agent_id := reply.get("agent_id"), str) and agent_id.strip()):
            raise BuzzError(f"{self.path} answered with no “agent_id”. {_REINSTALL}")
        return one_line(redact(agent_id))

    async def remove(self, removal: RemovalRequest, config: Mapping[str, Scalar]) -> bool:
        """Return whether anything of the agent was there."""
        reply = await self._request(
            "remove", DEPLOY_SECONDS, removal=removal, provider_config=config
        )
        return reply.get("found") is True


def installed(provider: str) -> ProviderProgram:
    """For requests that hold no secret."""
    path = discovery.program_of(provider)
    return ProviderProgram(path, (str(path),), Path("/"))


async def info_of(provider: str) -> ProviderInfo:
    return await installed(provider).info()


def removal_command(provider: str, removal: RemovalRequest, config: Mapping[str, Scalar]) -> str:
    request = msgspec.json.encode({"op": "remove", "removal": removal, "provider_config": config})
    return f"printf %s {shlex.quote(request.decode())} | buzz-backend-{provider}"


@asynccontextmanager
async def checked_copy(
    provider: str, folder: Path
) -> AsyncIterator[tuple[ProviderProgram, ProviderInfo]]:
    """Run a private copy, so that the program that gets the key is the one that was checked."""
    path = discovery.program_of(provider)
    # In our own folder, since /tmp may forbid running programs.
    with writing(folder):
        stage = tempfile.TemporaryDirectory(prefix="provider-", dir=private_folder(folder))
    with stage:
        copy = Path(stage.name, path.name)
        try:
            shutil.copyfile(path, copy)
            copy.chmod(0o500)
        except OSError as error:
            raise BuzzError(
                f"{path} cannot be copied: {error.strerror}. Check that you may read it."
            ) from None
        program = ProviderProgram(path, _command_for(path, copy), folder)
        yield program, await program.info()  # Raises if it speaks another version of the protocol.


def _command_for(path: Path, copy: Path) -> tuple[str, ...]:
    """A console script of a relocatable environment looks for Python beside itself."""
    with copy.open("rb") as file:
        is_console_script = file.read(32).startswith(b"#!/bin/sh\n'''exec'")
    is_ours = path.parent == discovery.own_folder().resolve()
    return (sys.executable, str(copy)) if is_ours and is_console_script else (str(copy),)


def _persona_support(given: object) -> PersonaSupport | None:
    """Another provider may mean something else by the word."""
    with suppress(msgspec.ValidationError):
        return msgspec.convert(given, PersonaSupport)
    return None


def _object_in(data: bytes) -> dict[str, object]:
    try:
        return msgspec.json.decode(data, type=dict[str, object])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return {}
