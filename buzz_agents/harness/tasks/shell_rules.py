"""What the owner's shell may reach: what the rules for its task allow. It raises no card."""

import asyncio
import logging
import shlex
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from buzz_agents.harness.approvals.rules import RuleBook
from buzz_agents.harness.sandboxing.sandbox import SandboxContext
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.state.ledger import Ledger
from buzz_core.errors import BuzzError
from buzz_core.nostr import Event
from buzz_core.protocol.agents import permits
from buzz_core.protocol.agents.permits import Permit

log = logging.getLogger(__name__)

_READING_SECONDS = 5


class ShellRules:
    """Stands in for the broker, which knows a thread's rules only by way of a request."""

    def __init__(
        self,
        sandbox_context: SandboxContext,
        ledger: Ledger,
        root: str,
        tell: Callable[[str], None],
    ) -> None:
        self._sandbox_context, self._ledger, self._root, self._tell = (
            sandbox_context,
            ledger,
            root,
            tell,
        )
        self.on_rules_changed: list[Callable[[], None]] = []
        self._events: list[Event] = []
        self._permits: frozenset[Permit] = frozenset()
        self._told: set[Permit] = set()

    @asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        changed, listeners = asyncio.Event(), self._sandbox_context.approvals.on_rules_changed

        def on_change() -> None:
            self._apply()  # The ledger has a revocation already, so that one waits for no relay.
            changed.set()

        async def follow() -> None:
            while await changed.wait():
                changed.clear()
                await self._read()

        listeners.append(on_change)
        reading = None
        try:
            await self._read()
            reading = asyncio.create_task(follow())
            yield
        finally:
            listeners.remove(on_change)
            if reading:
                reading.cancel()

    def granted(self, request: AgentRequest | None) -> frozenset[Permit]:
        return self._permits

    async def refusal(self, request: AgentRequest | None, permit: Permit, detail: str) -> str:
        client = self._sandbox_context.client
        name = shlex.quote(client.state.people[client.me].given_name)
        text = (
            f"The sandbox blocked {permit.target}. To allow it, run outside: "
            f"buzz --as-me agents permit {name} --host {shlex.quote(permit.target)}"
        )
        if permit not in self._told:  # Most programs do not show a proxy's answer.
            self._told.add(permit)
            self._tell(text)
        return text

    def report_blocked(self, request: AgentRequest | None, permit: Permit, detail: str) -> None:
        self._tell(f"Your machine may run {permit.target}, so it has been renamed.")

    async def _read(self) -> None:
        config, client = self._sandbox_context.config, self._sandbox_context.client
        try:
            async with asyncio.timeout(_READING_SECONDS):
                wanted = permits.rules_of(config.owner or "", client.me)
                self._events = await client.http.query_all(wanted)
        except (BuzzError, TimeoutError) as error:
            log.warning("Could not read the rules for a shell: %s", str(error) or "no answer.")
        self._apply()

    def _apply(self) -> None:
        rules = RuleBook(self._sandbox_context.config, self._ledger)
        rules.take(self._events)
        self._permits = rules.permits_in(self._root) | self._sandbox_context.approvals.granted(None)
        for listener in self.on_rules_changed:
            listener()
