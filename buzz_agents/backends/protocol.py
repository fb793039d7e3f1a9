"""A provider's side of the protocol: one JSON request in, one JSON reply out."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from buzz_agents.backends.launch import Launch, secrets_in
from buzz_agents.config.deploy_payload import (
    DeployPayload,
    PersonaPayload,
    PersonaSupport,
    RemovalRequest,
)
from buzz_agents.config.settings import MAX_SECONDS
from buzz_agents.redaction import redacted
from buzz_core import __version__
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.text import printable, size_label

VERSION = 1
DEPLOY_PERSONA = "deploy_persona"
"""As `deploy`, between two of ours. A version that would ignore `persona` refuses this."""
UNKNOWN_OP = "A request is info, or deploy with an agent."
_MAX_REQUEST_BYTES = 2**20
"""Without its pack."""
_TOO_LARGE = "The request is over 1 MiB. Shorten the agent's job or its variables."
_MAX_ERROR_CHARACTERS = 3000
_REMEDY = "Check that the caller speaks version 1 of the provider protocol."

Inactivity = Annotated[
    int,
    msgspec.Meta(
        ge=0,
        le=MAX_SECONDS,
        title="Stop when idle",
        description="Seconds without work until it exits; 0 is never.",
    ),
]


class BackendConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A provider's settings. Their annotations are the schema that a caller draws as a form."""


C = TypeVar("C", bound=BackendConfig)


class _Request(msgspec.Struct):
    op: str
    agent: DeployPayload | None = None
    provider_config: dict[str, str | int | float | bool | None] | None = None
    persona: PersonaPayload | None = None
    removal: RemovalRequest | None = None


@dataclass(frozen=True)
class Backend(Generic[C]):
    name: str
    description: str
    config: type[C]
    deploy: Callable[[Launch, C], None]
    remove: Callable[[RemovalRequest, C], bool]
    """Returns whether anything of the agent was there."""
    max_pack_bytes: int = 0

    def serve(self) -> None:
        """A failure exits with 0 too: callers discard the output of any other exit."""
        if sys.stdin.isatty():
            sys.exit(f'{self.description}\nIt reads a request from stdin, such as {{"op":"info"}}.')
        reply = self.answer(sys.stdin.buffer.read(self._max_bytes + 1))
        sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")

    def answer(self, data: bytes) -> dict[str, Any]:
        secrets: list[str] = []
        try:
            request = self._parse(data)
            if request.op == "info":
                return self._info()
            if request.op == "remove" and request.removal:
                config = self._settings(request.provider_config or {})
                return {"ok": True, "found": self.remove(request.removal, config)}
            if request.op not in ("deploy", DEPLOY_PERSONA) or request.agent is None:
                raise InvalidInput(f"{UNKNOWN_OP} Or it is remove, with a removal. {_REMEDY}")
            secrets = secrets_in(request.agent)
            launch = Launch.of(request.agent, request.persona)
            self.deploy(launch, self._settings(request.provider_config or {}))
            return {"ok": True, "agent_id": launch.name}
        except BuzzError as error:
            problem = str(error)
        except Exception as error:  # A traceback could show a secret.
            problem = f"The provider failed; please report this. {type(error).__name__}: {error}"
        return {"ok": False, "error": printable(redacted(problem, secrets))[:_MAX_ERROR_CHARACTERS]}

    def _info(self) -> dict[str, Any]:
        (schema,) = msgspec.json.schema_components([self.config])[1].values()
        return {
            "ok": True,
            "name": self.name,
            "version": __version__,
            "protocol_version": VERSION,
            "description": self.description,
            "config_schema": schema | {"title": self.name},
            "persona": msgspec.to_builtins(PersonaSupport(self.max_pack_bytes)),
            "removal": True,
        }

    @property
    def _max_bytes(self) -> int:
        return _MAX_REQUEST_BYTES + _in_base64(self.max_pack_bytes)

    def _parse(self, data: bytes) -> _Request:
        if len(data) > self._max_bytes:
            raise InvalidInput(f"{_TOO_LARGE} {self._pack_limit}")
        try:
            request = msgspec.json.decode(data, type=_Request)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InvalidInput(f"The request cannot be read: {error}. {_REMEDY}") from None
        pack_bytes = len(request.persona.pack) if request.persona else 0
        if pack_bytes > self.max_pack_bytes:
            raise InvalidInput(f"{self._pack_limit} Take files out of its skills or hooks.")
        if len(data) - _in_base64(pack_bytes) > _MAX_REQUEST_BYTES:
            raise InvalidInput(_TOO_LARGE)
        return request

    @property
    def _pack_limit(self) -> str:
        return f"A persona's pack can have up to {size_label(self.max_pack_bytes)}."

    def _settings(self, given: dict[str, Any]) -> C:
        """A form may send a number as text, and a field that was left alone as empty."""
        stripped = {k: v.strip() if isinstance(v, str) else v for k, v in given.items()}
        filled = {name: value for name, value in stripped.items() if value not in ("", None)}
        for field in msgspec.structs.fields(self.config):
            value = filled.get(field.name)
            if value is None and field.required:
                raise InvalidInput(f"The setting {field.name} is needed. Fill it in.")
            if isinstance(value, str) and not value.isprintable():
                raise InvalidInput(f"The setting {field.name} has a control character. Retype it.")
            if type(value) in (int, float) and not isinstance(field.default, int):
                filled[field.name] = str(value)  # `2` for a number of CPUs.
        try:
            return msgspec.convert(filled, self.config, strict=False)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"A setting is not usable: {error}. Correct it.") from None


def _in_base64(size: int) -> int:
    return (size + 2) // 3 * 4
