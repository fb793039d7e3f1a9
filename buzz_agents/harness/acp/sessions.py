"""Open or resume a session, and put it in the wanted mode and model."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec

from buzz_agents.config.runtimes import RUNTIMES
from buzz_agents.config.settings import Permissions
from buzz_agents.harness.acp.failures import Crash, RuntimeFailure
from buzz_agents.harness.acp.runtime import Runtime
from buzz_agents.harness.acp.transcript import SessionTotals
from buzz_agents.harness.config import environment
from buzz_agents.harness.config.harness_config import HarnessConfig, McpServer
from buzz_core.protocol.agents.observer import convert_payload
from buzz_core.text import one_line

log = logging.getLogger(__name__)

# A wrapper script can hide which runtime runs, so every known name for a mode is tried.
_ASKING = [runtime.asking_mode for runtime in RUNTIMES if runtime.asking_mode]
_MODES = {
    Permissions.BYPASS: [runtime.bypass_mode for runtime in RUNTIMES if runtime.bypass_mode],
    Permissions.PLAN: ["plan"],
}


@dataclass
class AcpSession:
    id: str
    is_resumed: bool
    unsent: list[str]
    """The system prompt, until it has gone with a message."""
    totals: SessionTotals = field(default_factory=SessionTotals)
    turns: int = 0


class _Option(msgspec.Struct):
    id: str
    category: str | None = None
    options: list[dict[str, Any]] = []

    def names(self) -> dict[str, str]:
        flat = (each for group in self.options for each in group.get("options", [group]))
        return {str(each.get("value")): str(each.get("name")) for each in flat}


class SessionOptions(msgspec.Struct, rename="camel"):
    """The modes, models and other options that a runtime offers for a new session."""

    session_id: str = ""
    modes: dict[str, Any] | None = None
    models: dict[str, Any] | None = None
    config_options: list[Any] | None = None

    @classmethod
    def of(cls, answer: object) -> Self:
        return convert_payload(answer, cls) or cls()

    def option(self, category: str) -> _Option | None:
        """An option in a shape that we do not know is passed over."""
        known = filter(None, (convert_payload(each, _Option) for each in self.config_options or ()))
        return next((x for x in known if category in (x.category, x.id)), None)

    def mode_ids(self) -> list[str]:
        return [each.get("id") for each in (self.modes or {}).get("availableModes", ())]

    def model_names(self) -> dict[str, str]:
        if option := self.option("model"):
            return option.names()
        listed = (self.models or {}).get("availableModels", ())
        return {str(each.get("modelId")): str(each.get("name")) for each in listed}


async def list_models(command: Sequence[str], variables: Mapping[str, str]) -> dict[str, str]:
    """Start a runtime, and return the names of the models that it offers, by id."""
    runtime = await Runtime.start(command, Path.cwd(), variables)
    try:
        await runtime.initialize()
        opened = await runtime.ask("session/new", {"cwd": str(Path.cwd()), "mcpServers": []})
        return SessionOptions.of(opened).model_names()
    finally:
        await runtime.stop()


async def open_session(
    runtime: Runtime,
    config: HarnessConfig,
    system_prompt: list[str],
    earlier: str | None,
    model: str | None,
) -> AcpSession:
    """Resume `earlier` if the runtime can, or else start afresh."""
    meta: dict[str, object] = (
        {"sessionTitle": config.settings.session_title} if config.settings.session_title else {}
    )
    params = {"cwd": str(config.workdir), "mcpServers": _servers(config), "_meta": meta}
    # Only these two take a system prompt. The others drop one silently, or refuse the session.
    who = str(runtime.initialize_result.get("agentInfo")).lower()
    text = "\n\n".join(system_prompt)
    if "claude" in who:
        meta["systemPrompt"] = {"append": text}
    elif runtime.is_built_in:
        params["systemPrompt"] = text
    takes_system_prompt = "systemPrompt" in meta | params
    offer = await _resume(runtime, earlier, params) if earlier else None
    is_resumed = offer is not None
    offer = offer or SessionOptions.of(await runtime.ask("session/new", params))
    if not offer.session_id:
        raise RuntimeFailure("my runtime does not speak ACP version 1.")
    runtime.open_sessions.add(offer.session_id)
    await _set_mode(runtime, offer, config.permissions)
    if model:
        await _set_model(runtime, offer, model)
    if config.settings.effort_level and (option := offer.option("thought_level")):
        await _set_option(runtime, offer, option, config.settings.effort_level)
    return AcpSession(offer.session_id, is_resumed, [] if takes_system_prompt else system_prompt)


async def _resume(runtime: Runtime, session: str, params: dict[str, Any]) -> SessionOptions | None:
    match runtime.initialize_result:
        case {"agentCapabilities": {"loadSession": True}}:
            try:
                answer = await runtime.ask("session/load", params | {"sessionId": session})
                return msgspec.structs.replace(SessionOptions.of(answer), session_id=session)
            except Crash:
                raise
            except RuntimeFailure as failure:
                log.warning("Could not resume a session: %s", failure)
    return None


def _servers(config: HarnessConfig) -> list[dict[str, object]]:
    posting = McpServer(environment.POSTING_SERVER, environment.POSTING_COMMAND)
    described: dict[str, dict[str, object]] = {}
    for server in (*config.mcp_servers, posting):  # Ours last, since its name passes unasked.
        variables = (
            environment.identity_variables(config) if server.variables is None else server.variables
        )
        env = [{"name": name, "value": value} for name, value in variables.items()]
        program = server.command[0]
        described[server.name] = {
            "name": server.name,
            "command": str(config.workdir / program) if os.sep in program else program,
            "args": server.command[1:],
            "env": env,
        }
    return list(described.values())


async def _set_mode(runtime: Runtime, offer: SessionOptions, permissions: Permissions) -> None:
    option = offer.option("mode")
    for mode in (*_MODES.get(permissions, ()), *_ASKING):
        if mode in offer.mode_ids():
            await runtime.ask("session/set_mode", {"sessionId": offer.session_id, "modeId": mode})
            return
        if option and mode in option.names():
            await _set_option(runtime, offer, option, mode)
            return


async def _set_model(runtime: Runtime, offer: SessionOptions, model: str) -> None:
    try:
        if option := offer.option("model"):
            await _set_option(runtime, offer, option, model)
        else:
            await runtime.ask(
                "session/set_model", {"sessionId": offer.session_id, "modelId": model}
            )
    except Crash:
        raise
    except RuntimeFailure:
        known = one_line(", ".join(offer.model_names()), 300) or "none"
        raise RuntimeFailure(
            f"my runtime will not use the model “{one_line(model, 80)}”. It offers: {known}."
        ) from None


async def _set_option(runtime: Runtime, offer: SessionOptions, option: _Option, value: str) -> None:
    choice = {"sessionId": offer.session_id, "configId": option.id, "value": value}
    # One choice can change the others: a model has its own levels of effort.
    changed = SessionOptions.of(await runtime.ask("session/set_config_option", choice))
    offer.config_options = changed.config_options or offer.config_options
