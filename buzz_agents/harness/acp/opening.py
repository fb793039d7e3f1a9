"""Open or resume a session, and put it in the wanted mode, model and effort."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from buzz_agents.config.runtimes import RUNTIMES
from buzz_agents.config.settings import Permissions
from buzz_agents.harness.acp.failures import Crash, RuntimeFailure
from buzz_agents.harness.acp.runtime import Runtime
from buzz_agents.harness.acp.session import AcpSession
from buzz_agents.harness.config.harness_config import HarnessConfig, McpServer
from buzz_agents.harness.sandboxing.sandbox import Sandbox
from buzz_agents.harness.state.ledger import SessionTotals
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_ASKING = (Permissions.ASK, Permissions.ACCEPT_EDITS)


async def list_models(command: Sequence[str], variables: Mapping[str, str]) -> dict[str, str]:
    """Start a runtime, and return the names of the models that it offers, by id."""
    runtime = await Runtime.start(command, Path.cwd(), variables)
    try:
        await runtime.initialize()
        session = await _new(runtime, {"cwd": str(Path.cwd()), "mcpServers": []})
        option = session.options.get(OptionKind.MODEL)
        return {each.value: each.name for each in option.values} if option else {}
    finally:
        await runtime.stop()


async def open_session(
    runtime: Runtime,
    config: HarnessConfig,
    sandbox: Sandbox,
    system_prompt: list[str],
    earlier: str | None,
    totals: SessionTotals | None,
) -> AcpSession:
    """Resume `earlier`, of which `totals` are booked, if the runtime can. Else start afresh."""
    title = config.settings.session_title
    params: dict[str, Any] = {
        "cwd": str(sandbox.purpose.folder(config)),
        "mcpServers": [] if runtime.spec.mcp_config_arguments else _described(sandbox.mcp_servers),
        "_meta": {"sessionTitle": title} if title else {},
    }
    # A runtime that does not declare it drops a system prompt silently, or refuses the session.
    text = "\n\n".join(system_prompt)
    if runtime.declares("sessionCapabilities", "systemPrompt"):
        params["systemPrompt"] = {"mode": "append", "content": [{"type": "text", "text": text}]}
    elif runtime.is_built_in:  # Block's own buzz-agent.
        params["systemPrompt"] = text
    session = await _resume(runtime, earlier, totals, params) if earlier else None
    session = session or await _new(runtime, params)
    session.system_prompt = [] if "systemPrompt" in params else system_prompt
    permissions = config.permissions
    is_unasked = sandbox.purpose.checkout and config.is_sandboxed and permissions in _ASKING
    if is_unasked and runtime.spec.has_own_sandbox:
        permissions = Permissions.BYPASS
    await _set_first_mode(runtime, session, permissions)
    if config.model:
        await choose(runtime, session, OptionKind.MODEL, config.model)
    if config.settings.effort_level and session.options.get(OptionKind.EFFORT):
        await choose(runtime, session, OptionKind.EFFORT, config.settings.effort_level)
    return session


async def choose(runtime: Runtime, session: AcpSession, kind: OptionKind, value: str) -> None:
    options = session.options
    try:
        if not (requests := options.requests_for(kind, value)):
            raise RuntimeFailure
        for method, params in requests:
            answer = await runtime.ask(method, {"sessionId": session.id, **params})
            if options.current(kind) != value and not (
                kind is OptionKind.MODE and session.spec.plan_option
            ):
                options.set_current(kind, value)
            # One choice can change the others: a model has its own levels of effort.
            options.take_answer(answer)
    except Crash:
        raise
    except RuntimeFailure:
        option = options.get(kind)
        known = one_line(", ".join(each.value for each in option.values) if option else "", 300)
        raise RuntimeFailure(
            f"my runtime will not use the {kind} “{one_line(value, 80)}”. "
            f"It offers: {known or 'none'}."
        ) from None
    session.on_change()


async def _new(runtime: Runtime, params: Mapping[str, object]) -> AcpSession:
    match await runtime.ask("session/new", params):
        case {"sessionId": str(id_)} as answer if id_:
            return _opened(runtime.session(id_), answer)
    raise RuntimeFailure("my runtime does not speak ACP version 1.")


async def _resume(
    runtime: Runtime, id_: str, totals: SessionTotals | None, params: dict[str, Any]
) -> AcpSession | None:
    if not runtime.declares("loadSession"):
        return None
    session = runtime.session(id_)
    session.is_resumed = session.meter.is_resumed = True
    session.meter.is_known = totals is not None
    session.meter.booked = totals or SessionTotals()
    try:
        return _opened(session, await runtime.ask("session/load", params | {"sessionId": id_}))
    except Crash:
        raise
    except RuntimeFailure as failure:
        log.warning("Could not resume a session: %s", failure)
        return None


def _opened(session: AcpSession, answer: object) -> AcpSession:
    session.is_open = True
    session.options.take_answer(answer)
    return session


def _described(servers: Sequence[McpServer]) -> list[dict[str, object]]:
    return [
        {
            "name": server.name,
            "command": server.command[0],
            "args": server.command[1:],
            "env": [{"name": k, "value": x} for k, x in (server.variables or {}).items()],
        }
        for server in servers
    ]


async def _set_first_mode(runtime: Runtime, session: AcpSession, permissions: Permissions) -> None:
    # Of a runtime that we do not know, every known name for the mode is tried.
    specs = [runtime.spec] if runtime.spec.agent_name else RUNTIMES
    wanted = {
        Permissions.BYPASS: [spec.bypass_mode for spec in specs],
        Permissions.PLAN: [spec.plan_mode for spec in specs],
    }
    for mode in filter(None, (*wanted.get(permissions, ()), *(x.asking_mode for x in specs))):
        if session.options.offers(OptionKind.MODE, mode):
            await choose(runtime, session, OptionKind.MODE, mode)
            return
    if runtime.spec.asking_mode and permissions is not Permissions.BYPASS:
        raise RuntimeFailure(
            f"my runtime no longer has the mode “{runtime.spec.asking_mode}”, in which it asks "
            "before it acts. My owner can upgrade buzz-tui, or go back to an earlier runtime."
        )
