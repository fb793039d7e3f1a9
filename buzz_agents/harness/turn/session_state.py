"""What the owner is shown of a session, cut to fit one frame."""

import msgspec
from msgspec.structs import replace

from buzz_agents.config.settings import Permissions
from buzz_agents.harness.acp.session import AcpSession
from buzz_core.protocol.agents.sessions import (
    OptionKind,
    OptionValue,
    RuntimeCommand,
    SessionOption,
    SessionState,
)
from buzz_core.text import one_line

_MAX_BYTES = 28_000
_MAX_LISTED = 400
_ASKS_LESS = "May act without asking you."


def state_of(session: AcpSession, permissions: Permissions) -> SessionState:
    options = {kind: x for kind in OptionKind if (x := session.options.get(kind))}
    if mode := options.get(OptionKind.MODE):
        options[OptionKind.MODE] = replace(
            mode, values=tuple(_noted(x, session) for x in mode.values)
        )
    asks = session.asks_in(mode.current if mode else "")
    if session.has_acted_unasked or permissions is Permissions.BYPASS:
        asks = False
    plan_mode = session.spec.plan_mode or "plan"
    state = SessionState(
        options=options,
        plan_mode=plan_mode if session.options.offers(OptionKind.MODE, plan_mode) else "",
        commands=tuple(
            RuntimeCommand(one_line(x.name, 60), one_line(x.description, 80))
            for x in session.commands
        ),
        context_used=session.context_used,
        context_size=session.context_size,
        asks=asks,
    )
    most = _MAX_LISTED
    while most and len(msgspec.json.encode(state)) > _MAX_BYTES:
        state = replace(
            state,
            options={kind: _shortened(x, most) for kind, x in state.options.items()},
            commands=tuple(RuntimeCommand(x.name) for x in state.commands[:most]),
        )
        most = most * 3 // 4
    return state


def _noted(mode: OptionValue, session: AcpSession) -> OptionValue:
    if session.asks_in(mode.value) is False:
        return replace(mode, note=f"{_ASKS_LESS} {mode.note}".strip())
    return mode


def _shortened(option: SessionOption, most: int) -> SessionOption:
    if len(option.values) < most // 10:  # A short list keeps its notes.
        return option
    return replace(option, values=tuple(replace(x, note="") for x in option.values[:most]))
