"""A persona's scripts, which run at its start, at its end, and before each message."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable

from buzz_agents.harness.acp.failures import RuntimeFailure
from buzz_agents.harness.approvals.rules import RuleBook
from buzz_agents.harness.guests import Guests
from buzz_agents.harness.sandboxing.plan import SandboxPurpose, fixed_at_start
from buzz_agents.harness.sandboxing.sandbox import Sandbox, SandboxContext
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_core.protocol.agents.permits import Permit

log = logging.getLogger(__name__)

_SECONDS = {"on_start": 45, "on_stop": 5, "on_message": 5}
"""Whoever launches an agent waits a minute for it."""


class RulesOnlyApprovals:
    """Stands in for the broker before and after the harness runs, when nobody can be asked."""

    def __init__(self, rules: RuleBook) -> None:
        self._rules = rules
        self.on_rules_changed: list[Callable[[], None]] = []

    def granted(self, request: AgentRequest | None) -> frozenset[Permit]:
        return self._rules.permits_in(None)

    async def refusal(self, request: AgentRequest | None, permit: Permit, detail: str) -> str:
        return f"A hook may {permit} only if a rule of its owner's says so."

    def report_blocked(self, request: AgentRequest | None, permit: Permit, detail: str) -> None:
        log.warning("No rule lets its hook %s.", permit)


async def run(
    sandbox_context: SandboxContext, hook: str, text: str = "", guests: Guests | None = None
) -> None:
    """Raise if it fails. What it prints goes to the log, and never to the model."""
    config = sandbox_context.config
    if (script := config.hooks.get(hook)) is None:
        return
    command = (str(script),) if os.access(script, os.X_OK) else ("/bin/sh", str(script))
    permits = fixed_at_start(sandbox_context.approvals.granted(None))
    sandbox = Sandbox(sandbox_context, SandboxPurpose(command, None, guests or Guests(), permits))
    try:
        await sandbox.start(sys.stderr, {"AGENT_CWD": str(config.workdir)})
        async with sandbox.turn(), asyncio.timeout(_SECONDS[hook]):
            await sandbox.process.communicate(text.encode(errors="replace"))
    except TimeoutError:
        raise RuntimeFailure(f"my {hook} hook took over {_SECONDS[hook]} seconds.") from None
    except OSError as error:
        raise RuntimeFailure(f"my {hook} hook cannot be run: {error.strerror}.") from None
    finally:
        await sandbox.close()
    if code := sandbox.process.returncode:
        raise RuntimeFailure(f"my {hook} hook said no, with exit code {code}. See my log.")
